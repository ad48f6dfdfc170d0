package simulation

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// maxLines keeps the callers on few branches, where they meet.
const maxLines = 4

// caller is one client, which makes one call at a time.
type caller struct {
	*world
	name   string
	random *rand.Rand
	calls  int
}

func (c *caller) run() {
	choices := []struct {
		weight int
		call   func(*line)
	}{
		{8, c.exec},
		{6, c.execUndoable},
		{2, c.execWithTimeout},
		{1, c.execAndKill},
		{3, c.detach},
		{2, c.feed},
		{2, c.useShell},
		{4, c.race},
		{1, c.dryRun},
		{2, c.write},
		{4, c.readLive},
		{3, c.cat},
		{3, c.fork},
		{1, c.tag},
		{1, c.export},
		{2, c.commit},
		{1, c.resize},
		{1, c.setIdle},
		{1, c.collect},
		{1, c.spawn},
		{1, c.release},
		{2, c.suspend},
		{3, c.hibernate},
		{1, func(l *line) { _ = c.resume(l) }},
	}
	var calls []func(*line)
	for _, choice := range choices {
		calls = append(calls, slices.Repeat([]func(*line){choice.call}, choice.weight)...)
	}
	for i := 0; i < callsEach && !c.t.Failed(); i++ {
		time.Sleep(pause(c.random, 20*time.Second))
		var l *line
		c.locked(func() { l = c.lines[min(c.random.IntN(len(c.lines)), c.random.IntN(len(c.lines)))] })
		calls[c.random.IntN(len(calls))](l)
	}
}

// do makes a call about a branch. Unless something has gone wrong, only some errors may come of it.
func (c *caller) do(l *line, what string, call func(context.Context, *engine.Org) error) error {
	err := c.call(fmt.Sprintf("%s on %s %s", c.name, l.name, what), call)
	c.locked(func() {
		switch code := api.CodeOf(err); {
		case err == nil, code == api.CodeUnavailable, code == api.CodeHeadMoved, code == api.CodeBranchHibernated, code == api.CodeExecEnded:
		case l.released:
		case code == api.CodeBranchReleased:
			c.fail("%s is released, and nobody has asked for that", l.name)
		case code == api.CodeInterrupted && (strings.HasPrefix(what, "reads") || strings.HasPrefix(what, "writes") || strings.HasPrefix(what, "resizes")):
			// A sleep or a rollback cuts a transfer.
		case !l.hurt && !c.troubled:
			c.fail("%s failed, though nothing went wrong: %v", what, err)
		}
	})
	return err
}

func (c *caller) crowded() (crowded bool) {
	c.locked(func() { crowded = len(c.lines) >= maxLines })
	return crowded
}

func (c *caller) spawn(*line) {
	if c.crowded() {
		return
	}
	var b api.Branch
	err := c.call(c.name+" spawns", func(ctx context.Context, o *engine.Org) (err error) {
		b, err = o.Creator.Spawn(ctx, api.SpawnRequest{})
		return err
	})
	if err == nil {
		c.locked(func() { c.lines = append(c.lines, newLine(b.ID, fmt.Sprint("b", len(c.lines)))) })
	}
}

// branchOff makes a call that gives a new branch with the machine of l as it is now.
func (c *caller) branchOff(l *line, what string, call func(context.Context, *engine.Org) (api.Branch, error)) {
	if c.crowded() {
		return
	}
	began := time.Now()
	var b api.Branch
	if c.do(l, what, func(ctx context.Context, o *engine.Org) (err error) {
		b, err = call(ctx, o)
		return err
	}) == nil {
		c.locked(func() { c.model.fork(l, began, b.ID) })
	}
}

func (c *caller) fork(l *line) {
	if c.random.IntN(3) == 0 {
		c.branchOff(l, "restores", func(ctx context.Context, o *engine.Org) (api.Branch, error) {
			return o.Creator.Restore(ctx, api.RestoreRequest{Ref: l.id})
		})
		return
	}
	c.branchOff(l, "forks", func(ctx context.Context, o *engine.Org) (api.Branch, error) {
		forks, err := o.Creator.Fork(ctx, api.ForkRequest{Ref: l.id})
		if err != nil {
			return api.Branch{}, err
		}
		return forks[0], nil
	})
}

