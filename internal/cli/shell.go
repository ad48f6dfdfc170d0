package cli

import (
	"context"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// scrollbackFrames is how many of a branch's last frames of output `shell --attach` shows again.
const scrollbackFrames = 200

const shellHelp = `It opens bash, or sh in an image without bash, on a terminal that follows the
size of yours. A shell is an exec like any other: it lives through commits and
sleeps, each fork has its own copy of it, and its output is in the branch's log.

- To end it and commit, type exit, end its input, or send ramet SIGTERM.
- To leave it running and commit, press Ctrl-] or close your terminal.
- To return to the newest shell, with its last output, use --attach.
- To return to any shell, with all of its output, use "ramet attach -i".

A shell that was left does not keep its branch from sleeping. If the branch is
put to sleep under an open shell, ramet says so, and the next key wakes it. The
exit codes are those of "ramet exec". With --json it prints the result.`

func (a *app) shellCommand() *cobra.Command {
	req := api.ExecRequest{Shell: true, Stdin: true}
	var attach bool
	cmd := &cobra.Command{
		Use:         "shell BRANCH",
		Short:       "Open a live terminal in a machine",
		Long:        shellHelp,
		Annotations: map[string]string{relaysExitCode: ""},
		Args:        operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if attach {
				return a.attachToShell(ctx, client, args[0])
			}
			return a.startShell(ctx, client, args[0], req)
		}),
	}
	cmd.Flags().BoolVarP(&attach, "attach", "a", false, "return to the branch's newest shell")
	cmd.Flags().Func("cwd", "start in this `FOLDER`", into(&req.Cwd, parseText))
	cmd.Flags().Func("user", "run as this `USER`", into(&req.User, parseName))
	envFlag(cmd, &req.Env)
	return cmd
}

func (a *app) startShell(ctx context.Context, client *ramet.Client, branch string, req api.ExecRequest) error {
	size, _ := a.terminalSize()
	req.Terminal = &size
	if req.Env["TERM"] == "" && os.Getenv("TERM") != "" {
		if err := intoEnv(&req.Env)("TERM"); err != nil {
			return err
		}
	}
	r := execRelay{app: a, client: client, openInput: ramet.Execution.Input, canDetach: true}
	return r.run(ctx, func(ctx context.Context) (api.Exec, error) {
		started, err := client.Exec(ctx, branch, req)
		return started.Exec, err
	})
}

// attachToShell wakes a branch, and returns the user to its newest shell.
func (a *app) attachToShell(ctx context.Context, client *ramet.Client, branch string) error {
	if _, err := client.Resume(ctx, branch); err != nil {
		return err
	}
	shell, err := newestShell(ctx, client, branch)
	if err != nil {
		return err
	}
	// A page that starts after the end has no frames, but still gives the number of the last one.
	end, err := client.GetOutput(ctx, branch, ramet.Page{AfterSeq: math.MaxInt64})
	if err != nil {
		return err
	}
	r := execRelay{
		app:       a,
		client:    client,
		openInput: ramet.Execution.AppendInput,
		afterSeq:  end.HeadSeq - min(end.HeadSeq, scrollbackFrames),
		canDetach: true,
	}
	return r.attach(ctx, shell)
}

func newestShell(ctx context.Context, client *ramet.Client, branch string) (api.Exec, error) {
	running, err := client.ListExecs(ctx, branch, api.ExecRunning)
	if err != nil {
		return api.Exec{}, err
	}
	for _, exec := range slices.Backward(running) {
		if exec.Command == api.ShellCommand && exec.Terminal {
			return exec, nil
		}
	}
	return api.Exec{}, api.Errorf(api.CodeNotFound, "no shell is running on %s", branch).
		WithHint("Leave out --attach to start one.")
}
