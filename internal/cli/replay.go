package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const replayHelp = `Nothing runs again, and each stream goes to its own. A branch's output includes
that of its ancestors and of its background programs. A ref that leads to a
sleep, a checkpoint or a rollback stands for the last step, unless you name that
commit by its id. With --json it prints frames, one on each line.

--trace prints the programs that a command and its children ran, with their
arguments, and their system calls, with paths and results. It holds no data that
was read or written. A trace is kept in the commit's memory, so it expires with
the commit, and needs a host that can load that memory. The guest records it, so
a hostile guest can lie. With --json it prints the trace.`

func (a *app) replayCommand() *cobra.Command {
	var opts ramet.ReplayOptions
	var trace bool
	cmd := &cobra.Command{
		Use:   "replay REF",
		Short: "Print again what a branch, or one commit's command, printed",
		Long:  replayHelp,
		Example: `  ramet replay dev --follow
  ramet exec dev --trace -- make && ramet replay dev --trace`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if trace && opts != (ramet.ReplayOptions{}) {
				return invalid("--trace does not go with --follow or --after").
					WithHint("A trace is read whole, once its command has ended.")
			}
			if trace {
				return a.replayTrace(ctx, client, args[0])
			}
			writeFrame := ramet.WriteTo(a.stdout, a.stderr)
			if a.json {
				encoder := jsonLines(a.stdout)
				writeFrame = func(frame api.Frame) error { return encoder.Encode(frame) }
			}
			return client.Replay(ctx, args[0], opts, writeFrame)
		}),
	}
	afterFlag(cmd, &opts.AfterSeq)
	cmd.Flags().BoolVar(&opts.Follow, "follow", false, "wait for more until the branch is released")
	cmd.Flags().BoolVar(&trace, "trace", false, "print the programs and system calls of a command that ran with --trace")
	return cmd
}

func (a *app) replayTrace(ctx context.Context, client *ramet.Client, ref string) error {
	trace, err := client.GetTrace(ctx, ref)
	if err != nil {
		return err
	}
	if trace.Truncated {
		a.warn("the trace reached its limit, and the rest was not recorded")
	}
	programs := rowsOf(trace.Programs, func(program api.Program) []string {
		return []string{fmt.Sprintf("%.1f", program.AtMS), fmt.Sprint(program.PID), program.Path, fmt.Sprintf("%q", program.Argv)}
	})
	calls := rowsOf(trace.Calls, func(call api.SystemCall) []string {
		return []string{fmt.Sprintf("%.1f", call.AtMS), fmt.Sprint(call.PID), call.String()}
	})
	text := a.style.table([]string{"MS", "PID", "PROGRAM", "ARGUMENTS"}, programs) + "\n" +
		a.style.table([]string{"MS", "PID", "CALL"}, calls)
	return a.report(trace, text)
}
