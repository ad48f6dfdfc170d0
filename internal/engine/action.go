package engine

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// perform does one action. The state machine has decided that it is due, and decides what
// follows from its result and from a.report.
func (a *actor) perform(ctx context.Context, do branch.Do, r *request) error {
	if err := a.checkHere(); err != nil {
		return err
	}
	switch do.Action {
	case branch.Load, branch.Replace:
		a.dropMachine()
		return a.load(ctx, do)
	case branch.Greet:
		return a.machine.Ready(ctx)
	case branch.Pause:
		return a.pause(ctx)
	case branch.Unpause:
		a.postpone(a.row) // so that a reader of its events has the change written first
		return a.machine.Resume()
	case branch.Serve:
		if err := a.machine.Ready(ctx); err != nil {
			return err
		}
		return r.serve(ctx)
	case branch.Amend:
		return r.serve(ctx)
	case branch.Snapshot:
		err := a.snapshot(withReceipt(ctx, r.ctx), catalog.CommitDetail{Message: r.task.message, Metadata: r.task.metadata})
		r.task.commit = a.head
		return err
	case branch.Checkpoint:
		if do.For.Verb == branch.Release && a.machine != nil && !a.headIsCurrent() {
			if err := a.pause(ctx); err != nil { // or it would do more than its last commit holds
				return err
			}
		}
		return a.bringHeadUpToDate(ctx)
	case branch.CommitEnd:
		return a.commitEnds(ctx)
	case branch.Sleep:
		return a.sleep(ctx, do, r.task)
	case branch.Recover:
		return a.recoverFrom(ctx, do, r.task)
	case branch.UndoBoot:
		return a.undoBoot(ctx)
	case branch.Record:
		a.record(ctx)
	case branch.Destroy:
		return a.destroy(ctx, do)
	}
	return nil
}

// serve does the request's task, unless its caller has left.
func (r *request) serve(ctx context.Context) error {
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	return r.task.serve(ctx)
}

// snapshot makes a commit that somebody has asked for.
func (a *actor) snapshot(ctx context.Context, detail catalog.CommitDetail) error {
	if err := a.confirmAlive(ctx); err != nil {
		return err
	}
	detail.StartedAt = a.inputSince.UTC()
	return a.commit(ctx, catalog.Commit{Kind: api.KindManual, CommitDetail: detail}, nil)
}

func (a *actor) pause(ctx context.Context) error {
	if err := a.confirmAlive(ctx); err != nil {
		return err
	}
	return a.machine.Suspend()
}

// sleep commits the commands that have ended too, so that none waits for a wake.
func (a *actor) sleep(ctx context.Context, do branch.Do, t *task) (err error) {
	if t.onlyIdle && (a.row.Idle == 0 || a.untilIdle(a.machine, a.row.Idle) > 0) {
		return errInUse
	}
	answered := true
	if do.For.Verb == branch.Drain {
		answered, err = a.confirmBeforeDrain(ctx)
	} else {
		err = a.confirmAlive(ctx)
	}
	if err != nil {
		return err
	}
	if !a.head.Shape.GPU { // whose commits need the link, to sync the disk
		thaw := a.machine.Link().Freeze()
		defer thaw()
	}
	if err := a.settleAll(ctx); err != nil {
		return err
	}
	putToSleep := do.For.Verb == branch.Hibernate || a.phase() == api.StateSuspended
	if a.report.HeadReplaced { // so the VM has nothing more to save
		row := a.row
		row.PutToSleep = putToSleep
		a.note(ctx, do.Then, row)
	} else {
		last := catalog.Commit{Kind: api.KindHibernate, CommitDetail: catalog.CommitDetail{Message: t.message, Unanswered: !answered}}
		err := a.commitWith(ctx, last, nil, extras{amend: func(u *catalog.Update) error {
			u.Branch.State, u.Branch.PutToSleep = do.Then, putToSleep
			a.interruptAtSleep(u)
			return nil
		}})
		if err != nil {
			return err
		}
	}
	a.dropMachine()
	a.restLog(ctx)
	return nil
}

// destroy ends the VM first, so if the release cannot be written, the branch recovers as from a kill.
func (a *actor) destroy(ctx context.Context, do branch.Do) error {
	if a.machine != nil {
		a.machine.Kill()
	}
	u := catalog.Update{Branch: a.row}
	u.Branch.State, u.Branch.Reason, u.Branch.Ports, u.Branch.ReleasedAt = do.Then, "", nil, time.Now().UTC()
	last := a.restLog(ctx)
	running, err := a.execs(ctx, true)
	if err != nil {
		a.logger.Error("cannot read running execs", "branch", a.id, "error", err)
	}
	final := a.recoveredCommit()
	final.Message = "released"
	for _, e := range running {
		u.Execs = append(u.Execs, interrupted(e, released(a.id), last))
		final.Interrupted = append(slices.Clip(final.Interrupted), e.ID)
	}
	// The head can still be forked, unless this is a throwaway fork.
	if (a.row.Recovery != nil || len(running) > 0) && a.row.TrialOf == "" && a.head.ID == a.row.Head {
		a.appendCommit(&u, final)
	}
	if err := a.write(ctx, u); err != nil {
		return err
	}
	a.dropMachine()
	a.keepPorts(a.row)
	a.scheduleExpiry(a.row)
	return nil
}
