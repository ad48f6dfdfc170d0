package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const psHelp = `A command that was running at a sleep or a fork carries on there under the same
id, and is listed too. With --json it prints a list of execs.`

func (a *app) psCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "ps BRANCH",
		Short: "List the commands that are running on a branch",
		Long:  psHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			state := api.ExecRunning
			if all {
				state = ""
			}
			execs, err := client.ListExecs(ctx, args[0], state)
			if err != nil {
				return err
			}
			header := []string{"EXEC", "STATE", "EXIT", "STARTED", "COMMAND"}
			return a.report(execs, a.style.table(header, rowsOf(execs, execRow)))
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "list the commands that have ended too")
	return cmd
}

func execRow(exec api.Exec) []string {
	exit, _ := formatOutcome(exec.Outcome)
	return []string{exec.ID, string(exec.State), exit, formatTime(exec.StartedAt), clip(exec.Command, commandWidth)}
}

const attachHelp = `EXEC may be left out when exactly one command is running. If the command is
still running, this wakes its branch and follows it to its end. -i works only
for a command that was started with -i, and on a terminal Ctrl-] then commits
the machine and leaves the command running.

Signals, sleeps and exit codes work as for "ramet exec". If the reader of the
output goes away, attach only exits, and the command gets no signal. With --json
it prints the result.`

func (a *app) attachCommand() *cobra.Command {
	var interactive bool
	var afterSeq uint64
	cmd := &cobra.Command{
		Use:         "attach BRANCH [EXEC]",
		Short:       "Print a command's output from its start, and exit with its code",
		Long:        attachHelp,
		Annotations: map[string]string{relaysExitCode: ""},
		Args:        operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			exec, err := findExec(ctx, client, args)
			if err != nil {
				return err
			}
			r := execRelay{app: a, client: client, afterSeq: afterSeq}
			if exec.State != api.ExecRunning {
				return r.attach(ctx, exec)
			}
			if interactive {
				if !exec.Stdin {
					return invalid("exec %s takes no input", exec.ID).
						WithHint("Leave out -i, or start the command with `ramet exec -i`.")
				}
				r.openInput = ramet.Execution.AppendInput
				r.canDetach = exec.Terminal
			}
			if _, err := client.Resume(ctx, exec.Branch); err != nil {
				return err
			}
			return r.attach(ctx, exec)
		}),
	}
	stdinFlag(cmd, &interactive)
	afterFlag(cmd, &afterSeq)
	return cmd
}

const killHelp = `EXEC may be left out when exactly one command is running. With --json it prints
the exec.`

func (a *app) killCommand() *cobra.Command {
	signal := "TERM"
	cmd := &cobra.Command{
		Use:     "kill BRANCH [EXEC]",
		Short:   "Send a running command a signal",
		Long:    killHelp,
		Example: "  ramet kill dev -s KILL",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			exec, err := findExec(ctx, client, args)
			if err != nil {
				return err
			}
			if err := client.Execution(exec).SendSignal(ctx, signal); err != nil {
				return err
			}
			return a.report(exec, "")
		}),
	}
	cmd.Flags().FuncP("signal", "s", "send this `SIGNAL`, a name or a number (default TERM)", into(&signal, parseSignal))
	// A user who is used to kill(1) writes -9, which is an unknown flag here.
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		refusal := asAPIError(err, api.CodeInvalidRequest)
		return refusal.WithHint("%s", cmp.Or(refusal.Hint, "Name a signal with -s, as in `-s 9`."))
	})
	return cmd
}

// findExec resolves the arguments BRANCH [EXEC]. Without EXEC, exactly one command must be running.
func findExec(ctx context.Context, client *ramet.Client, args []string) (api.Exec, error) {
	branch := args[0]
	if len(args) > 1 {
		return client.GetExec(ctx, branch, args[1])
	}
	running, err := client.ListExecs(ctx, branch, api.ExecRunning)
	switch {
	case err != nil:
		return api.Exec{}, err
	case len(running) == 0:
		return api.Exec{}, api.Errorf(api.CodeNotFound, "no command is running on %s", branch).
			WithHint("`ramet ps %s --all` lists those that have ended.", branch)
	case len(running) > 1:
		return api.Exec{}, api.Errorf(api.CodeAmbiguousRef, "%d commands are running on %s", len(running), branch).
			WithHint("Name one of the ids that `ramet ps %s` lists.", branch)
	default:
		return running[0], nil
	}
}
