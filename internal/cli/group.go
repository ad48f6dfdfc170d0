package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// group makes a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: operands(), RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// subcommand makes a command whose operands are as its usage names them.
func subcommand(use, short string, run func(context.Context, *ramet.Client, []string) error, aliases ...string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Aliases: aliases, Args: operands(strings.Fields(use)[1:]...), RunE: withClient(run)}
}

func listCommand[T any](a *app, short string, list func(*ramet.Client, context.Context) ([]T, error), header []string, row func(T) []string) *cobra.Command {
	return subcommand("ls", short, func(ctx context.Context, c *ramet.Client, _ []string) error {
		items, err := list(c, ctx)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, item := range items {
			rows = append(rows, row(item))
		}
		return a.report(items, a.style.table(header, rows))
	}, "list")
}

func (a *app) removeCommand(operand, short string, remove func(*ramet.Client, context.Context, ramet.Ref) error) *cobra.Command {
	return subcommand("rm "+operand+"...", short, func(ctx context.Context, c *ramet.Client, args []string) (err error) {
		for i := 0; i < len(args) && err == nil; i++ {
			err = remove(c, ctx, args[i])
		}
		return a.reportDone(err)
	}, "remove")
}

// reportDone is for a command that has no result.
func (a *app) reportDone(err error) error {
	if err != nil {
		return err
	}
	return a.report(struct{}{}, "")
}
