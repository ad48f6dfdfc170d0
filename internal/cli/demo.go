package cli

import (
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

const demoHelp = `The demo checks each of its claims as it goes, and releases its branches at the
end. With --json the story goes to standard error, and it prints an object with
the keys commits and branches.`

func (a *app) demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Take a short tour: fork a live machine, break it, and get it back",
		Long:  demoHelp,
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			d := a.newDemo(client)
			tourErr := d.tour(ctx)
			// The branches are released after a failed tour too, but the tour's error is the one to report.
			if !keep {
				if err := d.release(ctx); err != nil && tourErr == nil {
					return err
				}
			}
			if tourErr != nil {
				return tourErr
			}
			d.suggestNextSteps(keep)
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
	// out receives the story. With --json it is standard error.
	out   io.Writer
	style palette
	// prefix starts the name of each branch. It is random, so that two demos do not collide.
	prefix string

	// The steps fill in the rest. machines has every branch that was made, main and restored included.
	machines       []*demoMachine
	main, restored *demoMachine
	counterPID     int
	graph          api.Graph
}

func (a *app) newDemo(client *ramet.Client) *demo {
	const randomLetters = 4
	out := a.stdout
	if a.json {
		out = a.stderr
	}
	prefix := "demo-" + strings.ToLower(rand.Text()[:randomLetters]) + "-"
	return &demo{app: a, client: client, out: out, style: newPalette(out), prefix: prefix}
}

// demoMachine is a branch, and what the demo has seen of it.
type demoMachine struct {
	// role is what the story calls the machine.
	role string
	id   string
	head string
	// printed is the standard output of its commands so far, including those of its ancestors.
	printed string
}

func (d *demo) tour(ctx context.Context) error {
	// A signal ends the tour but not the process, which still has to release the branches.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	d.say("Ramet commits a whole machine, memory and disk, after every command.")
	for i, step := range demoSteps {
		d.say("\n%s", d.style.strong.Render(fmt.Sprintf("%d. %s", i+1, step.title)))
		if err := step.run(d, ctx); err != nil {
			if ctx.Err() != nil {
				return api.Errorf(api.CodeInterrupted, "the demo was interrupted").
					WithHint("Run `ramet demo` to start again.")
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

// sayAbout prints a line about one machine.
func (d *demo) sayAbout(role, text string) {
	d.say("   %s %s", d.style.id.Render(fmt.Sprintf("%-8s", role)), text)
}

// sayOutput prints all of a command's output on one line.
func (d *demo) sayOutput(output string) {
	if output = strings.TrimSpace(output); output != "" {
		d.sayAbout("", "  "+escape(strings.ReplaceAll(output, "\n", " | ")))
	}
}

// confirm prints a claim that has just been checked.
func (d *demo) confirm(claim string) { d.say("   %s", d.style.good.Render("✓ "+claim)) }

// addMachine calls create to make a branch, and tells the user how it was made and how long that took.
// The branch inherits the output of from.
func (d *demo) addMachine(
	role, how string, from demoMachine, create func(api.BranchOptions) (api.Branch, error),
) (*demoMachine, error) {
	start := time.Now()
	branch, err := create(api.BranchOptions{Name: d.prefix + role})
	if err != nil {
		return nil, err
	}
	machine := &demoMachine{role: role, id: branch.ID, head: branch.Head, printed: from.printed}
	d.machines = append(d.machines, machine)
	d.sayAbout(role, fmt.Sprintf("%s in %s", how, formatDuration(time.Since(start))))
	return machine, nil
}

// run shows and runs a command, and fails unless it exits with wantCode.
func (d *demo) run(ctx context.Context, machine *demoMachine, req api.ExecRequest, wantCode int) (stdout string, err error) {
	// The timeout is generous, since an emulated machine on a busy host is very slow.
	const timeout = 30 * time.Minute
	d.sayAbout(machine.role, d.style.faint.Render("$ "+req.Command))
	req.TimeoutMS = timeout.Milliseconds()
	result, err := d.client.Run(ctx, machine.id, req)
	if err != nil {
		return "", err
	}
	stdout = string(result.Stdout)
	machine.head = result.CommitID
	machine.printed += stdout
	d.sayOutput(stdout + string(result.Stderr))
	if result.ExitCode == nil || *result.ExitCode != wantCode {
		exit, _ := formatOutcome(result.Outcome)
		return "", errFalseClaim("`%s` on %s exited with %s, not %d", req.Command, machine.role, exit, wantCode)
	}
	return stdout, nil
}

// expect is run, and also fails unless the command prints exactly want.
func (d *demo) expect(ctx context.Context, machine *demoMachine, command string, wantCode int, want string) error {
	got, err := d.run(ctx, machine, api.ExecRequest{Command: command}, wantCode)
	if err == nil && got != want {
		return errFalseClaim("`%s` on %s printed %q, not %q", command, machine.role, got, want)
	}
	return err
}

// errFalseClaim returns the error for a machine that did not behave as the story says.
func errFalseClaim(format string, args ...any) error {
	return api.Errorf(api.CodeInternal, "the demo failed a check: "+format, args...).
		WithHint("Run `ramet doctor`, or `ramet demo --keep` to look inside the machines.")
}

// release releases every branch that it can, and returns the first failure.
func (d *demo) release(ctx context.Context) (failure error) {
	for _, machine := range d.machines {
		if _, err := d.client.Release(ctx, machine.id); err != nil && failure == nil {
			failure = err
		}
	}
	return failure
}

// suggestNextSteps ends the story with commands for the user to try.
func (d *demo) suggestNextSteps(kept bool) {
	summary := "The demo's machines are released. Try your own:"
	next := []string{
		"ramet spawn --name dev",
		"ramet exec dev -- 'echo hello > greeting'",
		"ramet fork dev -n 2",
		"ramet log dev --graph",
	}
	if kept {
		var ids []string
		for _, machine := range d.machines {
			ids = append(ids, machine.id)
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