func (c *caller) export(l *line) {
	c.branchOff(l, "exports and imports", func(ctx context.Context, o *engine.Org) (api.Branch, error) {
		var file bytes.Buffer
		if err := o.Exporter.Export(ctx, l.id, &file, func(string) {}); err != nil {
			return api.Branch{}, err
		}
		return o.Importer.Import(ctx, "", &file)
	})
}

// readAt returns a file of a commit. whole is false if its guest hangs, so that only its disk could be read.
func readAt(ctx context.Context, o *engine.Org, ref, path string) (text string, whole bool, err error) {
	var content strings.Builder
	whole = true
	err = o.Files.OfCommit(ref, func(warning string) { whole = !strings.Contains(warning, "cannot be loaded") }).ReadFile(ctx, path, &content)
	return content.String(), whole, ignoreMissingFile(err)
}

func ignoreMissingFile(err error) error {
	if api.CodeOf(err) == api.CodeNotFound && strings.Contains(err.Error(), "no such file") {
		return nil
	}
	return err
}

// look has the model judge the /log that a call finds.
func (c *caller) look(l *line, what string, read func(context.Context, *engine.Org) (log string, whole bool, err error)) error {
	began := time.Now()
	var log string
	var whole bool
	err := c.do(l, what, func(ctx context.Context, o *engine.Org) (err error) {
		log, whole, err = read(ctx, o)
		return err
	})
	if err == nil && whole {
		c.locked(func() {
			c.log("%s finds %s", c.name, strings.Fields(log))
			if err := c.judge(l, span{began, time.Now()}, log); err != nil {
				c.fail("%v", err)
			}
		})
	}
	return err
}

func (c *caller) readLive(l *line) { _ = c.readMachine(l) }

func (c *caller) readMachine(l *line) error {
	return c.look(l, "reads the machine", func(ctx context.Context, o *engine.Org) (string, bool, error) {
		var log strings.Builder
		err := o.Files.OfBranch(l.id, nil).ReadFile(ctx, "/log", &log)
		return log.String(), true, ignoreMissingFile(err)
	})
}

func (c *caller) cat(l *line) {
	_ = c.look(l, "cats", func(ctx context.Context, o *engine.Org) (string, bool, error) { return readAt(ctx, o, l.id, "/log") })
}

func (c *caller) tag(l *line) {
	name := c.newToken(false)
	_ = c.look(l, "tags", func(ctx context.Context, o *engine.Org) (string, bool, error) {
		if _, err := o.Commits.Tag(ctx, api.TagRequest{Name: name, Ref: l.id}); err != nil {
			return "", false, err
		}
		return readAt(ctx, o, name, "/log")
	})
}

// release also looks at the head that the branch leaves, unless that has been collected.
func (c *caller) release(l *line) {
	c.locked(func() {
		l.released = true
		if c.troubled { // a release goes on without its last commit if that fails
			l.losses = append(l.losses, time.Now())
		}
	})
	_ = c.look(l, "releases", func(ctx context.Context, o *engine.Org) (string, bool, error) {
		b, err := o.Branches.Move(ctx, l.id, branch.Release)
		if err != nil {
			return "", false, err
		}
		return readAt(ctx, o, b.Head, "/log")
	})
}

func (c *caller) write(l *line) {
	path := "/" + c.newToken(false)
	if c.do(l, "writes "+path, func(ctx context.Context, o *engine.Org) error {
		_, err := o.Files.OfBranch(l.id, nil).WriteFile(ctx, path, -1, strings.NewReader(path))
		return err
	}) == nil {
		c.locked(func() { l.files[path] = time.Now() })
	}
}

func (c *caller) commit(l *line) {
	_ = c.do(l, "commits", func(ctx context.Context, o *engine.Org) error {
		_, err := o.Branches.Commit(ctx, l.id, api.CommitRequest{})
		return err
	})
}

func (c *caller) resize(l *line) {
	_ = c.do(l, "resizes", func(ctx context.Context, o *engine.Org) error {
		_, err := o.Branches.Resize(ctx, l.id, api.ResizeRequest{VCPU: 2})
		return err
	})
}

