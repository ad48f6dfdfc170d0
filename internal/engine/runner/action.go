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
		return newLoader(a, do).run(ctx)
	case branch.AwaitGuest:
		return a.machine.Ready(ctx)
	case branch.Pause:
		return a.pause(ctx)
	case branch.Unpause:
		// Postponing the row makes a reader of the branch's events have it written first.
		a.record.Postpone(a.record.Row())
		return a.machine.Resume()
	case branch.Serve:
		if err := a.machine.Ready(ctx); err != nil {
			return err
		}
		if err := a.awaitListeners(ctx); err != nil {
			return err
		}
		return r.serve(ctx)
	case branch.ServeAsIs:
		return r.serve(ctx)
	case branch.CommitManually:
		detail := catalog.CommitDetail{Message: r.task.message, Metadata: r.task.metadata}
		err := a.committer.commitManually(idempotency.WithCall(ctx, r.ctx), detail)
		r.task.commit = a.record.Head()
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
		return newRecovery(a, loss{why: r.task.cause, giveUp: do.GiveUp}).run(ctx, do)
	case branch.UndoBoot:
		return a.undoBoot(ctx)
	case branch.WriteIfStale:
		a.record.WriteIfStale(ctx)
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
	idleLimit := a.record.Row().Idle
	if t.onlyIdle && (idleLimit == 0 || a.presence.untilIdle(a.machine, idleLimit) > 0) {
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
	if !a.record.Head().Shape.GPU {
		thaw := a.machine.Link().Freeze()
		defer thaw()
	}
	if err := a.settleAll(ctx); err != nil {
		return err
	}

	putToSleep := do.For.Verb == branch.Hibernate || a.phase() == api.StateSuspended
	if a.report.HeadReplaced {
		// A command was rolled back just now, so the VM has nothing that is to be kept.
		row := a.record.Row()
		row.PutToSleep = putToSleep
		a.record.WriteOrPostpone(ctx, do.Then, row)
	} else {
		last := catalog.Commit{Kind: api.KindHibernate, CommitDetail: catalog.CommitDetail{Message: t.message, Unanswered: !answered}}
		err := a.committer.commit(ctx, last, commitOptions{amend: func(u *catalog.Update) {
			u.Branch.State = do.Then
			u.Branch.PutToSleep = putToSleep
			a.interruptIfDiskOnly(u)
		}})
		if err != nil {
			return err
		}
	}
	a.dropMachine()
	a.record.CloseLog(ctx)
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
	for _, e := range a.record.Commands() {
		u.Execs = append(u.Execs, interrupted(e, why, u.Commit.OutputSeq))
	}
}

// destroy releases the branch. It ends the VM first, so that if the release cannot be written, the
// branch recovers as it does from a kill.
func (a *actor) destroy(ctx context.Context, do branch.Do) error {
	if a.machine != nil {
		a.machine.Kill()
	}
	u := a.record.NewUpdate()
	u.Branch.Reason = ""
	u.Branch.Ports = nil
	u.Branch.ReleasedAt = time.Now().UTC()
	lastSeq := a.record.CloseLog(ctx)
	running, err := a.record.Execs(ctx, api.ExecRunning)
	if err != nil {
		a.logger.Error("cannot read running execs", "error", err)
	}
	final := a.record.NewRecoveredCommit()
	final.Message = "released"
	for _, e := range running {
		u.Execs = append(u.Execs, interrupted(e, fault.Released(a.id), lastSeq))
		final.Interrupted = append(slices.Clip(final.Interrupted), e.ID)
	}
	// The head of a released branch can still be forked, so it must have the last saved work and
	// must not run the interrupted commands. Nobody forks a throwaway fork's head.
	needsFinalCommit := u.Branch.Recovery != nil || len(running) > 0
	if needsFinalCommit && u.Branch.TrialOf == "" && a.record.HasReadHead() {
		a.record.AppendCommit(&u, final)
	}
	if err := a.record.WriteInState(ctx, do.Then, u); err != nil {
		return err
	}
	a.dropMachine()
	a.runner.notifyChanged(a.record.Row())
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

// bringHeadUpToDate is the action branch.BringHeadUpToDate.
func (a *actor) bringHeadUpToDate(ctx context.Context) error {
	if a.machine == nil {
		return a.finishRecovery(ctx)
	}
	if err := a.settleAll(ctx); err != nil || a.report.HeadReplaced {
		return err
	}
	return a.committer.checkpoint(ctx)
}
