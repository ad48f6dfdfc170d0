// Package branch is the life of a branch, as a pure function from a state and an
// event to a state and effects. It has no I/O, clock or randomness.
//
// A branch does one Action at a time, and serves requests in the order they
// came. Only a release goes ahead of others, and cuts short the Action under way.
package branch

import (
	"errors"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Verb is what a request asks for.
type Verb string

// The verbs.
const (
	Use       Verb = "use" // wake the branch, then Serve the request
	Resume    Verb = "resume"
	Suspend   Verb = "suspend"
	Hibernate Verb = "hibernate"
	Commit    Verb = "commit"
	Settle    Verb = "settle"    // a command has ended; this never wakes the branch
	Configure Verb = "configure" // Amend the branch; this never wakes it
	Release   Verb = "release"
)

// Action is work for the owner of a State, who reports its end with Finished.
type Action string

// The actions. One that fails leaves the branch as it was, except Bury. If it
// fails because the VM has ended, Died must come before Finished.
const (
	Load      Action = "load"      // start a VM from the head
	Pause     Action = "pause"     // stop the vCPUs
	Unpause   Action = "unpause"   // start them again
	Serve     Action = "serve"     // let the request use the running VM
	Amend     Action = "amend"     // let the request change the branch's record, with or without a VM
	Snapshot  Action = "snapshot"  // commit, and leave the VM running or paused as it is
	CommitEnd Action = "commitEnd" // the same, for a command that has ended
	Sleep     Action = "sleep"     // commit, then free the VM
	Bury      Action = "bury"      // free a VM that has died, and interrupt its commands
	Destroy   Action = "destroy"   // free any VM, and record the release
)

// Event is a Request, Finished or Died.
type Event interface{ event() }

// Request asks for something, and gets exactly one Reply.
type Request struct {
	ID   uint64
	Verb Verb
}

// Finished ends the Action under way.
type Finished struct {
	Err error
	At  time.Time
}

// Died says that the VM has ended unasked.
type Died struct{ Cause error }

// Effect is a Do, Cancel or Reply.
type Effect interface{ effect() }

// Do starts an Action: for a request or, if it is Bury, for a Cause.
type Do struct {
	Action Action
	For    uint64
	Cause  error
}

// Cancel asks the Action under way to finish early.
type Cancel struct{}

// Reply answers a Request.
type Reply struct {
	To  uint64
	Err error
}

func (Request) event()  {}
func (Finished) event() {}
func (Died) event()     {}
func (Do) effect()      {}
func (Cancel) effect()  {}
func (Reply) effect()   {}

// ErrReleased answers every request but a release, once one was asked for.
var ErrReleased = errors.New("the branch is released")

// State is a branch. Step never changes the one that it is given.
type State struct {
	Phase api.State

	active time.Duration // with a VM, before since
	since  time.Time     // when it got its VM; zero without one

	doing   Action    // empty while idle
	serving Request   // whom doing is for
	queue   []Request // those who wait
	dead    error     // why the VM ended, until it is buried
}

// New returns a branch without a VM: creating, hibernated or released.
func New(phase api.State, active time.Duration) State { return State{Phase: phase, active: active} }

// Active returns how long the branch has had a VM.
func (s State) Active(now time.Time) time.Duration {
	if s.since.IsZero() {
		return s.active
	}
	return s.active + now.Sub(s.since)
}

// AtRest reports whether the branch has no VM and nothing to do, so that New
// could make the same State again.
func (s State) AtRest() bool {
	return s.doing == "" && (s.Phase == api.StateHibernated || s.Phase == api.StateReleased)
}

// Step applies an event.
func Step(s State, e Event) (State, []Effect) {
	t := transition{State: s}
	t.queue = slices.Clone(s.queue)
	switch e := e.(type) {
	case Request:
		t.enqueue(e)
	case Finished:
		t.finish(e)
	case Died:
		if t.dead == nil && (!t.since.IsZero() || t.doing == Load) {
			t.dead = e.Cause
		}
	}
	for t.doing == "" && (t.dead != nil || len(t.queue) > 0) {
		t.advance()
	}
	return t.State, t.effects
}
