package runner

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// perform does one action. The state machine has decided that the action is due, and decides what
// follows from its result and from a.report.
func (a *actor) perform(ctx context.Context, do branch.Do, r *request) error {
	if err := a.checkStillHere(); err != nil {
		return err
	}
	switch do.Action {
	case branch.Load, branch.Replace:
		a.dropMachine()
		return a.load(ctx, do)
	case branch.AwaitGuest:
		return a.machine.Ready(ctx)
	case branch.Pause:
		return a.pause(ctx)
	case branch.Unpause:
		// Marking the row as unsaved makes a reader of the branch's events have it written first.
		a.postpone(a.row)
		return a.machine.Resume()
	case branch.Serve:
		if err := a.machine.Ready(ctx); err != nil {
			return err
		}
		return r.serve(ctx)
	case branch.ServeAsIs:
		return r.serve(ctx)
	case branch.CommitManually:
		err := a.commitManually(idempotency.WithCall(ctx, r.ctx), catalog.CommitDetail{Message: r.task.message, Metadata: r.task.metadata})
		r.task.commit = a.head
		return err
	case branch.BringHeadUpToDate:
		if do.For.Verb == branch.Release && a.machine != nil && !a.headIsCurrent() {
			// The guest must not do more after the last commit before its release.
			if err := a.pause(ctx); err != nil {
				return err
			}
		}
		return a.bringHeadUpToDate(ctx)
	case branch.CommitEndedCommands:
		return a.commitEndedCommands(ctx)
	case branch.Sleep:
		return a.sleep(ctx, do, r.task)
	case branch.Recover:
		return a.recoverFrom(ctx, do, r.task)
	case branch.UndoBoot:
		return a.undoBoot(ctx)
	case branch.WriteIfStale:
		a.writeIfStale(ctx)
	case branch.Destroy:
		return a.destroy(ctx, do)
	}
	return nil
}

// serve does the request's work, unless its caller has left.
func (r *request) serve(ctx context.Context) error {
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	return r.task.serve(ctx)
}

func (a *actor) pause(ctx context.Context) error {
	if err := a.confirmAlive(ctx); err != nil {
		return err
	}
	return a.machine.Suspend()
}

// sleep commits the VM and ends it. It first commits the commands that have ended, so that none of
// their callers has to wait for a wake.
func (a *actor) sleep(ctx context.Context, do branch.Do, t *task) (err error) {
	if t.onlyIdle && (a.row.Idle == 0 || a.untilIdle(a.machine, a.row.Idle) > 0) {
		return ErrInUse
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
	// The commit of a machine with a GPU needs the link, to sync the disk.
	if !a.head.Shape.GPU {
		thaw := a.machine.Link().Freeze()
		defer thaw()
	}
	if err := a.settleAll(ctx); err != nil {
		return err
	}

	putToSleep := do.For.Verb == branch.Hibernate || a.phase() == api.StateSuspended
	if a.report.HeadReplaced {
		// A command was rolled back just now, so the VM has nothing that is to be kept.
		row := a.row
		row.PutToSleep = putToSleep
		a.writeOrPostpone(ctx, do.Then, row)
	} else {
		last := catalog.Commit{Kind: api.KindHibernate, CommitDetail: catalog.CommitDetail{Message: t.message, Unanswered: !answered}}
		err := a.commit(ctx, last, commitOptions{amend: func(u *catalog.Update) {
			u.Branch.State = do.Then
			u.Branch.PutToSleep = putToSleep
			a.interruptIfDiskOnly(u)
		}})
		if err != nil {
			return err
		}
	}
	a.dropMachine()
	a.closeLog(ctx)
	return nil
}

// interruptIfDiskOnly adds the end of all running commands to a sleep's commit, if that commit has no
// memory in which they could go on. That is so for a machine with a GPU.
func (a *actor) interruptIfDiskOnly(u *catalog.Update) {
	if !u.Commit.DiskOnly() {
		return
	}
	why := api.Errorf(api.CodeInterrupted, "the branch was hibernated, and a machine with a GPU keeps only its disk").
		WithHint("Run the command again, which boots it.")
	for _, e := range a.commands {
		u.Execs = append(u.Execs, interrupted(e, why, u.Commit.OutputSeq))
	}
}

// destroy releases the branch. It ends the VM first, so that if the release cannot be written, the
// branch recovers as it does from a kill.
func (a *actor) destroy(ctx context.Context, do branch.Do) error {
	if a.machine != nil {
		a.machine.Kill()
	}
	u := catalog.Update{Branch: a.row}
	u.Branch.Reason = ""
	u.Branch.Ports = nil
	u.Branch.ReleasedAt = time.Now().UTC()
	lastSeq := a.closeLog(ctx)
	running, err := a.runningExecs(ctx)
	if err != nil {
		a.logger.Error("cannot read running execs", "error", err)
	}
	final := a.lastSavedCommit()
	final.Message = "released"
	for _, e := range running {
		u.Execs = append(u.Execs, interrupted(e, fault.Released(a.id), lastSeq))
		final.Interrupted = append(slices.Clip(final.Interrupted), e.ID)
	}
	// The head of a released branch can still be forked, so it must have the last saved work and
	// must not run the interrupted commands. Nobody forks a throwaway fork's head.
	needsFinalCommit := a.row.Recovery != nil || len(running) > 0
	if needsFinalCommit && a.row.TrialOf == "" && a.hasReadHead() {
		a.appendCommit(&u, final)
	}
	if err := a.writeInState(ctx, do.Then, u); err != nil {
		return err
	}
	a.dropMachine()
	a.runner.notifyChanged(a.row)
	return nil
}

// discard removes a branch of which nothing is to remain.
func (a *actor) discard(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	err := a.ask(ctx, branch.ForceRelease, nil)
	if err == nil {
		err = a.repo.Catalog.Discard(ctx, a.id)
	}
	if err != nil {
		a.logger.Error("cannot remove a branch", "error", err)
	}
}
