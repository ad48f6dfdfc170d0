package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

type transition func(c *ramet.Client, ctx context.Context, branch string) (api.Branch, error)

// lifecycleCommand makes a command that moves branches to another state. A
// branch that fails does not keep it from the rest.
func (a *app) lifecycleCommand(name, short string, move transition, aliases ...string) *cobra.Command {
	return &cobra.Command{
		Use:     name + " BRANCH...",
		Short:   short,
		Aliases: aliases,
		Args:    operands("BRANCH..."),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			var moved []api.Branch
			var failures []error
			for _, arg := range args {
				if branch, err := move(c, ctx, arg); err != nil {
					failures = append(failures, err)
				} else {
					moved = append(moved, branch)
				}
			}
			if last := len(failures) - 1; last >= 0 {
				for _, err := range failures[:last] {
					_ = a.complain(err)
				}
				return failures[last]
			}
			if len(moved) == 1 {
				return a.report(moved[0], "")
			}
			return a.report(moved, "")
		}),
	}
}
