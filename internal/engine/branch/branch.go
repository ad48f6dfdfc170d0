// Package branch decides the whole life of a branch, as a pure function from a state and an
// event to a state and effects. It has no I/O, clock or randomness. Package runner carries out the
// effects, and reports their results as new events.
//
// Start with Step, and then read event.go and effect.go for what goes in and what comes out. The
// transcripts in testdata show whole sequences.
//
// These are the rules:
//
//   - A branch does one Action at a time, and serves requests in the order they came. Only a
//     release, and a drain that has met a silent guest, go ahead of other requests.
//   - A VM that has ended is dealt with before any request. The branch goes back to where it was
//     last saved. It wakes again by itself if commands still run in the saved machine, or if the
//     guest rebooted.
//   - A branch that loses a second VM without having saved in between interrupts its commands and
//     stays hibernated, so no guest can make it restart forever.
//   - When an action moves the head to another machine, the VM is replaced before any request.
//   - A branch keeps its seat, which is its share of the host in package admission, for as long as
//     one VM follows another.
//   - A release commits the machine before it destroys the VM.
//   - Neither a release nor a drain waits long for a guest.
package branch

import (
	"errors"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// VM identifies one of a branch's successive VMs. The numbers start at 1, and zero means no VM.
type VM uint64

// Users are told of these limits in docs/reference/machines.md.
const (
	// DrainPatience is how long an action may wait for a guest while the host is drained.
	DrainPatience = 5 * time.Second
	// ReleasePatience is how long a release waits for each commit.
	ReleasePatience = 30 * time.Second
)

var (
	// ErrReleased is the reply to every request but a release, once a release has been requested.
	// It is also the cause with which a release cancels an action.
	ErrReleased = errors.New("the branch is released")
	// ErrDrained is the cause with which a Drain cancels an action.
	ErrDrained = errors.New("the host is giving up its branches")
)

// State is all that the state machine knows of one branch. It is a value: Step returns a new State
// and never changes its argument.
type State struct {
	// Phase is the branch's state as users see it.
	Phase api.State

	// active is how long the branch had a VM before activeSince.
	active time.Duration
	// activeSince is when the branch last got a VM after having none. It is zero without a VM.
	activeSince time.Time

	// vm is the VM that the branch has or is starting, and lastVM is the highest number given out.
	vm, lastVM VM
	// death says how vm ended. It is zero while vm lives, and again once the death is dealt with.
	death Died
	// stale is true if the head has moved to another machine, so that vm must be replaced.
	stale bool
	// lostSinceSave is true if the branch has lost a VM and has saved nothing since.
	lostSinceSave bool
	// hasSeat is true while admission counts the branch.
	hasSeat bool

	// action is the action under way, or "" while the branch is idle.
	action Action
	// serving is the request that action is for. It is zero if the branch acts by itself.
	serving Request
	// followUps are actions that finish the work of an earlier action. They run before the next request.
	followUps []Action
	// heldReplies are sent once no follow-up is left.
	heldReplies []Reply
	// queue has the waiting requests, in the order in which they will be served.
	queue []Request
}

// New returns a branch without a VM, whose phase must be creating, hibernated or released. active
// is how long it has had VMs before. A branch that is being created already has its seat.
func New(phase api.State, active time.Duration) State {
	return State{Phase: phase, active: active, hasSeat: phase == api.StateCreating}
}

// Active returns how long the branch has had a VM.
func (s State) Active(now time.Time) time.Duration {
	if s.activeSince.IsZero() {
		return s.active
	}
	return s.active + now.Sub(s.activeSince)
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
func (s State) Idle() bool { return s.action == "" }

// AtRest reports whether the branch has no VM and nothing to do.
func (s State) AtRest() bool {
	return s.Idle() && (s.Phase == api.StateHibernated || s.Phase == api.StateReleased)
}

// Step applies an event, and returns the next state. The caller must carry out the effects in order.
func Step(s State, e Event) (State, []Effect) {
	t := transition{State: s}
	t.queue = slices.Clone(s.queue)
	t.followUps = slices.Clone(s.followUps)
	t.heldReplies = slices.Clone(s.heldReplies)
	switch e := e.(type) {
	case Request:
		t.enqueue(e)
	case Finished:
		t.finish(e)
	case Died:
		// Only the first report about the present VM counts.
		if e.VM == t.vm && !t.dead() {
			t.death = e
		}
	}
	for t.Idle() {
		if !t.advance() {
			break
		}
	}
	if t.hasSeat && t.vm == 0 {
		t.hasSeat = false
		// FreeSeat is the first effect, so that whoever gets a reply finds the seat free.
		t.effects = slices.Insert(t.effects, 0, Effect(FreeSeat{}))
	}
	return t.State, t.effects
}
