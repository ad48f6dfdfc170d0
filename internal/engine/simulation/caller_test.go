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

// maxBranches is small, so that callers often work on the same branch at once.
const maxBranches = 4

// caller is one client, which makes one call at a time.
type caller struct {
	*world
	name   string
	random *rand.Rand
	// tokenCount is how many tokens the caller has made.
	tokenCount int
}

// run makes the caller's random calls. The order and the weights of the choices determine each seed's history.
func (c *caller) run() {
	choices := []struct {
		weight int
		call   func(*branchModel)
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
		{1, func(b *branchModel) { _ = c.resume(b) }},
	}
	var calls []func(*branchModel)
	for _, choice := range choices {
		calls = append(calls, slices.Repeat([]func(*branchModel){choice.call}, choice.weight)...)
	}
	for i := 0; i < callsPerCaller && !c.t.Failed(); i++ {
		time.Sleep(randomDelay(c.random, 20*time.Second))
		var b *branchModel
		// The smaller of two draws favours the older branches, where callers then meet more often.
		c.locked(func() { b = c.branches[min(c.random.IntN(len(c.branches)), c.random.IntN(len(c.branches)))] })
		calls[c.random.IntN(len(calls))](b)
	}
}

// routineCodes are the errors that other callers, or a restart, can cause without any fault.
var routineCodes = []api.Code{api.CodeUnavailable, api.CodeHeadMoved, api.CodeBranchHibernated, api.CodeExecEnded}

// do makes a call about a branch, and fails the test if it returns an error that nothing explains.
func (c *caller) do(b *branchModel, what string, call func(context.Context, *engine.Org) error) error {
	err := c.call(fmt.Sprintf("%s on %s %s", c.name, b.name, what), call)
	c.locked(func() {
		switch code := api.CodeOf(err); {
		case err == nil, slices.Contains(routineCodes, code):
		case b.released:
		// Any call may fail on a branch that is being released.
		case code == api.CodeBranchReleased:
			c.fail("%s is released, and nobody has asked for that", b.name)
		case code == api.CodeInterrupted && isInterruptible(what):
		case !b.faulted && !c.allFaulted:
			c.fail("%s failed, though nothing went wrong: %v", what, err)
		}
	})
	return err
}

// isInterruptible reports whether a sleep or a rollback may interrupt the call with this description.
func isInterruptible(what string) bool {
	return strings.HasPrefix(what, "reads") || strings.HasPrefix(what, "writes") || strings.HasPrefix(what, "resizes")
}

func (c *caller) hasEnoughBranches() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.branches) >= maxBranches
}

func (c *caller) spawn(*branchModel) {
	if c.hasEnoughBranches() {
		return
	}
	var made api.Branch
	err := c.call(c.name+" spawns", func(ctx context.Context, o *engine.Org) (err error) {
		made, err = o.Creator.Spawn(ctx, api.SpawnRequest{})
		return err
	})
	if err == nil {
		c.locked(func() { c.branches = append(c.branches, newBranchModel(made.ID, fmt.Sprint("b", len(c.branches)))) })
	}
}

// branchOff makes a call that creates a branch from b's present machine, and adds it to the model.
func (c *caller) branchOff(b *branchModel, what string, call func(context.Context, *engine.Org) (api.Branch, error)) {
	if c.hasEnoughBranches() {
		return
	}
	began := time.Now()
	var made api.Branch
	err := c.do(b, what, func(ctx context.Context, o *engine.Org) (err error) {
		made, err = call(ctx, o)
		return err
	})
	if err == nil {
		c.locked(func() { c.model.fork(b, began, made.ID) })
	}
}

func (c *caller) fork(b *branchModel) {
	if c.random.IntN(3) == 0 {
		c.branchOff(b, "restores", func(ctx context.Context, o *engine.Org) (api.Branch, error) {
			return o.Creator.Restore(ctx, api.RestoreRequest{Ref: b.id})
		})
		return
	}
	c.branchOff(b, "forks", func(ctx context.Context, o *engine.Org) (api.Branch, error) {
		forks, err := o.Creator.Fork(ctx, api.ForkRequest{Ref: b.id})
		if err != nil {
			return api.Branch{}, err
		}
		return forks[0], nil
	})
}

