package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// This file takes a branch whose VM has ended back to where it was last saved.

const recoveredHint = "The branch is back where it was last saved. Look at it before you run the command again."

var (
	errNotSaved  = api.Errorf(api.CodeInterrupted, "the machine ended before it was saved with this command").WithHint(recoveredHint)
	errInputLost = api.Errorf(api.CodeInterrupted, "the machine ended, and some input or a signal for the command was lost with it").WithHint(recoveredHint)
)

func interrupted(e catalog.Exec, why *api.Error, lastSeq uint64) catalog.Exec {
	e.State, e.Error, e.LastSeq = api.ExecInterrupted, why, lastSeq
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
	why      *api.Error
	giveUp   bool            // no command is to go on
	commands guestlink.State // those that it ran, as they were at its end
}

// verdict returns why a running command is interrupted, or nil if it goes on in the saved machine.
func (l loss) verdict(e catalog.Exec, saved guestlink.State) *api.Error {
	last := l.commands.Find(e.ID)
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
	l := loss{why: t.cause, giveUp: do.GiveUp}
	if do.Death.Ending.KeepsDisk() {
		// If the disk does not boot, the branch goes back to its head, which should be recent.
		_ = a.commitRecoveryPoint(ctx)
	} else if do.Death.Ending == branch.Crashed {
		a.undoIfHung(ctx)
	}
	row := a.row
	if m := a.machine; m != nil {
		l.why = Explain(a.explainRefusal(a.blame(do.Death.Cause)))
		if do.Death.Ending.KeepsDisk() {
			if err := a.keepDisk(&row, do.Death.Ending); err != nil {
				l.why = Explain(fmt.Errorf("%w, and its disk could not be kept: %w", l.why, err))
			}
		}
		m.Kill()
		if row.TrialOf != "" {
			l.why = l.why.WithHint("This was on a throwaway fork, so the branch is as it was.")
		}
		for _, c := range m.Link().Running() {
			l.commands.Commands = append(l.commands.Commands, &c)
		}
	}
	a.logger.Warn("machine ended", "branch", a.id, "reason", l.why.Message)
	row.Reason, row.PutToSleep = l.why.Message, row.State == api.StateSuspended
	a.postpone(row)
	err := a.goBack(ctx, do.Then, l)
	a.dropMachine()
	if err != nil {
		a.flushLater()
	}
	return err
}

// finishRecovery does what a recovery could not write, for a branch without a VM.
func (a *actor) finishRecovery(ctx context.Context) error {
	if a.row.Recovery == nil {
		return nil
	}
	return a.goBack(ctx, a.now().stored, loss{why: errNotSaved})
}

// goBack makes the recovery point the head, if there is one, and interrupts the commands that
// cannot go on from the head. Those that it cannot judge stay running until the next wake does.
func (a *actor) goBack(ctx context.Context, state api.State, l loss) error {
	lastSeq := a.restLog(ctx)
	running, err := a.execs(ctx, true)
	if err != nil {
		return err
	}
	next := a.recoveredCommit()
	saved, err := a.savedLink(ctx, next, len(running) > 0 || a.machine != nil)
	if err != nil {
		return err
	}
	u := catalog.Update{Branch: a.row}
	u.Branch.State = state
	var absent []catalog.Exec
	for _, e := range running {
		why := l.verdict(e, saved)
		if why == nil {
			a.report.CommandsGoOn = true
			continue
		}
		e = interrupted(e, why, lastSeq)
		u.Execs = append(u.Execs, e)
		if saved.Find(e.ID) == nil {
			absent = append(absent, e)
		} else {
			next.Interrupted = append(slices.Clip(next.Interrupted), e.ID)
		}
	}
	for _, c := range saved.Commands {
		if !slices.ContainsFunc(running, func(e catalog.Exec) bool { return e.ID == c.ID }) { // its end was reported without a commit
			next.Interrupted = append(slices.Clip(next.Interrupted), c.ID)
		}
	}
	headIsKnown := a.head.ID == a.row.Head
	if headIsKnown && (a.row.Recovery != nil || len(next.Interrupted) > len(a.head.Interrupted)) {
		a.appendCommit(&u, next)
	}
	if err := a.write(ctx, u); err != nil {
		// A crash now would bring back the last machine that the catalog recorded, so only commands
		// that this machine lacks may be reported as interrupted. After a poweroff, saved describes
		// the kept disk, which is not recorded yet and so says nothing about those commands.
		if a.keptDisk != nil {
			absent = nil
		}
		a.postpone(a.row, absent...)
		return err
	}
	return nil
}

// savedLink returns the link of the commit that a branch goes back to, if it is needed. A
// commit that is damaged holds no command, since no VM can start from it.
func (a *actor) savedLink(ctx context.Context, c catalog.Commit, needed bool) (link guestlink.State, err error) {
	if _, err = a.ownLog(ctx); err == nil && needed {
		link, err = a.linkAt(c)
	}
	if errors.Is(err, seal.ErrDamaged) || !needed {
		return guestlink.State{}, nil
	}
	return link, err
}

// recoveredCommit returns a commit of the machine as it was last saved, to follow the head.
func (a *actor) recoveredCommit() catalog.Commit {
	c := catalog.Commit{Kind: api.KindCheckpoint, OutputSeq: a.head.OutputSeq}
	c.Machine, c.Interrupted, c.AfterSeq, c.Message = a.head.Machine, a.head.Interrupted, a.head.OutputSeq, "recovered"
	if point := a.row.Recovery; point != nil {
		c.Machine, c.Interrupted, c.OutputSeq, c.StoredBytes = point.Machine, nil, point.OutputSeq, point.StoredBytes
		if point.Unbooted {
			c.Kind, c.Message = api.KindBoot, point.Message
		}
	}
	return c
}
