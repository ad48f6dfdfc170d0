package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// actor owns one branch. It feeds events to the branch's state machine, and runs each action that
// the state machine asks for in a goroutine. A branch with no VM and no work has no goroutine.
type actor struct {
	runner *Runner
	repo   *repo.Repo
	logger *slog.Logger
	id     string
	users  int // Guarded by actorTable.mu.

	// Only actions use these, and one action runs at a time.
	head     catalog.Commit          // The commit that the row names, once an action has read it.
	log      *output.Log             // The branch's output, once it has had a VM.
	prelude  prelude                 // Nil once it has run, and for a branch that has none.
	seat     *admission.Seat         // Taken before a VM starts, and nil while the branch has no place.
	commands map[string]catalog.Exec // The rows of the commands that the VM runs, by id.
	keptDisk *store.Hold             // The disk of a guest that shut down, until a row names it.
	report   branch.Finished         // What the action under way will tell the state machine.
	// inputSince is the start of the earliest checkpoint or sleep since the last step that captured a
	// user's input, or zero if there is none. The next manual commit takes it as its own start, so
	// that REF~1 goes back to before all of that input.
	inputSince time.Time

	lastUsed    atomic.Int64              // A time.Duration, counted from Runner.epoch.
	visitors    atomic.Int64              // The number of open Visits.
	hasLeft     atomic.Bool               // The branch was handed over to another host.
	forcedSleep atomic.Pointer[api.Error] // Why Ramet made the branch sleep, for those who wait for its commands.
	flushDue    atomic.Bool               // A goroutine of flushLater is waiting.
	audience    audience

	// mu guards the fields below, and comes before actorTable.mu. No I/O is done under it. Only
	// actions change status, so they may read it without the lock.
	mu sync.Mutex
	status
	state         branch.State
	requests      map[uint64]*request
	lastRequestID uint64
	cancelAction  func(branch.Cancel) // Cancels the action under way.
	changed       chan struct{}       // Closed and replaced at every event and every write.
	retainsItself bool                // The actor counts as one of its own users, since it has work.
}

// status is what actions change of a branch, and others may read.
type status struct {
	row     catalog.Branch // Its State is the last that was stored.
	machine vmhost.VM      // Nil while the branch has no VM.
	vm      branch.VM      // The state machine's number for machine.

	committed guestlink.Activity // The VM's activity as the head has it.
	saved     guestlink.Activity // The VM's activity as the head or the recovery point has it.
	savedAt   time.Time          // When the later of those two was taken.
	spilled   int64              // What the VM wrote to its disk between the head and the recovery point.

	// These have what happened but could not be written, as on a full disk. The next write includes it.
	unsavedRow   bool
	unsavedExecs map[string]catalog.Exec
}

// headIsCurrent reports whether the head holds all that the branch has done.
func (s status) headIsCurrent() bool {
	if s.row.Recovery != nil {
		return false
	}
	return s.machine == nil || s.machine.Err() == nil && s.machine.Link().Activity("").Same(s.committed)
}

// newActor adds an actor for a branch that has none. The caller must give it up with done.
func (r *Runner) newActor(row catalog.Branch, phase api.State) *actor {
	a := &actor{
		runner:   r,
		repo:     r.repo,
		logger:   r.cfg.Log.With("branch", row.ID),
		id:       row.ID,
		commands: map[string]catalog.Exec{},
		status:   status{row: row},
		state:    branch.New(phase, row.Active),
		requests: map[uint64]*request{},
		changed:  make(chan struct{}),
	}
	r.actors.add(a)
	return a
}

// request is a caller who waits for the branch.
type request struct {
	ctx   context.Context
	task  *task
	reply chan error
}

// task is what a request brings beside its verb. Each verb uses only some fields.
type task struct {
	serve    func(context.Context) error // The work of branch.Use and branch.UseAsIs.
	onlyIdle bool                        // With it, branch.Hibernate fails if the branch is in use.
	message  string                      // The commit's message, for branch.Commit, Hibernate and Drain.
	metadata map[string]string           // The commit's metadata, for branch.Commit.
	cause    *api.Error                  // Why the VM ended, for branch.RecoverOrphan.
	commit   catalog.Commit              // Set to the commit that branch.Commit made.
}

