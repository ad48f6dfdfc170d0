package runner

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file commits a branch's VM. Only actions call it.

// commitOptions has what only some commits need.
type commitOptions struct {
	// endOf is the exec whose end the commit records, or nil.
	endOf      *catalog.Exec
	screenshot []byte
	// amend makes a last change to what is written, unless it is nil.
	amend func(*catalog.Update)
}

// commit makes the VM's present state the new head. The caller has set in c what the commit is for.
//
// The commit becomes durable in three steps. The VM syncs its pages before it calls back. The
// callback syncs the output, and then writes the row. A crash before that write leaves only pages and
// frames that nothing names.
func (a *actor) commit(ctx context.Context, c catalog.Commit, opts commitOptions) error {
	if err := a.machine.Ready(ctx); err != nil {
		return err
	}
	capture := machine.CommitOptions{Last: c.Kind == api.KindHibernate, Screenshot: opts.screenshot}
	c.AfterSeq = a.head.OutputSeq
	if e := opts.endOf; e != nil {
		capture.Ends = e.ID
		c.ExecID = e.ID
		c.Invocation = e.Invocation
		c.Outcome = e.Outcome
		c.AfterSeq = e.AfterSeq
		c.StartedAt = e.StartedAt
	}
	began := time.Now()
	activity := a.machine.Link().Activity(capture.Ends)
	err := a.machine.Commit(capture, func(made machine.Commit) error {
		if err := a.log.Sync(); err != nil {
			return err
		}
		return a.writeCommit(ctx, c, made, opts)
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
	a.mu.Lock()
	defer a.mu.Unlock()
	a.markCommitted(activity, began)
	return nil
}

// writeCommit writes, in one transaction, the commit of a machine that is stored, the new head, the
// end of the commit's exec, and the call's receipt.
func (a *actor) writeCommit(ctx context.Context, c catalog.Commit, made machine.Commit, opts commitOptions) error {
	c.Machine = made.Machine
	c.Screen = made.Screen
	c.OutputSeq = made.OutputSeq
	c.StoredBytes = made.StoredBytes
	c.Pause = made.Pause
	u := catalog.Update{Branch: a.row, Receipt: idempotency.Receipt(ctx)}
	u.Branch.State = a.view().stateToStore
	a.appendCommit(&u, c)
	if u.Receipt != nil {
		u.Receipt.Commit = u.Commit.ID
		u.Receipt.Failure = nil
	}
	if opts.endOf != nil {
		e := *opts.endOf
		e.State = api.ExecDone
		e.CommitID = u.Commit.ID
		u.Execs = []catalog.Exec{e}
	}
	if opts.amend != nil {
		opts.amend(&u)
	}
	return a.writeInState(ctx, u.Branch.State, u)
}

// commitManually makes a commit that a user has asked for.
func (a *actor) commitManually(ctx context.Context, detail catalog.CommitDetail) error {
	if err := a.confirmAlive(ctx); err != nil {
		return err
	}
	detail.StartedAt = a.inputSince.UTC()
	return a.commit(ctx, catalog.Commit{Kind: api.KindManual, CommitDetail: detail}, commitOptions{})
}

// hasUncommittedInput reports whether the VM has had input since the head.
func (a *actor) hasUncommittedInput() bool {
	return a.machine.Link().Activity("").Inputs != a.committed.Inputs
}

// hasInputSinceLastStep also counts input that only a checkpoint or a sleep holds.
func (a *actor) hasInputSinceLastStep() bool {
	return !a.inputSince.IsZero() || a.hasUncommittedInput()
}

// markCommitted notes that the head has the VM as it was at a time. The caller holds mu.
func (a *actor) markCommitted(activity guestlink.Activity, at time.Time) {
	a.committed = activity
	a.saved = activity
	a.savedAt = at
	a.spilled = 0
}

// checkpoint commits the VM, unless nothing can have run in it since the head.
func (a *actor) checkpoint(ctx context.Context) error {
	if a.headIsCurrent() {
		return nil
	}
	if err := a.confirmAlive(ctx); err != nil {
		return err
	}
	return a.commit(ctx, catalog.Commit{Kind: api.KindCheckpoint}, commitOptions{})
}

// checkpointBeforeStep commits the work that the next step could destroy, and that would not come
// again in a machine which is restored to before that step. That is what followed from input, and
// what has taken long enough to get a recovery point.
func (a *actor) checkpointBeforeStep(ctx context.Context) error {
	if a.row.Recovery == nil && !a.hasUncommittedInput() {
		return nil
	}
	return a.checkpoint(ctx)
}

// bringHeadUpToDate is the action branch.BringHeadUpToDate.
func (a *actor) bringHeadUpToDate(ctx context.Context) error {
	if a.machine == nil {
		return a.finishRecovery(ctx)
	}
	if err := a.settleAll(ctx); err != nil || a.report.HeadReplaced {
		return err
	}
	return a.checkpoint(ctx)
}
