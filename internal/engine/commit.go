package engine

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// commit makes the VM's present state the new head. The caller has set in c what the commit is
// for. If ended is not nil, the commit is the end of that exec.
func (a *actor) commit(ctx context.Context, c catalog.Commit, ended *catalog.Exec) error {
	return a.commitWith(ctx, c, ended, extras{})
}

// extras are what few commits have.
type extras struct {
	screenshot []byte
	amend      func(*catalog.Update) error // if not nil, makes a last change to what is written
}

func (a *actor) commitWith(ctx context.Context, c catalog.Commit, ended *catalog.Exec, with extras) error {
	if err := a.machine.Ready(ctx); err != nil {
		return err
	}
	opts := machine.CommitOptions{Last: c.Kind == api.KindHibernate, Screenshot: with.screenshot}
	c.AfterSeq = a.head.OutputSeq
	if ended != nil {
		opts.Ends, c.ExecID, c.Invocation, c.Outcome, c.AfterSeq = ended.ID, ended.ID, ended.Invocation, ended.Outcome, ended.AfterSeq
		c.StartedAt = ended.StartedAt
	}
	began, activity := time.Now(), a.machine.Link().Activity(opts.Ends)
	err := a.machine.Commit(opts, func(made machine.Commit) error {
		if err := a.log.Sync(); err != nil {
			return err
		}
		c.Machine, c.Screen, c.OutputSeq, c.StoredBytes, c.Pause = made.Machine, made.Screen, made.OutputSeq, made.StoredBytes, made.Pause
		u := catalog.Update{Branch: a.row}
		u.Branch.State = a.now().stored
		a.appendCommit(&u, c)
		u.Receipt = receiptFor(ctx, func(r *catalog.Receipt) { r.Commit, r.Failure = u.Commit.ID, nil })
		if ended != nil {
			e := *ended
			e.State, e.CommitID = api.ExecDone, u.Commit.ID
			u.Execs = []catalog.Exec{e}
		}
		if with.amend != nil {
			if err := with.amend(&u); err != nil {
				return err
			}
		}
		return a.write(ctx, u)
	})
	if err != nil {
		return err
	}
	a.report.Saved = true
	if c.Kind.IsStep() {
		a.inputSince = time.Time{}
	} else if a.inputSince.IsZero() && activity.Inputs != a.committed.Inputs {
		a.inputSince = began
	}
	a.lock.Lock()
	defer a.lock.Unlock()
	a.markCommitted(activity, began)
	return nil
}

// hasInputInNoStep reports whether the branch has had input since its last step.
func (a *actor) hasInputInNoStep() bool {
	return !a.inputSince.IsZero() || a.machine.Link().Activity("").Inputs != a.committed.Inputs
}

// markCommitted notes, under the lock, that the head has the VM as it was at a time.
func (a *actor) markCommitted(activity guestlink.Activity, at time.Time) {
	a.committed, a.saved, a.savedAt, a.spilled = activity, activity, at, 0
}

// headIsCurrent reports whether the head holds all that the branch has done.
func (s status) headIsCurrent() bool {
	if s.row.Recovery != nil {
		return false
	}
	return s.machine == nil || s.machine.Err() == nil && s.machine.Link().Activity("").Same(s.committed)
}

// checkpoint commits the VM, unless nothing can have run in it since the head.
func (a *actor) checkpoint(ctx context.Context) error {
	if a.headIsCurrent() {
		return nil
	}
	if err := a.confirmAlive(ctx); err != nil {
		return err
	}
	return a.commit(ctx, catalog.Commit{Kind: api.KindCheckpoint}, nil)
}

// checkpointBeforeStep commits the work that the next step could destroy, and that would not come
// again in a machine which is restored to before that step: what followed from input, and what
// has taken long enough to get a recovery point.
func (a *actor) checkpointBeforeStep(ctx context.Context) error {
	if a.row.Recovery == nil && a.machine.Link().Activity("").Inputs == a.committed.Inputs {
		return nil
	}
	return a.checkpoint(ctx)
}

// bringHeadUpToDate is the action branch.Checkpoint.
func (a *actor) bringHeadUpToDate(ctx context.Context) error {
	if a.machine == nil {
		return a.finishRecovery(ctx)
	}
	if err := a.settleAll(ctx); err != nil || a.report.HeadReplaced {
		return err
	}
	return a.checkpoint(ctx)
}
