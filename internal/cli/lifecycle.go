package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

type transition func(c *ramet.Client, ctx context.Context, branch ramet.Ref) (api.Branch, error)

// lifecycleCommand makes a command that moves branches to another state. A
// branch that fails does not keep it from the rest.
func (a *app) lifecycleCommand(name, short string, move transition, aliases ...string) *cobra.Command {
	var labels map[string]string
	cmd := &cobra.Command{
		Use:     name + " BRANCH... | --label K=V",
		Short:   short,
		Aliases: aliases,
		Args: func(cmd *cobra.Command, args []string) error {
			if labels != nil {
				return operands()(cmd, args)
			}
			return operands("BRANCH...")(cmd, args)
		},
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			if labels != nil {
				found, err := c.ListBranches(ctx, ramet.Filter{Labels: labels})
				if err != nil {
					return err
				}
				for _, b := range found {
					args = append(args, b.ID)
				}
				a.note("%s", formatCount(len(args), "branch has those labels.", "branches have those labels."))
			}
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
			if len(moved) == 1 && labels == nil {
				return a.report(moved[0], "")
			}
			return a.report(moved, "")
		}),
	}
	cmd.Flags().Func("label", "take every branch with this label, as `K=V` (repeatable)", intoPairs(&labels))
	return cmd
}
