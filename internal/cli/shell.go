package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const (
	detachKey = 0x1d // Ctrl-]
	// scrollback is how many frames of a branch a shell that is taken up again shows.
	scrollback = 200
)

var errDetached = errors.New("detached")

// detacher is input that ends at the detach key.
type detacher struct{ io.Reader }

func (d detacher) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if i := bytes.IndexByte(p[:n], detachKey); i >= 0 {
		return i, errDetached
	}
	return n, err
}

func (a *app) shellCommand() *cobra.Command {
	req := api.ExecRequest{Shell: true, Stdin: true}
	var again bool
	cmd := subcommand("shell BRANCH", "Open a live terminal in a machine", func(ctx context.Context, c *ramet.Client, args []string) (err error) {
		r := relay{app: a, client: c, input: ramet.Execution.Input, detaches: true}
		if !again {
			size, _ := a.terminalSize()
			if req.Terminal = &size; req.Env["TERM"] == "" && os.Getenv("TERM") != "" {
				_ = intoEnv(&req.Env)("TERM") // it is set
			}
			return r.run(ctx, func(ctx context.Context) (api.Exec, error) {
				started, err := c.Exec(ctx, args[0], req)
				return started.Exec, err
			})
		}
		exec, after, err := lastShell(ctx, c, args[0])
		if r.input, r.joins, r.after = ramet.Execution.AppendInput, true, after; err != nil {
			return err
		}
		return r.run(ctx, func(context.Context) (api.Exec, error) { return exec, nil })
	})
	cmd.Long = cmd.Short + `. It lives through commits, sleeps and forks, and
its output is in the branch's log. Ctrl-] detaches, and leaves it running. Leaving
it either way commits.`
	cmd.Annotations = map[string]string{relaysExitCode: ""}
	cmd.Flags().BoolVarP(&again, "attach", "a", false, "return to the branch's newest shell")
	cmd.Flags().Func("cwd", "start in this `FOLDER`", into(&req.Cwd, parseText))
	cmd.Flags().Func("user", "run as this `USER`", into(&req.User, parseName))
	envFlag(cmd, &req.Env)
	return cmd
}

// lastShell wakes a branch, and returns its newest shell and the frame to show that from.
func lastShell(ctx context.Context, c *ramet.Client, branch string) (exec api.Exec, after uint64, err error) {
	if _, err := c.Resume(ctx, branch); err != nil {
		return exec, 0, err
	}
	running, err := c.ListExecs(ctx, branch, api.ExecRunning)
	if err != nil {
		return exec, 0, err
	}
	for _, exec := range slices.Backward(running) {
		if exec.Command == api.ShellCommand && exec.Terminal {
			page, err := c.GetOutput(ctx, branch, ramet.Page{AfterSeq: math.MaxInt64})
			return exec, page.HeadSeq - min(page.HeadSeq, scrollback), err
		}
	}
	return exec, 0, api.Errorf(api.CodeNotFound, "no shell is running on %s", branch).WithHint("Leave out --attach to start one.")
}

// detach commits what was done on a terminal that stays open.
func (r relay) detach(ctx context.Context, exec api.Exec) error {
	branch, err := r.client.GetBranch(ctx, exec.Branch)
	if err == nil && branch.State != api.StateHibernated {
		_, err = r.client.Commit(ctx, exec.Branch, api.CommitRequest{Message: "left " + exec.ID})
	}
	if err != nil {
		return err
	}
	r.app.note("\nramet: detached and committed; return with `ramet attach -i %s %s`", exec.Branch, exec.ID)
	return r.app.report(exec, "")
}
