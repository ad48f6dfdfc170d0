package cli

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"strings"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// demoCounter is a small HTTP server that keeps a count in its memory.
//
//go:embed demo_counter.py
var demoCounter string

const (
	demoCurl = "curl -s 127.0.0.1:8000"
	// demoPrintState prints the state that the story follows: the count, then the file.
	demoPrintState = demoCurl + "; cat notes"
	demoCount      = 100
	demoNote       = "hello"
)

var demoSteps = []struct {
	title string
	run   func(*demo, context.Context) error
}{
	{"Start a machine", (*demo).start},
	{"Run a program that counts in memory, and write a file", (*demo).prepare},
	{"Fork it three ways, with the program running", (*demo).fork},
	{"Break the original, and restore the commit before", (*demo).breakAndRestore},
	{"Replay what the restored machine and its ancestors printed", (*demo).replay},
	{"See the history: each commit can be forked or restored", (*demo).draw},
}

func countLine(n int) string { return fmt.Sprintf("count %d\n", n) }

func (d *demo) start(ctx context.Context) (err error) {
	d.main, err = d.addMachine("main", "spawned", demoMachine{}, func(opts api.BranchOptions) (api.Branch, error) {
		return d.app.spawn(ctx, d.client, api.SpawnRequest{BranchOptions: opts})
	})
	if err != nil {
		return err
	}
	if usesEmulation(ctx, d.client) {
		for sentence := range strings.SplitAfterSeq(emulationNotice, ". ") {
			d.say("   %s", d.style.warn.Render(strings.TrimSpace(sentence)))
		}
	}
	return nil
}

func (d *demo) prepare(ctx context.Context) error {
	req := api.ExecRequest{Command: `python3 -c "$COUNTER"`, Env: map[string]string{"COUNTER": demoCounter}}
	out, err := d.run(ctx, d.main, req, 0)
	if err != nil {
		return err
	}
	if _, err := fmt.Sscanf(out, "pid %d", &d.counterPID); err != nil {
		return errFalseClaim("the counter printed %q, not its pid", out)
	}
	if err := d.expect(ctx, d.main, fmt.Sprintf("%s/add/%d", demoCurl, demoCount), 0, countLine(demoCount)); err != nil {
		return err
	}
	return d.expect(ctx, d.main, "echo "+demoNote+" > notes", 0, "")
}

func (d *demo) fork(ctx context.Context) error {
	forks := make([]*demoMachine, 3)
	for i := range forks {
		var err error
		forks[i], err = d.addMachine(fmt.Sprintf("fork-%d", i+1), "forked", *d.main, func(opts api.BranchOptions) (api.Branch, error) {
			return d.client.Fork(ctx, d.main.head, api.ForkOptions{BranchOptions: opts})
		})
		if err != nil {
			return err
		}
	}
	// Each fork would print the changes of those before it, if it could see them.
	for i, machine := range forks {
		command := fmt.Sprintf("%s/add/%d; echo %s >> notes; cat notes", demoCurl, i+1, machine.role)
		if err := d.expect(ctx, machine, command, 0, countLine(demoCount+i+1)+demoNote+"\n"+machine.role+"\n"); err != nil {
			return err
		}
	}
	if err := d.expect(ctx, d.main, demoPrintState, 0, countLine(demoCount)+demoNote+"\n"); err != nil {
		return err
	}
	d.confirm("Each fork began with the count and the file, and changed only its own.")
	return nil
}

func (d *demo) breakAndRestore(ctx context.Context) (err error) {
	const check = demoPrintState + "; python3 -c pass"
	const commandNotFound = 127
	before := *d.main
	if err := d.expect(ctx, d.main, fmt.Sprintf("kill -9 %d; rm notes /usr/bin/python3*", d.counterPID), 0, ""); err != nil {
		return err
	}
	if err := d.expect(ctx, d.main, check, commandNotFound, ""); err != nil {
		return err
	}
	restore := func(opts api.BranchOptions) (api.Branch, error) {
		return d.client.Restore(ctx, before.head, api.RestoreOptions{BranchOptions: opts})
	}
	d.restored, err = d.addMachine("restored", "opened at "+shortID(before.head), before, restore)
	if err != nil {
		return err
	}
	if err := d.expect(ctx, d.restored, check, 0, countLine(demoCount)+demoNote+"\n"); err != nil {
		return err
	}
	d.confirm("The killed program is back with its count, as are the file and Python.")
	return nil
}

func (d *demo) replay(ctx context.Context) error {
	var stdout strings.Builder
	if err := d.client.Replay(ctx, d.restored.id, ramet.ReplayOptions{}, ramet.WriteTo(&stdout, io.Discard)); err != nil {
		return err
	}
	d.sayAbout(d.restored.role, "replayed")
	d.sayOutput(stdout.String())
	if stdout.String() != d.restored.printed {
		return errFalseClaim("the replay is %q, not %q", stdout.String(), d.restored.printed)
	}
	d.confirm("The same bytes as the first time, and nothing ran again.")
	return nil
}

func (d *demo) draw(ctx context.Context) (err error) {
	// Cutting the commands to this width keeps the drawing within 80 columns.
	const width = 27
	if d.graph, err = d.client.GetGraph(ctx, d.main.id); err != nil {
		return err
	}
	for line := range strings.Lines(d.style.graph(d.graph, width)) {
		d.say("   %s", strings.TrimSuffix(line, "\n"))
	}
	d.say("   %s", d.style.faint.Render("PAUSE is how long the machine stood still, and STORED what the commit added."))
	return nil
}
