package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/record"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

const recoveredHint = "The branch is back where it was last saved. Look at it before you run the command again."

var (
	errNotSaved = api.Errorf(api.CodeInterrupted, "the machine ended before it was saved with this command").
			WithHint(recoveredHint)
	errInputLost = api.Errorf(api.CodeInterrupted, "the machine ended, and some input or a signal for the command was lost with it").
			WithHint(recoveredHint)
)

// interrupted returns an exec's row as that of a command that will not go on.
func interrupted(e catalog.Exec, why *api.Error, lastSeq uint64) catalog.Exec {
	e.State = api.ExecInterrupted
	e.Error = why
	e.LastSeq = lastSeq
	return e
}

// whyItCannotGoOn returns nil if a running command can go on in a saved machine. It returns
// ifMissing if the machine does not hold the command.
func whyItCannotGoOn(e catalog.Exec, saved guestlink.State, ifMissing *api.Error) *api.Error {
	switch c := saved.Find(e.ID); {
	case c == nil:
		return ifMissing
	case c.InputPosition() < e.InputPosition:
		return errInputLost
	}
	return nil
}

// loss is what is known of a VM's end.
type loss struct {
	why    *api.Error
	giveUp bool            // No command is to go on.
	atEnd  guestlink.State // The commands that the VM ran, as they were at its end.
}

// verdict returns why a running command is interrupted, or nil if it goes on in the saved machine.
func (l loss) verdict(e catalog.Exec, saved guestlink.State) *api.Error {
	last := l.atEnd.Find(e.ID)
	if l.giveUp || last != nil && last.TimedOut {
		return l.why
	}
	if last != nil {
		e.InputPosition = last.InputPosition()
	}
	return whyItCannotGoOn(e, saved, l.why)
}

// recovery takes a branch whose VM has ended back to where it was last saved. It runs in the action
// branch.Recover, and again in a later action if its write was postponed.
type recovery struct {
	actor  *actor
	record *record.Record
	loss   loss // If the branch still has the VM that ended, run completes this from that VM.
}

func newRecovery(a *actor, l loss) *recovery { return &recovery{actor: a, record: a.record, loss: l} }

// finishRecovery writes what an earlier recovery could not, for a branch without a VM.
func (a *actor) finishRecovery(ctx context.Context) error {
	if a.record.Row().Recovery == nil {
		return nil
	}
	return newRecovery(a, loss{why: errNotSaved}).goBackToSaved(ctx, a.view().stateToStore)
}

// run is the action branch.Recover.
func (rc *recovery) run(ctx context.Context, do branch.Do) error {
	a := rc.actor
	ctx = context.WithoutCancel(ctx)
	ending := do.Death.Ending
	if ending.KeepsDisk() {
		// If the disk does not boot, the branch goes back to its head, which should be recent.
		_ = rc.record.CommitRecoveryPoint(ctx)
	} else if ending == branch.Crashed {
		rc.undoIfHung(ctx)
	}

	l := &rc.loss
	row := rc.record.Row()
	if m := a.machine; m != nil {
		l.why = fault.Explain(a.explainRefusal(a.nameHeadIfDamaged(do.Death.Cause)))
		if ending.KeepsDisk() {
			if err := rc.keepDisk(&row, ending); err != nil {
				l.why = fault.Explain(fmt.Errorf("%w, and its disk could not be kept: %w", l.why, err))
			}
		}
		m.Kill()
		if row.TrialOf != "" {
			l.why = l.why.WithHint("This was on a throwaway fork, so the branch is as it was.")
		}
		for _, c := range m.Link().Running() {
			l.atEnd.Commands = append(l.atEnd.Commands, &c)
		}
	}
	a.logger.Warn("machine ended", "reason", l.why.Message)
	row.Reason = l.why.Message
	row.PutToSleep = row.State == api.StateSuspended
	rc.record.Postpone(row)
	err := rc.goBackToSaved(ctx, do.Then)
	a.dropMachine()
	if err != nil {
		a.flushLater()
	}
	return err
}

// goBackToSaved makes the recovery point the head, if there is one, and interrupts the commands that
// cannot go on from the head. If it cannot judge them, they stay running until the next wake does.
func (rc *recovery) goBackToSaved(ctx context.Context, state api.State) error {
	lastSeq := rc.record.CloseLog(ctx)
	running, err := rc.record.Execs(ctx, api.ExecRunning)
	if err != nil {
		return err
	}
	next := rc.record.NewRecoveredCommit()
	var saved guestlink.State
	if len(running) > 0 || rc.actor.machine != nil {
		if saved, err = rc.savedLink(ctx, next); err != nil {
			return err
		}
	}

	u := rc.record.NewUpdate()
	var notInSaved []catalog.Exec
	for _, e := range running {
		why := rc.loss.verdict(e, saved)
		if why == nil {
			rc.actor.report.CommandsGoOn = true
			continue
		}
		e = interrupted(e, why, lastSeq)
		u.Execs = append(u.Execs, e)
		if saved.Find(e.ID) == nil {
			notInSaved = append(notInSaved, e)
		} else {
			next.Interrupted = append(slices.Clip(next.Interrupted), e.ID)
		}
	}
	for _, c := range saved.Commands {
		// A command whose end was reported without a commit must not run on either.
		if !slices.ContainsFunc(running, func(e catalog.Exec) bool { return e.ID == c.ID }) {
			next.Interrupted = append(slices.Clip(next.Interrupted), c.ID)
		}
	}
	differsFromHead := u.Branch.Recovery != nil || len(next.Interrupted) > len(rc.record.Head().Interrupted)
	if differsFromHead && rc.record.HasReadHead() {
		rc.record.AppendCommit(&u, next)
	}

	if err := rc.record.WriteInState(ctx, state, u); err != nil {
		// A crash now would bring back the last machine that the catalog recorded, so only commands
		// that this machine lacks may be reported as interrupted. After a poweroff, the record holds
		// the pages from keepDisk, and saved describes that disk. The disk is not recorded yet, and so
		// says nothing about those commands.
		if rc.record.HoldsPages() {
			notInSaved = nil
		}
		rc.record.Postpone(rc.record.Row(), notInSaved...)
		return err
	}
	return nil
}

// savedLink returns the link of the commit that the branch goes back to. A commit that is damaged
// holds no command, since no VM can start from it.
func (rc *recovery) savedLink(ctx context.Context, c catalog.Commit) (link guestlink.State, err error) {
	if _, err = rc.record.OpenLog(ctx); err == nil {
		link, err = rc.actor.repo.LinkAt(c)
	}
	if errors.Is(err, seal.ErrDamaged) {
		return guestlink.State{}, nil
	}
	return link, err
}

// undoIfHung is called when the guest has crashed or hung. It goes back to the head's parent if the
// guest answered neither before the head was committed, nor at this wake.
func (rc *recovery) undoIfHung(ctx context.Context) {
	if !rc.record.Head().Unanswered || rc.actor.machine.Link().Identified() {
		return
	}
	if err := rc.actor.undoHead(ctx, rc.record.Row().Reason); err != nil {
		rc.actor.logger.Error("cannot undo the commit of a guest that hangs", "error", err)
	}
}
