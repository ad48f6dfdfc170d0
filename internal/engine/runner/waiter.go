package runner

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/caller"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// waiter is one caller's wait for a running command. It keeps the caller from waiting in silence for
// a command that stands still.
type waiter struct {
	actor *actor
	// notice tells the caller why the command stands still. It may be nil.
	notice func(text string)

	toldState   api.State // The state that the caller was last told of.
	failedWakes int
}

// maxWakes bounds how often one waiter wakes a branch whose VMs fail.
const maxWakes = 3

// keepGoing deals with a command that cannot run in the branch's present state. It wakes the branch,
// or sends the caller a notice, or returns an error that ends the wait. If again is not nil, the caller
// must call keepGoing once more when again fires, even if the branch has not changed.
func (w *waiter) keepGoing(ctx context.Context, now view, e catalog.Exec) (again <-chan time.Time, err error) {
	a, state := w.actor, now.row.State
	forcedSleep := a.forcedSleep.Load()
	switch {
	case state == api.StateSuspended:
		w.tell(state, "the branch is suspended, and the command goes on when it is resumed")
	case state == api.StateRunning:
		w.toldState = state
	case state != api.StateHibernated || !now.atRest:
		// The branch is on its way to another state.
	case forcedSleep != nil:
		return nil, forcedSleep
	case now.row.PutToSleep || caller.IsReadOnly(ctx):
		if !w.canWakeByInput(ctx, now.row, e) {
			return nil, api.Errorf(api.CodeBranchHibernated, "branch %s is hibernated, and exec %s sleeps with it", a.id, e.ID).
				WithHint("The command goes on at the next wake: run `ramet resume %s`, and then `ramet attach %s %s`.", a.id, a.id, e.ID)
		}
		w.tell(state, "the branch is hibernated, and the next key or other input wakes it")
	case a.runner.host.Stopping() || a.runner.host.Draining():
		// The call will end with the daemon or move with the branch, unless the stop or the drain fails.
		return time.After(time.Second), nil
	default:
		// Nobody asked for this sleep. It came from a stop, a crash or a lost host.
		return time.After(0), w.wake(ctx)
	}
	return nil, nil
}

// canWakeByInput reports whether the input of a hibernated branch's command is still open, so that
// the caller can wake the branch by writing.
func (w *waiter) canWakeByInput(ctx context.Context, row catalog.Branch, e catalog.Exec) bool {
	if !e.Stdin {
		return false
	}
	head, err := w.actor.repo.OpenHead(ctx, row)
	if err != nil {
		return false
	}
	link, err := w.actor.repo.LinkAt(head)
	if err != nil {
		return false
	}
	c := link.Find(e.ID)
	return c != nil && !c.InputClosed
}

func (w *waiter) tell(state api.State, text string) {
	if w.toldState != state && w.notice != nil {
		w.notice(text)
	}
	w.toldState = state
}

// wake resumes the branch. If the new VM fails, its recovery says what becomes of the command.
func (w *waiter) wake(ctx context.Context) error {
	err := w.actor.ask(ctx, branch.Resume, nil)
	if api.CodeOf(err) == api.CodeVMFailed && w.failedWakes < maxWakes {
		w.failedWakes++
		return nil
	}
	return err
}
