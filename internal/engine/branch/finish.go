package branch

import (
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// finish applies the result of the action under way, and then continues or answers its request.
func (t *transition) finish(e Finished) {
	action := t.action
	r := t.serving
	if action == "" {
		return
	}
	if e.Saved {
		t.lostSinceSave = false
	}
	if e.HeadReplaced && t.vm != 0 {
		t.stale = true
	}
	t.action = ""
	t.serving = Request{}

	switch {
	case action == Recover:
		t.recovered(e)
	case e.Err == nil:
		t.succeeded(action, e.At)
	case action == Load || action == Replace:
		t.failedToStart(e)
	case action == AwaitGuest && !t.dead():
		// A VM whose guest has not answered is of no use, so it counts as ended.
		t.death = Died{VM: t.vm, Ending: Killed, Cause: e.Err}
	}
	if errors.Is(e.Err, ErrDrained) {
		// The guest does not answer, so every request ahead of the drain would wait just as long.
		t.moveUp(Drain)
	}
	t.continueRequest(action, r, e.Err)
}

// succeeded updates the phase after an action that went well, and plans its follow-ups.
func (t *transition) succeeded(action Action, at time.Time) {
	switch action {
	case Load:
		t.activeSince = at
		if t.Phase == api.StateCreating {
			// A new branch skips AwaitGuest, so that it is reported at once. Its first use waits for the guest.
			t.Phase = api.StateRunning
		}
	case AwaitGuest:
		t.Phase = api.StateRunning
	case Replace:
		if t.Phase == api.StateSuspended {
			// The new VM runs, and must be paused as the old VM was.
			t.Phase = api.StateRunning
			t.followUps = append(t.followUps, Pause)
		}
	case Pause:
		t.Phase = api.StateSuspended
		t.followUps = append(t.followUps, WriteIfStale)
	case Unpause:
		t.Phase = api.StateRunning
		// The row is written by a later request and not by a follow-up, so the reply does not wait for
		// the disk. That is safe because a crash leaves the branch hibernated whichever state is stored.
		t.queue = append(t.queue, Request{Verb: Flush})
	case Sleep:
		t.forgetVM(api.StateHibernated, at)
	case Destroy:
		t.forgetVM(api.StateReleased, at)
		t.followUps = nil
	default:
	}
}

// failedToStart leaves the branch without a VM after a Load or a Replace has failed.
func (t *transition) failedToStart(e Finished) {
	if t.Phase == api.StateCreating {
		// Nothing is recorded, because the creator removes a branch that could not start.
		t.forgetVM(api.StateCreating, e.At)
		return
	}
	t.forgetVM(api.StateHibernated, e.At)
	if e.Unbootable {
		t.followUps = append(t.followUps, UndoBoot)
	}
	t.followUps = append(t.followUps, WriteIfStale)
}

// recovered follows a Recover, and wakes the branch again if its users would expect it to be running.
func (t *transition) recovered(e Finished) {
	ending := t.death.Ending
	wasCutShort := e.CommandsGoOn && (ending == Lost || ending == Crashed)
	expectedToRun := (ending == Rebooted || wasCutShort) && t.Phase != api.StateSuspended
	if expectedToRun && !t.lostSinceSave && !t.draining() {
		t.putBack(Request{Verb: Resume})
	}
	if t.dead() && ending != Killed {
		t.lostSinceSave = true
	}
	t.forgetVM(api.StateHibernated, e.At)
}

// forgetVM notes that the branch has had no VM since the given time, and moves it to a phase.
func (t *transition) forgetVM(phase api.State, at time.Time) {
	t.Phase = phase
	t.active = t.Active(at)
	t.activeSince = time.Time{}
	t.setVM(0)
}

// continueRequest decides what becomes of a request whose action has finished with err. The request
// gets another action, goes back to the front of the queue, or is answered.
func (t *transition) continueRequest(action Action, r Request, err error) {
	wakes := action == Load || action == AwaitGuest || action == Unpause
	if wakes && err == nil {
		// If the VM has died meanwhile, the request fails. Were it to wake the branch again, a guest
		// that always dies would be restarted forever.
		err = t.death.Cause
	}
	switch {
	case action == BringHeadUpToDate && r.Verb == Release:
		// A release goes on even if its last commit has failed.
		t.putBack(Request{ID: r.ID, Verb: ForceRelease})
	case t.releasing() && action != Destroy && (wakes || err != nil):
		t.holdReply(r, ErrReleased)
	case r.Verb == Drain && err != nil && t.dead():
		// Recovering from the VM's death hibernates the branch, which is all that the drain wants.
		t.putBack(r)
	case err == nil && t.Phase == api.StateResuming && action == Load:
		t.start(AwaitGuest, r)
	case err == nil && wakes:
		// The wake only prepared for what the request asks.
		t.putBack(r)
	default:
		t.holdReply(r, err)
	}
}

// holdReply answers a request once the follow-ups of its action, and any recovery, are done.
func (t *transition) holdReply(r Request, err error) {
	if r.ID != 0 {
		t.heldReplies = append(t.heldReplies, Reply{To: r.ID, Err: err})
	}
}
