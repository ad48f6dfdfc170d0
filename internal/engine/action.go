package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/output"
)

// perform does one action. r is nil if nobody waits for it.
func (a *actor) perform(ctx context.Context, do branch.Do, r *request) (err error) {
	if err := a.checkHere(); err != nil {
		return err
	}
	switch do.Action {
	case branch.Load:
		return a.load(ctx)
	case branch.Pause:
		if err = a.machine.Suspend(); err == nil {
			a.note(ctx, a.in(api.StateSuspended, ""))
		}
	case branch.Unpause:
		if err = a.machine.Resume(); err == nil {
			// After a crash it is hibernated either way, so the caller need not wait for the disk.
			a.postpone(a.in(api.StateRunning, ""))
			a.submit(branch.Configure, &request{ctx: context.Background(), task: &task{serve: a.catchUp}, reply: make(chan error, 1)})
		}
	case branch.Serve, branch.Amend:
		if err := context.Cause(r.ctx); err != nil {
			return err
		}
		if do.Action == branch.Serve {
			if err := a.machine.Ready(ctx); err != nil {
				return err
			}
		}
		return r.task.serve(ctx)
	case branch.Snapshot:
		c := catalog.Commit{Kind: api.KindManual, CommitDetail: catalog.CommitDetail{Message: r.task.message, Metadata: r.task.metadata}}
		err = a.commit(withReceipt(ctx, r.ctx), c, nil)
		r.task.commit = a.head
	case branch.CommitEnd:
		if err := a.machine.Trim(); err != nil { // the commit is whole without it
			a.logger.Warn("cannot drop deleted data", "branch", a.id, "error", err)
		}
		old := a.machine
		if _, err = a.settle(ctx); a.machine == nil {
			a.replace(ctx, old)
		}
	case branch.Sleep:
		if r.task != nil && r.task.onlyIdle && (a.row.Idle == 0 || a.untilIdle(a.machine, a.row.Idle) > 0) {
			return errInUse
		}
		return a.sleep(ctx, cmp.Or(r.task, &task{}).message)
	case branch.Bury:
		if errors.Is(do.Cause, machine.ErrRebooted) {
			a.reboot(ctx)
		} else {
			a.bury(ctx, Explain(a.blame(do.Cause)))
		}
	case branch.Destroy:
		return a.destroy(ctx)
	}
	return err
}

// save writes u with the present active time, and whatever was not saved before.
func (a *actor) save(ctx context.Context, u catalog.Update) error {
	now := a.now()
	u.Branch.Active, u.Used = now.row.Active, usageOf(a.row.Shape, now.unmetered)
	u.Execs = append(slices.Collect(maps.Values(a.unsavedExecs)), u.Execs...)
	a.announce(&u)
	defer a.markLocal(u.Commits())()
	if err := a.catalog.Apply(ctx, u); err != nil {
		return err
	}
	if a.metrics.countUpdate(u); len(u.Events) > 0 {
		a.Webhooks.Poke()
	}
	a.lock.Lock()
	defer a.lock.Unlock()
	a.row, a.unsavedRow, a.unsavedExecs = u.Branch, false, nil
	a.notify()
	return nil
}

// note is save for what has happened whether or not it can be written.
func (a *actor) note(ctx context.Context, row catalog.Branch, execs ...catalog.Exec) {
	err := a.save(context.WithoutCancel(ctx), catalog.Update{Branch: row, Execs: execs})
	if err == nil {
		return
	}
	a.logger.Error("cannot record a branch", "branch", a.id, "error", err)
	a.postpone(row, execs...)
}

// catchUp saves what was postponed.
func (a *actor) catchUp(ctx context.Context) error {
	if a.unsavedRow {
		a.note(ctx, a.row)
	}
	return nil
}

