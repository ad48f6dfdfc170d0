package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// This file takes a branch whose VM has ended back to where it was last saved. Only actions call it.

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

// recoverFrom is the action branch.Recover.
func (a *actor) recoverFrom(ctx context.Context, do branch.Do, t *task) error {
	ctx = context.WithoutCancel(ctx)
	ending := do.Death.Ending
	if ending.KeepsDisk() {
		// If the disk does not boot, the branch goes back to its head, which should be recent.
		_ = a.commitRecoveryPoint(ctx)
	} else if ending == branch.Crashed {
		a.undoIfHung(ctx)
	}

	l := loss{why: t.cause, giveUp: do.GiveUp}
	row := a.row
	if m := a.machine; m != nil {
		l.why = fault.Explain(a.explainRefusal(a.nameHeadIfDamaged(do.Death.Cause)))
		if ending.KeepsDisk() {
			if err := a.keepDisk(&row, ending); err != nil {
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
	a.postpone(row)
	err := a.goBackToSaved(ctx, do.Then, l)
	a.dropMachine()
	if err != nil {
		a.flushLater()
	}
	return err
}

// finishRecovery writes what an earlier recovery could not, for a branch without a VM.
func (a *actor) finishRecovery(ctx context.Context) error {
	if a.row.Recovery == nil {
		return nil
	}
	return a.goBackToSaved(ctx, a.view().stateToStore, loss{why: errNotSaved})
}

// goBackToSaved makes the recovery point the head, if there is one, and interrupts the commands that
// cannot go on from the head. If it cannot judge them, they stay running until the next wake does.
func (a *actor) goBackToSaved(ctx context.Context, state api.State, l loss) error {
	lastSeq := a.closeLog(ctx)
	running, err := a.runningExecs(ctx)
	if err != nil {
		return err
	}
	next := a.lastSavedCommit()
	var saved guestlink.State
	if len(running) > 0 || a.machine != nil {
		if saved, err = a.savedLink(ctx, next); err != nil {
			return err
		}
	}

	u := catalog.Update{Branch: a.row}
	var notInSaved []catalog.Exec
	for _, e := range running {
		why := l.verdict(e, saved)
		if why == nil {
			a.report.CommandsGoOn = true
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
	if a.hasReadHead() && (a.row.Recovery != nil || len(next.Interrupted) > len(a.head.Interrupted)) {
		a.appendCommit(&u, next)
	}

	if err := a.writeInState(ctx, state, u); err != nil {
		// A crash now would bring back the last machine that the catalog recorded, so only commands
		// that this machine lacks may be reported as interrupted. After a poweroff, saved describes
		// the kept disk, which is not recorded yet and so says nothing about those commands.
		if a.keptDisk != nil {
			notInSaved = nil
		}
		a.postpone(a.row, notInSaved...)
		return err
	}
	return nil
}

// savedLink returns the link of the commit that the branch goes back to. A commit that is damaged
// holds no command, since no VM can start from it.
func (a *actor) savedLink(ctx context.Context, c catalog.Commit) (link guestlink.State, err error) {
	if _, err = a.openLog(ctx); err == nil {
		link, err = a.repo.LinkAt(c)
	}
	if errors.Is(err, seal.ErrDamaged) {
		return guestlink.State{}, nil
	}
	return link, err
}

// lastSavedCommit returns a commit to follow the head, with the machine as it was last saved. That is
// the recovery point if there is one, and otherwise the head's own machine.
func (a *actor) lastSavedCommit() catalog.Commit {
	c := catalog.Commit{Kind: api.KindCheckpoint}
	c.Message = "recovered"
	c.AfterSeq = a.head.OutputSeq
	point := a.row.Recovery
	if point == nil {
		c.Machine = a.head.Machine
		c.Interrupted = a.head.Interrupted
		c.OutputSeq = a.head.OutputSeq
		return c
	}
	c.Machine = point.Machine
	c.OutputSeq = point.OutputSeq
	c.StoredBytes = point.StoredBytes
	if point.Unbooted {
		c.Kind = api.KindBoot
		c.Message = point.Message
	}
	return c
}
