package runner

import (
	"context"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// A copy of a guest that hangs would hang again at every wake, so it must not take the place of a
// saved machine that works. The end of a command or a job shows that the guest is alive. Before any
// other commit, a recovery point or a suspension, this file has the guest show that by an answer.

// drainAnswerLimit is how long a stop waits for that answer.
const drainAnswerLimit = 3 * time.Second

// awaitAnswer returns once a guest has answered. It also returns once the guest is paused or put to
// sleep, since whoever did that has had an answer. It fails if the VM ends by itself first, as the VM
// of a hung guest does.
func (a *actor) awaitAnswer(ctx context.Context, m vmhost.VM) error {
	// The limit is for a link that the host itself holds up, as on a full disk.
	asking, stop := context.WithTimeout(ctx, 2*m.Link().HangLimit)
	defer stop()
	answered := make(chan error, 1)
	a.background(func() {
		_, err := m.Link().Probe(asking)
		answered <- err
	})
	for {
		changed := a.view().changed
		if m.Link().Paused() {
			return nil
		}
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
// from a hung one. If no answer comes, the head becomes the machine as it was last saved, so that the
// drain's commit has a parent that works.
func (a *actor) confirmBeforeDrain(ctx context.Context) (answered bool, err error) {
	if err := a.machine.Ready(ctx); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, drainAnswerLimit)
	defer cancel()
	if err := a.confirmAlive(ctx); err == nil || a.machine.Err() != nil {
		return err == nil, err
	}
	return false, a.record.CommitRecoveryPoint(ctx)
}
