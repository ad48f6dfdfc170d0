package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/internal/daemon"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// clientFunc is the body of a command that talks to the daemon.
type clientFunc func(ctx context.Context, client *ramet.Client, args []string) error

// withClient turns a clientFunc into a command's RunE. The private daemon starts at the client's
// first call, so a command can still refuse its arguments without starting one.
func withClient(run clientFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		self, err := os.Executable()
		if err != nil {
			return fmt.Errorf("find this program: %w", err)
		}
		client, err := ramet.NewWithConfig(ramet.Config{Binary: self})
		if err != nil {
			return err
		}
		defer client.Close()
		// stop is exempt because it is how a user gets rid of a daemon with another driver.
		if driver, ok := requestedDriver(cmd); ok && cmd.Name() != "stop" {
			if err := requireDriver(cmd.Context(), client, driver); err != nil {
				return err
			}
		}
		return run(cmd.Context(), client, args)
	}
}

// requestedDriver returns the driver that --driver insists on. ok is false if the flag was left out or
// is auto.
func requestedDriver(cmd *cobra.Command) (driver string, ok bool) {
	driver = os.Getenv(daemon.DriverVariable)
	return driver, cmd.Flags().Changed(driverFlag) && driver != daemon.AutoDriver
}

// requireDriver fails unless the daemon runs new machines on the wanted driver.
func requireDriver(ctx context.Context, client *ramet.Client, want string) error {
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	if status.Driver != want {
		return invalid("the daemon is already running with %s", status.Driver).
			WithHint("Run `ramet stop`, which hibernates every branch, and try again.")
	}
	return nil
}

// parentCommand gives cmd its subcommands. Run without one of them, cmd prints its help.
func parentCommand(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.Args = operands()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(subcommands...)
	return cmd
}

// listing describes an `ls` subcommand, which prints a table with a row for each item.
type listing[T any] struct {
	short, long string
	fetch       func(*ramet.Client, context.Context) ([]T, error)
	header      []string
	row         func(T) []string
}

func listCommand[T any](a *app, list listing[T]) *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   list.short,
		Long:    list.long,
		Args:    operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			items, err := list.fetch(client, ctx)
			if err != nil {
				return err
			}
			return a.report(items, a.style.table(list.header, rowsOf(items, list.row)))
		}),
	}
}

// removeFunc removes one thing, given its name or id.
type removeFunc func(client *ramet.Client, ctx context.Context, name ramet.Ref) error

// removeCommand makes an `rm` subcommand, which removes each of its arguments and stops at the first
// failure. operand is what the usage calls an argument.
func (a *app) removeCommand(operand, short, long string, remove removeFunc) *cobra.Command {
	return &cobra.Command{
		Use:     "rm " + operand + "...",
		Aliases: []string{"remove"},
		Short:   short,
		Long:    long,
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			for _, name := range args {
				if err := remove(client, ctx, name); err != nil {
					return err
				}
			}
			return a.reportDone(nil)
		}),
	}
}

// parseOwnFlags prepares a command whose Args function parses the flags after the first operand. It
// makes cobra stop at that operand, and handles a --help that cobra therefore does not see. cmd must
// already have its RunE.
func parseOwnFlags(cmd *cobra.Command) {
	cmd.Flags().SetInterspersed(false)
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("help") {
			return cmd.Help()
		}
		return run(cmd, args)
	}
}
