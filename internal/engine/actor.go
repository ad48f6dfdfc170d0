package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/output"
)

// actor owns one branch. It feeds events to the state machine, and runs each
// action in a goroutine, so a branch that is idle has none.
type actor struct {
	*Org
	id    string
	users int // guarded by Org.mu; the actor is dropped at 0

	// head is the commit that row names, once an action has read it.
	head catalog.Commit
	// log is its output, once it has had a machine.
	log *output.Log
	// prelude, if it has one, is set until that has run.
	prelude prelude
	// seat is the host's promise to its VM, from before that starts.
	seat *seat

	used     atomic.Int64 // when, counting from the engine's start
	fed      atomic.Int64 // counts the input, signals and bytes for ports that its machine was given
	visitors atomic.Int64
	gone     atomic.Bool               // the branch has left this host
	halt     atomic.Pointer[api.Error] // why it was made to sleep, for those who wait for its commands

	// Only actions change row, machine and the unsaved fields, so they read
	// them without the lock.
	lock     sync.Mutex
	state    branch.State
	row      catalog.Branch
	machine  VM
	requests map[uint64]*request
	lastID   uint64
	cancel   context.CancelFunc // of the action under way
	changed  chan struct{}      // closed and replaced at every event and save
	pinned   bool               // the actor counts as one of its own users
	// What happened, though it is not saved yet, as on a full disk. The next
	// save writes it too.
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
	message  string                      // for branch.Commit and branch.Hibernate
	commit   catalog.Commit              // what branch.Commit made
}

// newActor returns an actor with one user, for a branch that has none.
func (o *Org) newActor(row catalog.Branch, phase api.State) *actor {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.addActor(row, phase)
}

func (o *Org) addActor(row catalog.Branch, phase api.State) *actor {
	a := &actor{
		Org: o, id: row.ID, users: 1, row: row, state: branch.New(phase, row.Active),
		requests: map[uint64]*request{}, changed: make(chan struct{}),
	}
	o.actors[row.ID] = a
	return a
}

// actorOf returns a branch's actor, which the caller must give up with done.
// In a fleet it adopts a branch without an owner, and fails with catalog.ErrNotOwner for another host's.
func (o *Org) actorOf(ctx context.Context, id string) (*actor, error) {
	for {
		a, err := o.settledActor(ctx, id)
		if !errors.Is(err, errUnsettled) {
			return a, err
		}
		if err := cmp.Or(context.Cause(ctx), o.adoptBranch(ctx, id)); err != nil {
			return nil, err
		}
	}
}

func (o *Org) settledActor(ctx context.Context, id string) (*actor, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.moving.busy(id) {
		return nil, errUnsettled
	}
	if a := o.actors[id]; a != nil {
		a.users++
		return a, nil
	}
	// Read under the lock, the row is as the last actor left it.
	row, err := o.catalog.Branch(ctx, id)
	if errors.Is(err, catalog.ErrNotFound) {
		err = released(id)
	} else if err == nil {
		if err = o.checkOwner(row); o.moving.busy(id) { // since the row was read
			err = errUnsettled
		}
	}
	if err != nil {
		return nil, err
	}
	return o.addActor(row, row.State), nil
}

// activeActor is actorOf for a branch that has a VM. For any other it returns nil.
func (o *Org) activeActor(id string) *actor {
	o.mu.Lock()
	a := o.actors[id]
	if a != nil {
		a.users++
	}
	o.mu.Unlock()
	if a != nil && !a.alive() {
		a.done()
		return nil
	}
	return a
}

func (a *actor) done() { a.addUser(-1) }

func (a *actor) addUser(n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.users += n; a.users == 0 && a.actors[a.id] == a {
		delete(a.actors, a.id)
	}
}

