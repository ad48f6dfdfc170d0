package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) replayCommand() *cobra.Command {
	var opts ramet.ReplayOptions
	var trace bool
	cmd := &cobra.Command{
		Use:   "replay REF",
		Short: "Print again what a branch, or one commit's command, printed",
		Args:  operands("REF"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			if trace && opts != (ramet.ReplayOptions{}) {
				return invalid("--trace does not go with --follow or --after").WithHint("A trace is read whole, once its command has ended.")
			} else if trace {
				return a.replayTrace(ctx, c, args[0])
			}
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
	cmd.Flags().BoolVar(&trace, "trace", false, "print the programs and system calls of a command that ran with --trace")
	return cmd
}

func (a *app) replayTrace(ctx context.Context, c *ramet.Client, ref string) error {
	t, err := c.GetTrace(ctx, ref)
	if err != nil {
		return err
	}
	if t.Truncated {
		a.warn("the trace reached its limit, and the rest was not recorded")
	}
	var programs, calls [][]string
	for _, p := range t.Programs {
		programs = append(programs, []string{fmt.Sprintf("%.1f", p.AtMS), fmt.Sprint(p.PID), p.Path, fmt.Sprintf("%q", p.Argv)})
	}
	for _, call := range t.Calls {
		calls = append(calls, []string{fmt.Sprintf("%.1f", call.AtMS), fmt.Sprint(call.PID), call.String()})
	}
	return a.report(t, a.style.table([]string{"MS", "PID", "PROGRAM", "ARGUMENTS"}, programs)+"\n"+a.style.table([]string{"MS", "PID", "CALL"}, calls))
}