func (c *caller) export(b *branchModel) {
	c.branchOff(b, "exports and imports", func(ctx context.Context, o *engine.Org) (api.Branch, error) {
		var file bytes.Buffer
		if err := o.Exporter.Export(ctx, b.id, &file, func(string) {}); err != nil {
			return api.Branch{}, err
		}
		return o.Importer.Import(ctx, "", &file)
	})
}

// readAt returns a file of a commit, or "" if it is missing. whole is false if the commit's guest
// hangs, so that only its disk could be read and unsynced writes may be missing.
func readAt(ctx context.Context, o *engine.Org, ref, path string) (text string, whole bool, err error) {
	var content strings.Builder
	whole = true
	warn := func(warning string) { whole = !strings.Contains(warning, "cannot be loaded") }
	err = o.Files.OfCommit(ref, warn).ReadFile(ctx, path, &content)
	return content.String(), whole, ignoreMissingFile(err)
}

func ignoreMissingFile(err error) error {
	if api.CodeOf(err) == api.CodeNotFound && strings.Contains(err.Error(), "no such file") {
		return nil
	}
	return err
}

// logReader reads a branch's /log in some way. whole is false if the content may be incomplete.
type logReader func(context.Context, *engine.Org) (log string, whole bool, err error)

// readAndCheck makes a call that reads /log, and checks the content against the model.
func (c *caller) readAndCheck(b *branchModel, what string, read logReader) error {
	began := time.Now()
	var log string
	var whole bool
	err := c.do(b, what, func(ctx context.Context, o *engine.Org) (err error) {
		log, whole, err = read(ctx, o)
		return err
	})
	if err == nil && whole {
		c.locked(func() {
			c.log("%s finds %s", c.name, strings.Fields(log))
			if err := c.checkLog(b, span{began, time.Now()}, log); err != nil {
				c.fail("%v", err)
			}
		})
	}
	return err
}

func (c *caller) readLive(b *branchModel) { _ = c.readMachine(b) }

func (c *caller) readMachine(b *branchModel) error {
	return c.readAndCheck(b, "reads the machine", func(ctx context.Context, o *engine.Org) (string, bool, error) {
		var log strings.Builder
		err := o.Files.OfBranch(b.id, nil).ReadFile(ctx, "/log", &log)
		return log.String(), true, ignoreMissingFile(err)
	})
}

func (c *caller) cat(b *branchModel) {
	_ = c.readAndCheck(b, "cats", func(ctx context.Context, o *engine.Org) (string, bool, error) {
		return readAt(ctx, o, b.id, "/log")
	})
}

func (c *caller) tag(b *branchModel) {
	name := c.newToken(false)
	_ = c.readAndCheck(b, "tags", func(ctx context.Context, o *engine.Org) (string, bool, error) {
		if _, err := o.Commits.Tag(ctx, api.TagRequest{Name: name, Ref: b.id}); err != nil {
			return "", false, err
		}
		return readAt(ctx, o, name, "/log")
	})
}

// release releases a branch, and checks the head that it leaves, unless that head has been collected.
func (c *caller) release(b *branchModel) {
	c.locked(func() {
		b.released = true
		if c.allFaulted {
			// A release goes on even if its last commit fails, and then loses the uncommitted work.
			b.losses = append(b.losses, time.Now())
		}
	})
	_ = c.readAndCheck(b, "releases", func(ctx context.Context, o *engine.Org) (string, bool, error) {
		released, err := o.Branches.ChangeState(ctx, b.id, branch.Release)
		if err != nil {
			return "", false, err
		}
		return readAt(ctx, o, released.Head, "/log")
	})
}

func (c *caller) write(b *branchModel) {
	path := "/" + c.newToken(false)
	err := c.do(b, "writes "+path, func(ctx context.Context, o *engine.Org) error {
		_, err := o.Files.OfBranch(b.id, nil).WriteFile(ctx, path, -1, strings.NewReader(path))
		return err
	})
	if err == nil {
		c.locked(func() { b.files[path] = time.Now() })
	}
}

