package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) psCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "ps BRANCH",
		Short: "List the commands that are running on a branch",
		Args:  operands("BRANCH"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			state := api.ExecRunning
			if all {
				state = ""
			}
			execs, err := c.ListExecs(ctx, args[0], state)
			if err != nil {
				return err
			}
			var rows [][]string
			for _, e := range execs {
				exit, _ := formatOutcome(e.Outcome)
				rows = append(rows, []string{e.ID, string(e.State), exit, formatTime(e.StartedAt), clip(e.Command, commandWidth)})
			}
			return a.report(execs, a.style.table([]string{"EXEC", "STATE", "EXIT", "STARTED", "COMMAND"}, rows))
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "list those that have ended too")
	return cmd
}

func (a *app) attachCommand() *cobra.Command {
	var interactive bool
	var after uint64
	cmd := &cobra.Command{
		Use:         "attach BRANCH [EXEC]",
		Short:       "Print a command's output from its start, and exit with its code",
		Annotations: map[string]string{relaysExitCode: ""},
		Args:        operands("BRANCH", "[EXEC]"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			exec, err := findExec(ctx, c, args)
			if err != nil {
				return err
			}
			r := relay{app: a, client: c, after: after, joins: true}
			if exec.State == api.ExecRunning {
				if interactive {
					if !exec.Stdin {
						return invalid("exec %s takes no input", exec.ID).WithHint("Leave out -i, or start the command with `ramet exec -i`.")
					}
					r.input, r.detaches = ramet.Execution.AppendInput, exec.Terminal
				}
				if _, err := c.Resume(ctx, exec.Branch); err != nil {
					return err
				}
			}
			return r.run(ctx, func(context.Context) (api.Exec, error) { return exec, nil })
		}),
	}
	stdinFlag(cmd, &interactive)
	afterFlag(cmd, &after)
	return cmd
}

func (a *app) killCommand() *cobra.Command {
	signal := "TERM"
	cmd := &cobra.Command{
		Use:   "kill BRANCH [EXEC]",
		Short: "Send a running command a signal",
		Args:  operands("BRANCH", "[EXEC]"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			exec, err := findExec(ctx, c, args)
			if err != nil {
				return err
			}
			if err := c.Execution(exec).SendSignal(ctx, signal); err != nil {
				return err
			}
			return a.report(exec, "")
		}),
	}
	cmd.Flags().FuncP("signal", "s", "send this `SIGNAL`, a name or a number (default TERM)", into(&signal, parseSignal))
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		e := asAPIError(err, api.CodeInvalidRequest)
		return e.WithHint("%s", cmp.Or(e.Hint, "Name a signal with -s, as in `-s 9`."))
	})
	return cmd
}

// findExec resolves BRANCH [EXEC]. Without EXEC, it is the only running one.
func findExec(ctx context.Context, c *ramet.Client, args []string) (api.Exec, error) {
	branch := args[0]
	if len(args) > 1 {
		return c.GetExec(ctx, branch, args[1])
	}
	running, err := c.ListExecs(ctx, branch, api.ExecRunning)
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
