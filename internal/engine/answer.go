package engine

import (
	"context"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// A copy of a guest that hangs would hang again at every wake, so it must not take the place of a
// saved machine that works. The end of a command or a job shows that the guest is alive. Before any
// other commit, a recovery point or a suspension, this file has it show that by an answer.

// drainAnswerLimit is how long a stop waits for that answer. docs/machines.md states it.
const drainAnswerLimit = 3 * time.Second

// awaitAnswer returns once a guest has answered, or has been paused or put to sleep, before which
// it has had to. It fails if the VM ends by itself first, as that of a hung guest does.
func (a *actor) awaitAnswer(ctx context.Context, m VM) error {
	// The limit is for a link that the host itself holds up, as on a full disk.
	asking, stop := context.WithTimeout(ctx, 2*m.Link().HangLimit)
	defer stop()
	answered := make(chan error, 1)
	a.workers.Go(func() {
		_, err := m.Link().Probe(asking)
		answered <- err
	})
	for changed := a.now().changed; !m.Link().Paused(); changed = a.now().changed {
		select {
		case <-changed:
		case err := <-answered:
			if !errors.Is(err, guestlink.ErrClosed) {
				return context.Cause(ctx)
			}
			<-m.Done()
			if endingOf(m.Err()) == branch.Killed {
				return nil
			}
			return m.Err()
		}
	}
	return nil
}

// confirmAlive is awaitAnswer for an action that is about to pause or store the VM.
func (a *actor) confirmAlive(ctx context.Context) error {
	if err := a.machine.Ready(ctx); err != nil {
		return err
	}
	if err := a.awaitAnswer(ctx, a.machine); err != nil {
		return err
	}
	a.machine.Link().MeasureCommands(ctx)
	return a.machine.Err()
}

// confirmBeforeDrain is confirmAlive for a drain, which cannot wait long enough to tell a slow guest
// from a hung one. If no answer comes, the head becomes the machine as it was last saved, so
// that the drain's commit has it as its parent.
func (a *actor) confirmBeforeDrain(ctx context.Context) (answered bool, err error) {
	if err := a.machine.Ready(ctx); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, drainAnswerLimit)
	defer cancel()
	if err := a.confirmAlive(ctx); err == nil || a.machine.Err() != nil {
		return err == nil, err
	}
	return false, a.commitRecoveryPoint(ctx)
}

// undoIfHung goes back to the head's parent if the head's guest, which has just crashed or hung,
// has answered neither before its commit nor at this wake.
func (a *actor) undoIfHung(ctx context.Context) {
	if !a.head.Unanswered || a.machine.Link().Identified() {
		return
	}
	if err := a.undoHead(ctx, a.row.Reason); err != nil {
		a.logger.Error("cannot undo the commit of a guest that hangs", "branch", a.id, "error", err)
	}
}