// ask makes a request and waits for its reply. t may be nil. If ctx ends first, the request may
// still take effect.
func (a *actor) ask(ctx context.Context, verb branch.Verb, t *task) error {
	if verb == branch.Use || verb == branch.Resume || verb == branch.Commit {
		a.touch()
	}
	r := &request{ctx: ctx, task: cmp.Or(t, &task{}), reply: make(chan error, 1)}
	a.mu.Lock()
	a.lastRequestID++
	a.requests[a.lastRequestID] = r
	a.noticeDeath()
	a.step(branch.Request{ID: a.lastRequestID, Verb: verb})
	a.mu.Unlock()
	select {
	case err := <-r.reply:
		return a.explainRefusal(err)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// withMachine wakes the branch, and runs work as an action. So a.machine is a ready VM, and nothing
// else happens to the branch meanwhile.
func (a *actor) withMachine(ctx context.Context, work func(context.Context) error) error {
	return a.ask(ctx, branch.Use, &task{serve: work})
}

// exclusively runs work as an action, without waking the branch. So a.machine may be nil.
func (a *actor) exclusively(ctx context.Context, work func(context.Context) error) error {
	return a.ask(ctx, branch.UseAsIs, &task{serve: work})
}

// tell makes a request for which nobody waits.
func (a *actor) tell(verb branch.Verb) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.step(branch.Request{Verb: verb})
}

// explainRefusal words the state machine's own errors for users.
func (a *actor) explainRefusal(err error) error {
	switch {
	case errors.Is(err, branch.ErrReleased):
		return fault.Released(a.id)
	case errors.Is(err, branch.ErrDrained):
		return fault.ErrStopping
	}
	return err
}

// nameHeadIfDamaged adds the head's id to an error that is about damage. Only actions call it.
func (a *actor) nameHeadIfDamaged(err error) error {
	if errors.Is(err, seal.ErrDamaged) && !strings.Contains(err.Error(), a.row.Head) {
		return fmt.Errorf("commit %s: %w", a.row.Head, err)
	}
	return err
}

// step gives the state machine an event, and carries out its effects. The caller holds mu.
func (a *actor) step(event branch.Event) {
	var effects []branch.Effect
	a.state, effects = branch.Step(a.state, event)
	for _, effect := range effects {
		switch e := effect.(type) {
		case branch.Do:
			a.startAction(e)
		case branch.Cancel:
			a.cancelAction(e)
		case branch.FreeSeat:
			a.seat.Release()
			a.seat = nil
		case branch.Reply:
			a.requests[e.To].reply <- e.Err
			delete(a.requests, e.To)
		}
	}
	a.notify()
}

// notify wakes whoever waits for a change, and keeps the actor in the table for as long as it has
// work. The caller holds mu.
func (a *actor) notify() {
	close(a.changed)
	a.changed = make(chan struct{})
	hasWork := !a.state.AtRest() || a.unsavedRow
	if hasWork == a.retainsItself {
		return
	}
	a.retainsItself = hasWork
	if hasWork {
		a.retain()
	} else {
		a.done()
	}
}

// background runs work in a goroutine that the org waits for when it closes.
func (a *actor) background(work func()) { a.runner.cfg.Workers.Go(work) }

// orgContext returns a context that ends when the org closes.
func (a *actor) orgContext() context.Context { return a.runner.cfg.Workers.Context() }

// startAction runs an action in the background, and then reports its end. The caller holds mu.
func (a *actor) startAction(do branch.Do) {
	ctx, cancel := context.WithCancelCause(context.Background())
	// finished is closed under mu, so a cancellation can never reach the VM of a later action.
	finished := make(chan struct{})
	a.cancelAction = func(c branch.Cancel) {
		a.background(func() { a.cancelUnlessFinished(c, cancel, finished) })
	}
	r := cmp.Or(a.requests[do.For.ID], &request{ctx: ctx, task: &task{}})
	a.report = branch.Finished{}
	a.background(func() {
		err := a.nameHeadIfDamaged(a.perform(ctx, do, r))
		if err != nil && ctx.Err() == nil && !errors.Is(err, ErrInUse) {
			a.logger.Warn("action failed", "action", do.Action, "error", err)
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		close(finished)
		cancel(nil)
		a.noticeDeath()
		a.report.Err = err
		a.report.At = time.Now()
		a.step(a.report)
	})
}

// cancelUnlessFinished gives an action the time that c allows, and then cancels it.
func (a *actor) cancelUnlessFinished(c branch.Cancel, cancel context.CancelCauseFunc, finished <-chan struct{}) {
	select {
	case <-finished:
	case <-time.After(c.After):
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-finished:
	default:
		cancel(c.Cause)
		if c.Kill {
			a.killMachine()
		}
	}
}

// view is a branch at one moment, as anyone may see it. Its row has the present state and active time.
type view struct {
	status
	unrecorded   time.Duration   // The part of the active time that is not stored.
	stateToStore api.State       // The state that the row is to be written with.
	atRest       bool            // The state machine has nothing to do.
	changed      <-chan struct{} // Closed once the view is out of date.
}

func (a *actor) view() view {
	a.mu.Lock()
	defer a.mu.Unlock()
	v := view{status: a.status, stateToStore: a.state.Stored(), atRest: a.state.AtRest(), changed: a.changed}
	v.row.State = a.state.Phase
	v.row.Active = a.state.Active(time.Now())
	v.unrecorded = v.row.Active - a.row.Active
	return v
}

// phase returns the branch's present state.
func (a *actor) phase() api.State { return a.view().row.State }

// describe returns the branch as users see it now.
func (a *actor) describe() api.Branch { return repo.BranchView(a.view().row) }
