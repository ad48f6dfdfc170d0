// Package branch decides the whole life of a branch, as a pure function from a state and an
// event to a state and effects. It has no I/O, clock or randomness. The engine carries out the
// effects, and reports what came of them.
//
// These are its rules:
//
//   - A branch does one Action at a time, and serves requests in the order they came. Only a
//     release, and a drain that has met a silent guest, go ahead of others.
//   - A VM that has ended is dealt with before any request. The branch goes back to where it was
//     last saved, and wakes again by itself if commands go on there or the guest rebooted.
//   - A branch that loses a second VM without having saved in between gives its commands up, and
//     stays hibernated. So no guest can make it spin.
//   - When an action moves the head to another machine, the VM is replaced before any request.
//   - A branch keeps its place in admission for as long as one VM follows another.
//   - A release commits the machine before it destroys that.
//   - Neither a release nor a drain waits long for a guest.
package branch

import (
	"errors"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// VM numbers the VMs of one State, from 1. Zero is none.
type VM uint64

// docs/reference/machines.md states these.
const (
	// DrainPatience is how long an action may wait for a guest while the host is drained.
	DrainPatience = 5 * time.Second
	// ReleasePatience is how long a release waits for each commit.
	ReleasePatience = 30 * time.Second
)

var (
	// ErrReleased answers every request but a release, once one was asked for.
	ErrReleased = errors.New("the branch is released")
	// ErrDrained is why an action is cancelled for a Drain.
	ErrDrained = errors.New("the host is giving up its branches")
)

// State is a branch. Step never changes the one that it is given.
type State struct {
	Phase api.State

	active time.Duration // with a VM, before since
	since  time.Time     // when it got its VM; zero without one

	vm            VM   // the one that it has, or is starting
	lastVM        VM   // the highest number so far
	death         Died // of vm, until it is dealt with
	stale         bool // vm is no longer the head's machine
	lostSinceSave bool // it has lost a VM, and saved nothing since
	admitted      bool // it has a place in admission

	doing   Action    // empty while idle
	serving Request   // whom doing is for
	chores  []Action  // what an action has left to do before the next request
	owed    []Reply   // sent once there is no chore
	queue   []Request // those who wait
}

// New returns a branch without a VM: creating, hibernated or released. One that is
// creating has its place in admission already.
func New(phase api.State, active time.Duration) State {
	return State{Phase: phase, active: active, admitted: phase == api.StateCreating}
}

// Active returns how long the branch has had a VM.
func (s State) Active(now time.Time) time.Duration {
	if s.since.IsZero() {
		return s.active
	}
	return s.active + now.Sub(s.since)
}

// Stored returns the state that the branch's row is to have. A wake is stored as running, so that
// after a crash the next daemon knows to recover the branch.
func (s State) Stored() api.State {
	if s.Phase == api.StateResuming {
		return api.StateRunning
	}
	return s.Phase
}

// Idle reports whether no action is under way.
func (s State) Idle() bool { return s.doing == "" }

// AtRest reports whether the branch has no VM and nothing to do.
func (s State) AtRest() bool {
	return s.Idle() && (s.Phase == api.StateHibernated || s.Phase == api.StateReleased)
}

// Step applies an event.
func Step(s State, e Event) (State, []Effect) {
	t := transition{State: s}
	t.queue, t.chores, t.owed = slices.Clone(s.queue), slices.Clone(s.chores), slices.Clone(s.owed)
	switch e := e.(type) {
	case Request:
		t.enqueue(e)
	case Finished:
		t.finish(e)
	case Died:
		if e.VM == t.vm && !t.dead() {
			t.death = e
		}
	}
	for t.doing == "" && t.advance() {
	}
	if t.admitted && t.vm == 0 {
		// It comes first, so that whoever gets a reply finds the place free.
		t.admitted, t.effects = false, slices.Insert(t.effects, 0, Effect(Vacate{}))
	}
	return t.State, t.effects
}