// ask makes a request and waits for its reply. t may be nil. If ctx ends first,
// the request may still take effect.
func (a *actor) ask(ctx context.Context, verb branch.Verb, t *task) error {
	if verb == branch.Use || verb == branch.Resume || verb == branch.Commit {
		a.touch()
	}
	r := &request{ctx: ctx, task: t, reply: make(chan error, 1)}
	a.submit(verb, r)
	select {
	case err := <-r.reply:
		if errors.Is(err, branch.ErrReleased) {
			return released(a.id)
		}
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// submit makes a request. With a nil r, nobody waits for it.
func (a *actor) submit(verb branch.Verb, r *request) {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.lastID++; r != nil {
		a.requests[a.lastID] = r
	}
	a.step(branch.Request{ID: a.lastID, Verb: verb})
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
			a.cancel()
		case branch.Reply:
			if r := a.requests[e.To]; r != nil {
				r.reply <- e.Err
				delete(a.requests, e.To)
			}
		}
	}
	a.notify()
}

// notify wakes the watchers, under the lock.
func (a *actor) notify() {
	close(a.changed)
	a.changed = make(chan struct{})
	if busy := !a.state.AtRest() || a.unsavedRow; busy != a.pinned {
		if a.pinned = busy; busy {
			a.addUser(1)
		} else {
			a.addUser(-1)
		}
	}
}

func (a *actor) start(do branch.Do) {
	ctx, cancel := context.WithCancel(context.Background())
	r, m := a.requests[do.For], a.machine
	// A release does not wait for a commit or a VMM, however slow.
	a.cancel = func() {
		cancel()
		if m != nil {
			a.workers.Go(m.Kill)
		}
	}
	a.workers.Go(func() {
		defer cancel()
		err := a.blame(a.perform(ctx, do, r))
		if err != nil && ctx.Err() == nil && !errors.Is(err, errInUse) {
			a.logger.Warn("action failed", "branch", a.id, "action", do.Action, "error", err)
		}
		a.lock.Lock()
		defer a.lock.Unlock()
		a.noticeDeath()
		a.step(branch.Finished{Err: err, At: time.Now()})
	})
}

// noticeDeath tells the state machine if the VM has ended, under the lock.
func (a *actor) noticeDeath() {
	if a.machine != nil && a.machine.Err() != nil {
		a.step(branch.Died{Cause: a.machine.Err()})
	}
}

// adopt makes m the branch's machine.
func (a *actor) adopt(m VM) {
	a.lock.Lock()
	defer a.lock.Unlock()
	a.machine = m
	a.machines.Add(1)
	a.addUser(1)
	log := a.log
	a.workers.Go(func() {
		defer a.done()
		a.tend(m, log)
		a.lock.Lock()
		defer a.lock.Unlock()
		a.noticeDeath()
	})
}

// dropMachine kills the branch's machine, if it has one.
func (a *actor) dropMachine() {
	a.lock.Lock()
	m := a.machine
	a.machine = nil
	a.lock.Unlock()
	if m != nil {
		m.Kill()
		a.machines.Add(-1)
	}
	a.capacity.release(a.seat)
	a.seat = nil
}

// kill ends the VM without a commit, from outside an action.
func (a *actor) kill() {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.cancel != nil {
		a.cancel()
	}
	if a.machine != nil {
		a.workers.Go(a.machine.Kill)
	}
}

// moment is a branch as anyone may see it.
type moment struct {
	row          catalog.Branch // with the present state and active time
	unmetered    time.Duration  // the part of that time which is not saved
	machine      VM             // nil without a VM
	unsavedExecs map[string]catalog.Exec
	unsavedRow   bool
	changed      <-chan struct{}
}

func (a *actor) now() moment {
	a.lock.Lock()
	defer a.lock.Unlock()
	m := moment{row: a.row, machine: a.machine, unsavedExecs: a.unsavedExecs, unsavedRow: a.unsavedRow, changed: a.changed}
	m.row.State, m.row.Active = a.state.Phase, a.state.Active(time.Now())
	m.unmetered = m.row.Active - a.row.Active
	return m
}

func (a *actor) phase() api.State { return a.now().row.State }

func (a *actor) alive() bool {
	m := a.now().machine
	return m != nil && m.Err() == nil
}