// postpone leaves a change to the next save.
func (a *actor) postpone(row catalog.Branch, execs ...catalog.Exec) {
	row.Announced = cmp.Or(a.row.Announced, a.row.State) // so that the next save tells of the change
	unsaved := map[string]catalog.Exec{}                 // a new map, since others may be reading the old
	maps.Copy(unsaved, a.unsavedExecs)
	for _, e := range execs {
		unsaved[e.ID] = e
	}
	a.lock.Lock()
	defer a.lock.Unlock()
	a.row, a.unsavedRow, a.unsavedExecs = row, true, unsaved
	a.notify()
}

// in returns the branch's row in another state.
func (a *actor) in(state api.State, reason string) catalog.Branch {
	row := a.row
	row.State, row.Reason = state, reason
	return row
}

// ownLog returns the branch's log, and reads its head.
func (a *actor) ownLog(ctx context.Context) (_ *output.Log, err error) {
	if a.head.ID != a.row.Head {
		head, err := a.catalog.Head(ctx, a.row)
		if err != nil {
			return nil, fmt.Errorf("read head: %w", err)
		}
		if err := a.awaitUpload(ctx, head); err != nil {
			return nil, err
		}
		a.head = head
	}
	return a.logs.Log(a.id, a.head.OutputSeq)
}

// commit makes c, of which the caller has set what it is for, the new head. If
// ended is not nil, c is the end of that exec.
func (a *actor) commit(ctx context.Context, c catalog.Commit, ended *catalog.Exec) error {
	return a.commitWith(ctx, c, ended, extras{})
}

// extras are what few commits have.
type extras struct {
	screenshot []byte
	amend      func(*catalog.Update) error // if not nil, makes a last change to what is saved
}

func (a *actor) commitWith(ctx context.Context, c catalog.Commit, ended *catalog.Exec, with extras) error {
	log, err := a.ownLog(ctx)
	if err != nil {
		return err
	}
	c.ID, c.Branch, c.Parent, c.Depth, c.AfterSeq = catalog.CommitID.New(), a.id, a.head.ID, a.head.Depth+1, a.head.OutputSeq
	u := catalog.Update{Branch: a.row, Commit: &c, Receipt: receiptFor(ctx, func(r *catalog.Receipt) { r.Commit, r.Failure = c.ID, nil })}
	u.Branch.Head = c.ID
	opts := machine.CommitOptions{Last: c.Kind == api.KindHibernate, Screenshot: with.screenshot}
	if opts.Last {
		u.Branch.State = api.StateHibernated
	}
	if ended != nil {
		opts.Ends, c.ExecID, c.Invocation, c.Outcome, c.AfterSeq = ended.ID, ended.ID, ended.Invocation, ended.Outcome, ended.AfterSeq
		c.StartedAt = ended.StartedAt
		e := *ended
		e.State, e.CommitID = api.ExecDone, c.ID
		u.Execs = []catalog.Exec{e}
	}
	err = a.machine.Commit(opts, func(made machine.Commit) error {
		c.Machine, c.OutputSeq, c.StoredBytes, c.Pause, c.CreatedAt = made.Machine, made.OutputSeq, made.StoredBytes, made.Pause, time.Now().UTC()
		c.Screen, u.Branch.Shape = made.Screen, c.Shape
		err := log.Sync()
		if err == nil && with.amend != nil {
			err = with.amend(&u)
		}
		if err != nil {
			return err
		}
		return a.save(ctx, u)
	})
	if err == nil {
		a.head = *cmp.Or(u.Leap, &c)
	}
	return err
}

