package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// actor owns one branch. It feeds events to the branch's state machine, and runs each
// action in a goroutine, so a branch that is idle has none.
type actor struct {
	*Org
	id    string
	users int // guarded by Org.mu; the actor is dropped at 0

	// Only actions use these, and one action runs at a time.
	head     catalog.Commit          // the commit that row names, once an action has read it
	log      *output.Log             // its output, once it has had a VM
	prelude  prelude                 // if it has one, until that has run
	seat     *seat                   // its place in admission, from before a VM starts
	commands map[string]catalog.Exec // the rows of the commands that its VM runs
	keptDisk *store.Hold             // the disk of a guest that shut down, until a row names it
	report   branch.Finished         // what the action under way will tell the state machine
	// inputSince is when the first checkpoint or sleep began that holds input which no step has. It is
	// the start of the manual commit that follows, so that ~ goes back past all of that input.
	inputSince time.Time

	used        atomic.Int64 // when, counting from the engine's start
	visitors    atomic.Int64
	gone        atomic.Bool               // the branch has left this host
	forcedSleep atomic.Pointer[api.Error] // why it was made to sleep, for those who wait for its commands
	flushDue    atomic.Bool               // flushLater is waiting
	audience    audience

	// lock guards the rest, and comes before Org.mu. Only actions change status, so they
	// read it without the lock.
	lock sync.Mutex
	status
	state    branch.State
	requests map[uint64]*request
	lastID   uint64
	cancel   func(branch.Cancel) // of the action under way
	changed  chan struct{}       // closed and replaced at every event and save
	pinned   bool                // the actor counts as one of its own users
}

// status is what actions change of a branch, and others may read.
type status struct {
	row     catalog.Branch // its State is the last that was stored
	machine VM             // nil without one
	vm      branch.VM      // the state machine's number for machine

	// committed is the VM's activity as its head has it, and saved as its head or its
	// recovery point has it, since savedAt.
	committed, saved guestlink.Activity
	savedAt          time.Time
	spilled          int64 // what the VM wrote to its disk between its head and its recovery point

	// What has happened but could not be written, as on a full disk. The next save writes it too.
	unsavedRow   bool
	unsavedExecs map[string]catalog.Exec
}

// request is someone who waits for the branch.
type request struct {
	ctx   context.Context
	task  *task
	reply chan error
}

// task is what a request brings beside its verb.
type task struct {
	serve    func(context.Context) error // for branch.Use and branch.Configure
	onlyIdle bool                        // for branch.Hibernate
	metadata map[string]string           // for branch.Commit
	message  string                      // for branch.Commit, branch.Hibernate and branch.Drain
	cause    *api.Error                  // for branch.Reclaim: why the VM ended
	commit   catalog.Commit              // what branch.Commit made
}

