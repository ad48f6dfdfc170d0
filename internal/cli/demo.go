package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Take a short tour: fork a live machine, break it, and get it back",
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, _ []string) error {
			d := &demo{app: a, client: c, out: a.stdout, prefix: "demo-" + strings.ToLower(rand.Text()[:4]) + "-"}
			if a.json {
				d.out = a.stderr
			}
			d.style = newPalette(d.out)
			err := d.tour(ctx)
			if !keep {
				err = cmp.Or(err, d.release(ctx))
			}
			if err != nil {
				return err
			}
			d.suggest(keep)
			return a.report(d.graph, "")
		}),
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the demo's branches running")
	return cmd
}

// demo runs the steps in demo_steps.go, narrates them and checks their claims.
type demo struct {
	app    *app
	client *ramet.Client
	out    io.Writer
	style  palette
	prefix string // of its branches' names, which another demo's must not take

	machines       []*demoMachine
	main, restored *demoMachine
	counterPID     int
	graph          api.Graph
}

// demoMachine is a branch, and what the demo has seen of it.
type demoMachine struct {
	role    string
	id      string
	head    string
	printed string // on standard output, its ancestors' included
}

func (d *demo) tour(ctx context.Context) error {
	// These end the tour and not the process, which has branches to release.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	d.say("Ramet commits a whole machine, memory and disk, after every command.")
	for i, step := range demoSteps {
		d.say("\n%s", d.style.strong.Render(fmt.Sprintf("%d. %s", i+1, step.title)))
		if err := step.run(d, ctx); err != nil {
			if ctx.Err() != nil {
				return api.Errorf(api.CodeInterrupted, "the demo was interrupted").WithHint("Run `ramet demo` to start again.")
			}
			return err
		}
	}
	return nil
}

// say prints a line of the story. The checks go on even if nobody reads it.
func (d *demo) say(format string, args ...any) {
	_, _ = fmt.Fprintf(d.out, format+"\n", args...)
}

// sayOf prints a line about one machine.
func (d *demo) sayOf(role, text string) {
	d.say("   %s %s", d.style.id.Render(fmt.Sprintf("%-8s", role)), text)
}

// sayOutput prints all of a command's output on one line.
func (d *demo) sayOutput(output string) {
	if output = strings.TrimSpace(output); output != "" {
		d.sayOf("", "  "+escape(strings.ReplaceAll(output, "\n", " | ")))
	}
}

func (d *demo) confirm(claim string) { d.say("   %s", d.style.good.Render("✓ "+claim)) }

// open makes a branch with create, which starts it from the state of from.
func (d *demo) open(role, how string, from demoMachine, create func(api.BranchOptions) (api.Branch, error)) (*demoMachine, error) {
	start := time.Now()
	branch, err := create(api.BranchOptions{Name: d.prefix + role})
	if err != nil {
		return nil, err
	}
	m := &demoMachine{role: role, id: branch.ID, head: branch.Head, printed: from.printed}
	d.machines = append(d.machines, m)
	d.sayOf(role, fmt.Sprintf("%s in %s", how, formatDuration(time.Since(start))))
	return m, nil
}

// run shows and runs a command, and fails unless it exits with wantCode.
func (d *demo) run(ctx context.Context, m *demoMachine, req api.ExecRequest, wantCode int) (stdout string, err error) {
	const limit = 30 * time.Minute
	d.sayOf(m.role, d.style.faint.Render("$ "+req.Command))
	req.TimeoutMS = limit.Milliseconds()
	result, err := d.client.Run(ctx, m.id, req)
	if err != nil {
		return "", err
	}
	stdout = string(result.Stdout)
	m.head, m.printed = result.CommitID, m.printed+stdout
	d.sayOutput(stdout + string(result.Stderr))
	if result.ExitCode == nil || *result.ExitCode != wantCode {
		exit, _ := formatOutcome(result.Outcome)
		return "", falseClaim("`%s` on %s exited with %s, not %d", req.Command, m.role, exit, wantCode)
	}
	return stdout, nil
}

// expect is run, and also fails unless the command prints exactly want.
func (d *demo) expect(ctx context.Context, m *demoMachine, command string, wantCode int, want string) error {
	got, err := d.run(ctx, m, api.ExecRequest{Command: command}, wantCode)
	if err == nil && got != want {
		return falseClaim("`%s` on %s printed %q, not %q", command, m.role, got, want)
	}
	return err
}

func falseClaim(format string, args ...any) error {
	return api.Errorf(api.CodeInternal, "the demo failed a check: "+format, args...).
		WithHint("Run `ramet doctor`, or `ramet demo --keep` to look inside the machines.")
}

// release releases every branch that it can, and returns the first failure.
func (d *demo) release(ctx context.Context) (failure error) {
	for _, m := range d.machines {
		_, err := d.client.Release(ctx, m.id)
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (d *demo) suggest(kept bool) {
	summary := "The demo's machines are released. Try your own:"
	next := []string{
		"ramet spawn --name dev",
		"ramet exec dev -- 'echo hello > greeting'",
		"ramet fork dev -n 2",
		"ramet log dev --graph",
	}
	if kept {
		var ids []string
		for _, m := range d.machines {
			ids = append(ids, m.id)
		}
		summary = "The demo's machines are still running. Try:"
		next = []string{
			"ramet ls",
			"ramet exec " + d.prefix + d.restored.role + " -it -- bash",
			"ramet log " + d.prefix + d.main.role + " --graph",
			"ramet release " + strings.Join(ids, " "),
		}
	}
	d.say("\n%s\n   %s", d.style.strong.Render(summary), strings.Join(next, "\n   "))
}