// settle records the end of one command, and reports whether any had ended. If it
// undoes the command, the branch is left without a VM.
func (a *actor) settle(ctx context.Context) (found bool, err error) {
	m := a.machine
	c, found := m.Link().FirstEnded()
	if !found {
		return false, nil
	}
	exec, err := a.findExec(ctx, c.ID)
	if err != nil {
		return true, err
	}
	log, err := a.ownLog(ctx)
	if err != nil {
		return true, err
	}
	exec.Invocation, exec.LastSeq, exec.Error, exec.PID = c.Invocation, log.Head(), c.Refusal, pidOf(&c)
	made := catalog.Commit{Kind: api.KindExec, CommitDetail: catalog.CommitDetail{Metadata: c.Metadata, Connections: m.Network().TakeCount(c.ID)}}
	defer a.touch()
	if c.Outcome != nil {
		exec.Refused = m.Network().Refusals(c.StartedAt)
		if exec.Outcome, exec.EndedAt = *c.Outcome, c.EndedAt; c.Traced {
			made.Trace = c.Handle
		}
		if c.UndoTo != "" && *c.Outcome.ExitCode != 0 {
			err = a.commitFailure(ctx, made, &exec, c.UndoTo)
		} else {
			err = a.commit(ctx, made, &exec)
		}
		if err != nil && m.Err() != nil {
			return true, err // it is interrupted with the rest
		}
	}
	if err != nil {
		exec.Error = Explain(fmt.Errorf("the command ended, but was not committed: %w", err))
	}
	if err != nil || c.Refusal != nil {
		exec.State = api.ExecFailed
		a.note(ctx, a.row, exec)
	}
	m.Link().Forget(c.ID)
	return true, err
}

// sleep commits the commands that have ended too, so that none waits for a wake.
func (a *actor) sleep(ctx context.Context, message string) (err error) {
	if err := a.machine.Ready(ctx); err != nil { // a frozen link would hold back the answer
		return err
	}
	var with extras
	if a.head.Shape.GPU { // its commits need the link to sync, and no command goes on from them
		with.amend = func(u *catalog.Update) error { return a.interruptAtSleep(ctx, u) }
	} else {
		thaw := a.machine.Link().Freeze()
		defer thaw()
	}
	for more := true; more && a.machine != nil; {
		if more, err = a.settle(ctx); err != nil {
			return err
		}
	}
	if a.machine == nil {
		a.note(ctx, a.in(api.StateHibernated, ""))
	} else if err := a.commitWith(ctx, catalog.Commit{Kind: api.KindHibernate, CommitDetail: catalog.CommitDetail{Message: message}}, nil, with); err != nil {
		return err
	}
	a.dropMachine()
	a.restLog(ctx)
	return nil
}

// restLog closes the log's file, and returns its last frame.
func (a *actor) restLog(ctx context.Context) uint64 {
	log, err := a.ownLog(ctx)
	if err != nil {
		return 0 // whoever reads it will be told
	}
	_ = log.Rest() // frames that it cannot write stay in memory
	return log.Head()
}

// interrupt ends the VM, and returns the execs that were running, as interrupted.
func (a *actor) interrupt(ctx context.Context, why *api.Error) []catalog.Exec {
	a.dropMachine()
	last := a.restLog(ctx)
	execs, err := a.execs(ctx, true)
	if err != nil {
		a.logger.Error("cannot read running execs", "branch", a.id, "error", err)
	}
	for i := range execs {
		execs[i].State, execs[i].Error, execs[i].LastSeq = api.ExecInterrupted, why, last
	}
	return execs
}

func (a *actor) bury(ctx context.Context, why *api.Error) {
	a.logger.Warn("machine ended", "branch", a.id, "reason", why.Message)
	a.note(ctx, a.in(api.StateHibernated, why.Message), a.interrupt(ctx, why)...)
}

func (a *actor) destroy(ctx context.Context) error {
	m, row := a.machine, a.in(api.StateReleased, "")
	row.Ports, row.ReleasedAt = nil, time.Now().UTC()
	err := a.save(ctx, catalog.Update{Branch: row, Execs: a.interrupt(ctx, released(a.id))})
	if err != nil && m != nil {
		a.adopt(m) // so that it is buried
	}
	a.keepPorts(a.row)
	a.scheduleExpiry(a.row)
	return err
}
