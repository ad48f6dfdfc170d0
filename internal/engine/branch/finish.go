package branch

import (
	"cmp"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// finish takes in the end of the action under way, and answers its request or carries that on.
func (t *transition) finish(e Finished) {
	action, r := t.doing, t.serving
	if action == "" {
		return
	}
	if e.Saved {
		t.lostSinceSave = false
	}
	if e.HeadReplaced && t.vm != 0 {
		t.stale = true
	}
	t.doing, t.serving = "", Request{}

	switch {
	case action == Recover:
		t.recovered(e)
	case e.Err == nil:
		t.succeeded(action, e.At)
	case action == Load || action == Replace:
		t.failedToStart(e)
	case action == Greet && !t.dead(): // a guest that has not answered is of no use
		t.death = Died{VM: t.vm, Ending: Killed, Cause: e.Err}
	}
	if errors.Is(e.Err, ErrDrained) { // the guest does not answer, so each request before the drain would wait as long
		t.moveUp(Drain)
	}
	t.carryOn(action, r, e.Err)
}

func (t *transition) succeeded(action Action, at time.Time) {
	switch action {
	case Load:
		t.since = at
		if t.Phase == api.StateCreating { // a new branch is reported at once, and its first use waits for the guest
			t.Phase = api.StateRunning
		}
	case Greet:
		t.Phase = api.StateRunning
	case Replace:
		if t.Phase == api.StateSuspended {
			t.Phase, t.chores = api.StateRunning, append(t.chores, Pause)
		}
	case Pause:
		t.Phase, t.chores = api.StateSuspended, append(t.chores, Record)
	case Unpause:
		// After a crash the branch is hibernated either way, so its user need not wait for the disk.
		t.Phase, t.queue = api.StateRunning, append(t.queue, Request{Verb: Flush})
	case Sleep:
		t.loseVM(api.StateHibernated, at)
	case Destroy:
		t.loseVM(api.StateReleased, at)
		t.chores = nil
	default:
	}
}

func (t *transition) failedToStart(e Finished) {
	if t.Phase == api.StateCreating { // whoever creates it removes it
		t.loseVM(api.StateCreating, e.At)
		return
	}
	t.loseVM(api.StateHibernated, e.At)
	if e.Unbootable {
		t.chores = append(t.chores, UndoBoot)
	}
	t.chores = append(t.chores, Record)
}

// recovered wakes the branch again if its users would expect it to be running.
func (t *transition) recovered(e Finished) {
	ending := t.death.Ending
	goesOn := ending == Rebooted || e.CommandsGoOn && (ending == Lost || ending == Crashed)
	if goesOn && !t.lostSinceSave && t.Phase != api.StateSuspended && !t.draining() {
		t.putBack(Request{Verb: Resume})
	}
	t.lostSinceSave = t.lostSinceSave || t.dead() && ending != Killed
	t.loseVM(api.StateHibernated, e.At)
}

func (t *transition) loseVM(phase api.State, at time.Time) {
	t.Phase, t.active, t.since = phase, t.Active(at), time.Time{}
	t.vm, t.death, t.stale = 0, Died{}, false
}

// carryOn goes on with a request whose action has finished, or else answers it.
func (t *transition) carryOn(action Action, r Request, err error) {
	wakes := action == Load || action == Greet || action == Unpause
	if wakes {
		// A request wakes a branch only once, or a guest that always dies would make it spin.
		err = cmp.Or(err, t.death.Cause)
	}
	switch {
	case action == Checkpoint && r.Verb == Release: // a release works even if its commit does not
		t.putBack(Request{ID: r.ID, Verb: Scrap})
	case t.releasing() && action != Destroy && (wakes || err != nil):
		t.owe(r, ErrReleased)
	case r.Verb == Drain && err != nil && t.dead(): // once the VM is dealt with, the branch is hibernated
		t.putBack(r)
	case err == nil && t.Phase == api.StateResuming && action == Load:
		t.start(Greet, r)
	case err == nil && wakes:
		t.putBack(r)
	default:
		t.owe(r, err)
	}
}

// owe answers a request once the branch has done what that request has left to do.
func (t *transition) owe(r Request, err error) {
	if r.ID != 0 {
		t.owed = append(t.owed, Reply{To: r.ID, Err: err})
	}
}