func (c *caller) setIdle(l *line) {
	idle := between(c.random, time.Second, 20*time.Second).Milliseconds()
	_ = c.do(l, "sets an idle time", func(ctx context.Context, o *engine.Org) error {
		_, err := o.Branches.Update(ctx, l.id, api.Policies{IdleMS: &idle})
		return err
	})
}

func (c *caller) collect(l *line) {
	_ = c.do(l, "collects", func(ctx context.Context, o *engine.Org) error {
		_, err := o.Collector.Collect(ctx)
		return err
	})
}

func (c *caller) move(l *line, verb branch.Verb) error {
	return c.do(l, "asks to "+string(verb), func(ctx context.Context, o *engine.Org) error {
		_, err := o.Branches.Move(ctx, l.id, verb)
		return err
	})
}

func (c *caller) suspend(l *line)      { _ = c.move(l, branch.Suspend) }
func (c *caller) hibernate(l *line)    { _ = c.move(l, branch.Hibernate) }
func (c *caller) resume(l *line) error { return c.move(l, branch.Resume) }

// audit checks all that was promised, once the faults are over.
func (c *caller) audit() {
	for _, l := range c.lines {
		if !l.released {
			c.auditLine(l)
		}
	}
	if len(c.commits) > 0 {
		c.auditOneCommit()
	}
	err := c.call("audit checks the store, and releases all", func(ctx context.Context, o *engine.Org) error {
		found, err := o.Checker.Check(ctx, false)
		if err != nil {
			return err
		}
		if len(found.Damage) > 0 {
			return fmt.Errorf("the check finds %v", found.Damage)
		}
		branches, err := o.Branches.List(ctx, "", nil)
		for i := 0; i < len(branches) && err == nil; i++ {
			_, err = o.Branches.Move(ctx, branches[i].ID, branch.ForceRelease)
		}
		if used, live := o.Account.Describe(ctx).Used.VCPU, len(c.current().Host.Live()); used != 0 || live != 0 {
			return fmt.Errorf("%d vCPUs and %d VMs are left", used, live)
		}
		return err
	})
	if err != nil {
		c.locked(func() { c.fail("%v", err) })
	}
}

// auditLine lets the commands that nobody waits for end, and then reads all of a branch.
func (c *caller) auditLine(l *line) {
	err := c.call("audit waits for the commands of "+l.name, func(ctx context.Context, o *engine.Org) error {
		if _, err := o.Branches.Move(ctx, l.id, branch.Resume); err != nil {
			return err
		}
		running, err := o.Execs.List(ctx, l.id, api.ExecRunning)
		for _, e := range running {
			if e.Stdin { // its caller has gone
				_ = o.Execs.Signal(ctx, l.id, e.ID, "KILL")
			}
			out, err := o.Streams.ExecOutput(ctx, l.id, e.ID)
			if err != nil {
				return err
			}
			_, err = out.Stream(ctx, 0, true, func([]api.Frame) error { return nil })
			out.Close()
			if err != nil {
				return err
			}
		}
		return err
	})
	if err == nil {
		err = c.readMachine(l)
	}
	for _, path := range slices.Sorted(maps.Keys(l.files)) {
		if err == nil {
			err = c.call("audit looks for "+path, func(ctx context.Context, o *engine.Org) error {
				_, err := o.Files.OfBranch(l.id, nil).StatFile(ctx, path)
				return err
			})
		}
	}
	hung := api.CodeOf(err) == api.CodeVMFailed && l.hurt // a guest that was committed as it hung never wakes
	if err != nil && !hung {
		c.locked(func() { c.fail("the audit of %s failed: %v", l.name, err) })
	}
}

// auditOneCommit checks that a commit that was reported has the work of its command.
func (c *caller) auditOneCommit() {
	tokens := slices.Sorted(maps.Values(c.commits))
	token := tokens[c.random.IntN(len(tokens))]
	for commit, its := range c.commits {
		if its != token {
			continue
		}
		_ = c.call("audit reads the commit of "+token, func(ctx context.Context, o *engine.Org) error {
			log, whole, err := readAt(ctx, o, commit, "/log")
			if err == nil && whole && !slices.Contains(strings.Fields(log), token) {
				return fmt.Errorf("the commit of %s has only %q", token, log)
			}
			return err
		})
	}
}
