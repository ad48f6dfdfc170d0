package runner

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/record"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// committer stores a branch's VM, as a commit or as a copy. Only actions use it.
type committer struct {
	actor  *actor
	record *record.Record
	saved  *savedWork
	// inputSince is the start of the earliest checkpoint or sleep since the last step that captured a
	// user's input, or zero if there is none. The next manual commit takes it as its own start, so
	// that REF~1 goes back to before all of that input.
	inputSince time.Time
}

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
func (cm *committer) commit(ctx context.Context, c catalog.Commit, opts commitOptions) error {
	a := cm.actor
	if err := a.machine.Ready(ctx); err != nil {
		return err
	}
	capture := machine.CommitOptions{Last: c.Kind == api.KindHibernate, Screenshot: opts.screenshot}
	c.AfterSeq = cm.record.Head().OutputSeq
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
		return cm.writeCommit(ctx, c, made, opts)
	})
	if err != nil {
		return err
	}
	a.report.Saved = true
	if c.Kind.IsStep() {
		cm.inputSince = time.Time{}
	} else if cm.inputSince.IsZero() && activity.Inputs != cm.saved.now().committed.Inputs {
		cm.inputSince = began
	}
	cm.saved.markCommitted(activity, began)
	return nil
}

// writeCommit writes, in one transaction, the commit of a machine that is stored, the new head, the
// end of the commit's exec, and the call's receipt.
func (cm *committer) writeCommit(ctx context.Context, c catalog.Commit, made machine.Commit, opts commitOptions) error {
	c.Machine = made.Machine
	c.Screen = made.Screen
	c.OutputSeq = made.OutputSeq
	c.StoredBytes = made.StoredBytes
	c.Pause = made.Pause
	u := catalog.Update{Branch: cm.record.Row(), Receipt: idempotency.Receipt(ctx)}
	u.Branch.State = cm.actor.view().stateToStore
	cm.record.AppendCommit(&u, c)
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
	return cm.record.WriteInState(ctx, u.Branch.State, u)
}

// commitManually makes a commit that a user has asked for.
func (cm *committer) commitManually(ctx context.Context, detail catalog.CommitDetail) error {
	if err := cm.actor.confirmAlive(ctx); err != nil {
		return err
	}
	detail.StartedAt = cm.inputSince.UTC()
	return cm.commit(ctx, catalog.Commit{Kind: api.KindManual, CommitDetail: detail}, commitOptions{})
}

// hasUncommittedInput reports whether the VM has had input since the head.
func (cm *committer) hasUncommittedInput() bool {
	return cm.actor.machine.Link().Activity("").Inputs != cm.saved.now().committed.Inputs
}

// hasInputSinceLastStep also counts input that only a checkpoint or a sleep holds.
func (cm *committer) hasInputSinceLastStep() bool {
	return !cm.inputSince.IsZero() || cm.hasUncommittedInput()
}

// checkpoint commits the VM, unless nothing can have run in it since the head.
func (cm *committer) checkpoint(ctx context.Context) error {
	if cm.actor.headIsCurrent() {
		return nil
	}
	if err := cm.actor.confirmAlive(ctx); err != nil {
		return err
	}
	return cm.commit(ctx, catalog.Commit{Kind: api.KindCheckpoint}, commitOptions{})
}

// checkpointBeforeStep commits the work that the next step could destroy, and that would not come
// again in a machine which is restored to before that step. That is what followed from input, and
// what has taken long enough to get a recovery point.
func (cm *committer) checkpointBeforeStep(ctx context.Context) error {
	if cm.record.Row().Recovery == nil && !cm.hasUncommittedInput() {
		return nil
	}
	return cm.checkpoint(ctx)
}

// copyMachine stores the VM without a commit, and adds the copy's volumes to held.
func (cm *committer) copyMachine(ctx context.Context, held *repo.Holds) (made machine.Commit, err error) {
	a := cm.actor
	if err := a.machine.Ready(ctx); err != nil {
		return made, err
	}
	spilled := a.machine.Spilled()
	err = a.machine.Copy(func(c machine.Commit) {
		made = c
		held.Add(a.repo.Store, c.Machine.Volumes()...)
		// The VM's own count starts anew with each copy.
		cm.saved.addSpilled(spilled)
	})
	return made, err
}
