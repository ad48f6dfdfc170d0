package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) replayCommand() *cobra.Command {
	var opts ramet.ReplayOptions
	cmd := &cobra.Command{
		Use:   "replay REF",
		Short: "Print again what a branch, or one commit's command, printed",
		Args:  operands("REF"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			each := ramet.WriteTo(a.stdout, a.stderr)
			if a.json {
				enc := jsonLines(a.stdout)
				each = func(f api.Frame) error { return enc.Encode(f) }
			}
			return c.Replay(ctx, args[0], opts, each)
		}),
	}
	afterFlag(cmd, &opts.AfterSeq)
	cmd.Flags().BoolVar(&opts.Follow, "follow", false, "wait for more until the branch is released")
	return cmd
}