func (c *caller) commit(b *branchModel) {
	_ = c.do(b, "commits", func(ctx context.Context, o *engine.Org) error {
		_, err := o.Branches.Commit(ctx, b.id, api.CommitRequest{})
		return err
	})
}

func (c *caller) resize(b *branchModel) {
	_ = c.do(b, "resizes", func(ctx context.Context, o *engine.Org) error {
		_, err := o.Branches.Resize(ctx, b.id, api.ResizeRequest{VCPU: 2})
		return err
	})
}

func (c *caller) setIdle(b *branchModel) {
	idle := between(c.random, time.Second, 20*time.Second).Milliseconds()
	_ = c.do(b, "sets an idle time", func(ctx context.Context, o *engine.Org) error {
		_, err := o.Branches.Update(ctx, b.id, api.Policies{IdleMS: &idle})
		return err
	})
}

func (c *caller) collect(b *branchModel) {
	_ = c.do(b, "collects", func(ctx context.Context, o *engine.Org) error {
		_, err := o.Collector.Collect(ctx)
		return err
	})
}

func (c *caller) move(b *branchModel, verb branch.Verb) error {
	return c.do(b, "asks to "+string(verb), func(ctx context.Context, o *engine.Org) error {
		_, err := o.Branches.ChangeState(ctx, b.id, verb)
		return err
	})
}

func (c *caller) suspend(b *branchModel)      { _ = c.move(b, branch.Suspend) }
func (c *caller) hibernate(b *branchModel)    { _ = c.move(b, branch.Hibernate) }
func (c *caller) resume(b *branchModel) error { return c.move(b, branch.Resume) }

// audit runs once the calls and the faults are over. It checks every branch, one commit and the
// store, and that releasing all branches leaves no VM and no vCPU in use.
func (c *caller) audit() {
	for _, b := range c.branches {
		if !b.released {
			c.auditBranch(b)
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
			_, err = o.Branches.ChangeState(ctx, branches[i].ID, branch.ForceRelease)
		}
		used := o.Account.Describe(ctx).Used.VCPU
		live := len(c.awaitDaemon().Host.Live())
		if used != 0 || live != 0 {
			return fmt.Errorf("%d vCPUs and %d VMs are left", used, live)
		}
		return err
	})
	if err != nil {
		c.locked(func() { c.fail("%v", err) })
	}
}

// auditBranch lets the commands that nobody waits for end, and then checks the branch's /log and
// its written files.
func (c *caller) auditBranch(b *branchModel) {
	err := c.call("audit waits for the commands of "+b.name, func(ctx context.Context, o *engine.Org) error {
		if _, err := o.Branches.ChangeState(ctx, b.id, branch.Resume); err != nil {
			return err
		}
		running, err := o.Execs.List(ctx, b.id, api.ExecRunning)
		for _, e := range running {
			if e.Stdin {
				// The command would wait forever, because the caller who gave it input has gone.
				_ = o.Execs.Signal(ctx, b.id, e.ID, "KILL")
			}
			out, err := o.Streams.ExecOutput(ctx, b.id, e.ID)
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
		err = c.readMachine(b)
	}
	for _, path := range slices.Sorted(maps.Keys(b.files)) {
		if err == nil {
			err = c.call("audit looks for "+path, func(ctx context.Context, o *engine.Org) error {
				_, err := o.Files.OfBranch(b.id, nil).StatFile(ctx, path)
				return err
			})
		}
	}
	// A guest that was committed while it hung can never be woken.
	hung := api.CodeOf(err) == api.CodeVMFailed && b.faulted
	if err != nil && !hung {
		c.locked(func() { c.fail("the audit of %s failed: %v", b.name, err) })
	}
}

// auditOneCommit picks one of the commits that callers were told of, and checks that it has the work
// of its command.
func (c *caller) auditOneCommit() {
	tokens := slices.Sorted(maps.Values(c.commits))
	token := tokens[c.random.IntN(len(tokens))]
	for commit, commitToken := range c.commits {
		if commitToken != token {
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