// ask makes a request and waits for its reply. t may be nil. If ctx ends first,
// the request may still take effect.
func (a *actor) ask(ctx context.Context, verb branch.Verb, t *task) error {
	if verb == branch.Use || verb == branch.Resume || verb == branch.Commit {
		a.touch()
	}
	r := &request{ctx: ctx, task: cmp.Or(t, &task{}), reply: make(chan error, 1)}
	a.lock.Lock()
	a.lastID++
	a.requests[a.lastID] = r
	a.noticeDeath()
	a.step(branch.Request{ID: a.lastID, Verb: verb})
	a.lock.Unlock()
	select {
	case err := <-r.reply:
		return a.explainRefusal(err)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// explainRefusal words the state machine's own errors for users.
func (a *actor) explainRefusal(err error) error {
	switch {
	case errors.Is(err, branch.ErrReleased):
		return released(a.id)
	case errors.Is(err, branch.ErrDrained):
		return ErrStopping
	}
	return err
}

// tell makes a request for which nobody waits.
func (a *actor) tell(verb branch.Verb) {
	a.lock.Lock()
	defer a.lock.Unlock()
	a.step(branch.Request{Verb: verb})
}

// step applies an event, under the lock.
func (a *actor) step(event branch.Event) {
	var effects []branch.Effect
	a.state, effects = branch.Step(a.state, event)
	for _, effect := range effects {
		switch e := effect.(type) {
		case branch.Do:
			a.start(e)
		case branch.Cancel:
			a.cancel(e)
		case branch.Vacate:
			a.capacity.release(a.seat)
			a.seat = nil
		case branch.Reply:
			a.requests[e.To].reply <- e.Err
			delete(a.requests, e.To)
		}
	}
	a.notify()
}

// notify wakes the watchers, under the lock.
func (a *actor) notify() {
	close(a.changed)
	a.changed = make(chan struct{})
	busy := !a.state.AtRest() || a.unsavedRow
	if busy == a.pinned {
		return
	}
	a.pinned = busy
	if busy {
		a.addUser(1)
	} else {
		a.addUser(-1)
	}
}

// start runs an action, and then reports its end. It is called under the lock.
func (a *actor) start(do branch.Do) {
	ctx, cancel := context.WithCancelCause(context.Background())
	finished := make(chan struct{}) // it is closed under the lock
	a.cancel = func(c branch.Cancel) {
		a.workers.Go(func() {
			select {
			case <-finished:
			case <-time.After(c.After):
			}
			a.lock.Lock()
			defer a.lock.Unlock()
			select {
			case <-finished:
			default:
				cancel(c.Cause)
				if c.Kill {
					a.killMachine()
				}
			}
		})
	}
	r := cmp.Or(a.requests[do.For.ID], &request{ctx: ctx, task: &task{}})
	a.report = branch.Finished{}
	a.workers.Go(func() {
		err := a.blame(a.perform(ctx, do, r))
		if err != nil && ctx.Err() == nil && !errors.Is(err, errInUse) {
			a.logger.Warn("action failed", "branch", a.id, "action", do.Action, "error", err)
		}
		a.lock.Lock()
		defer a.lock.Unlock()
		close(finished)
		cancel(nil)
		a.noticeDeath()
		a.report.Err, a.report.At = err, time.Now()
		a.step(a.report)
	})
}

// noticeDeath tells the state machine if the VM has ended, under the lock.
func (a *actor) noticeDeath() {
	if a.machine == nil {
		return
	}
	if cause := a.machine.Err(); cause != nil {
		a.step(branch.Died{VM: a.vm, Ending: endingOf(cause), Cause: cause})
	}
}

func endingOf(cause error) branch.Ending {
	switch {
	case errors.Is(cause, machine.ErrRebooted):
		return branch.Rebooted
	case errors.Is(cause, machine.ErrPoweredOff):
		return branch.PoweredOff
	case machine.Crashed(cause):
		return branch.Crashed
	case errors.Is(cause, machine.ErrKilled), errors.Is(cause, branch.ErrDrained), errors.Is(cause, branch.ErrReleased):
		return branch.Killed
	}
	return branch.Lost
}

// attach makes m the branch's VM, and looks after it until it ends. from is the activity
// of the head, from which it has started.
func (a *actor) attach(m VM, number branch.VM, from guestlink.Activity) {
	a.lock.Lock()
	defer a.lock.Unlock()
	a.machine, a.vm = m, number
	a.markCommitted(from, time.Now())
	a.machines.Add(1)
	a.addUser(1)
	log := a.log
	a.workers.Go(func() {
		defer a.done()
		var duties sync.WaitGroup
		defer duties.Wait()
		duties.Go(func() { a.tend(m, log) })
		duties.Go(func() { a.keepRecoverable(m, log) })
		<-m.Done()
		a.lock.Lock()
		defer a.lock.Unlock()
		a.noticeDeath()
	})
}

// dropMachine kills the branch's VM, if it has one.
func (a *actor) dropMachine() {
	if a.machine == nil {
		return
	}
	m := a.machine
	a.lock.Lock()
	a.machine = nil
	a.lock.Unlock()
	m.Kill()
	a.machines.Add(-1)
}

// kill ends the VM without a commit, from outside an action.
func (a *actor) kill() {
	a.lock.Lock()
	defer a.lock.Unlock()
	if !a.state.Idle() {
		a.cancel(branch.Cancel{Cause: machine.ErrKilled, Kill: true})
	}
	a.killMachine()
}

// killMachine is called under the lock, and does not wait.
func (a *actor) killMachine() {
	if a.machine != nil {
		a.workers.Go(a.machine.Kill)
	}
}

// moment is a branch as anyone may see it. Its row has the present state and active time.
type moment struct {
	status
	unmetered time.Duration // the part of the active time that is not stored
	stored    api.State     // what the row is to have
	atRest    bool
	changed   <-chan struct{}
}

func (a *actor) now() moment {
	a.lock.Lock()
	defer a.lock.Unlock()
	m := moment{status: a.status, stored: a.state.Stored(), atRest: a.state.AtRest(), changed: a.changed}
	m.row.State, m.row.Active = a.state.Phase, a.state.Active(time.Now())
	m.unmetered = m.row.Active - a.row.Active
	return m
}

func (a *actor) phase() api.State { return a.now().row.State }

func (a *actor) alive() bool {
	m := a.now().machine
	return m != nil && m.Err() == nil
}
