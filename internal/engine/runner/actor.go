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
	"github.com/ramet-vm/ramet/internal/engine/record"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/engine/volumes"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// actor owns one branch. It feeds events to the branch's state machine, and runs each action that
// the state machine asks for in a goroutine. A branch with no VM and no work has no goroutine.
type actor struct {
	runner *Runner
	repo   *repo.Repo
	logger *slog.Logger
	id     string
	users  int // Guarded by actorTable.mu.

	record    *record.Record // What the catalog says of the branch. Its writer is the action under way.
	committer *committer     // Stores the VM.
	saved     savedWork      // How much of the VM's work is stored.
	presence  presence       // Who uses the branch.

	// Only actions use these, and one action runs at a time.
	log     *output.Log     // The branch's output, once it has had a VM.
	prelude prelude         // Nil once it has run, and for a branch that has none.
	seat    *admission.Seat // Taken before a VM starts, and nil while the branch has no place.
	report  branch.Finished // What the action under way will tell the state machine.
	// firstVolumes are those of a spawn, until its first VM has them.
	firstVolumes []volumes.Source
	// listenersReopened is closed once the VM has the listeners of earlier VMs. It is nil if there were none.
	listenersReopened <-chan struct{}

	hasLeft     atomic.Bool               // The branch was handed over to another host.
	forcedSleep atomic.Pointer[api.Error] // Why Ramet made the branch sleep, for those who wait for its commands.
	flushDue    atomic.Bool               // A goroutine of flushLater is waiting.

	// mu guards the fields below, and comes before actorTable.mu and the record's lock. No I/O is done
	// under it. Only actions change machine, so they may read it without the lock.
	mu            sync.Mutex
	machine       vmhost.VM // Nil while the branch has no VM.
	vm            branch.VM // The state machine's number for machine.
	state         branch.State
	listeners     []*Listener // The open ones, oldest first.
	requests      map[uint64]*request
	lastRequestID uint64
	cancelAction  func(branch.Cancel) // Cancels the action under way.
	changed       chan struct{}       // Closed and replaced at every event and every write.
	retainsItself bool                // The actor counts as one of its own users, since it has work.
}

// newActor returns an actor for a branch that has none. The caller must then add it to r.actors.
func (r *Runner) newActor(row catalog.Branch, phase api.State) *actor {
	a := &actor{
		runner:   r,
		repo:     r.repo,
		logger:   r.cfg.Log.With("branch", row.ID),
		id:       row.ID,
		presence: presence{epoch: time.Now()},
		state:    branch.New(phase, row.Active),
		requests: map[uint64]*request{},
		changed:  make(chan struct{}),
	}
	// Present and Changed take a.mu, so the record must not write or postpone under that lock.
	a.record = record.New(record.Config{
		Repo: r.repo,
		Log:  a.logger,
		Present: func() (api.State, time.Duration) {
			now := a.view()
			return now.stateToStore, now.row.Active
		},
		Written: r.noteWritten,
		Changed: func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.notify()
		},
		RetryLater: a.flushLater,
	}, row)
	a.committer = &committer{actor: a, record: a.record, saved: &a.saved}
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
		a.presence.touch()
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
	if errors.Is(err, seal.ErrDamaged) && !strings.Contains(err.Error(), a.record.Row().Head) {
		return fmt.Errorf("commit %s: %w", a.record.Row().Head, err)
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
	hasWork := !a.state.AtRest() || a.record.HasPostponed()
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

// retryPeriod is how often a branch tries again to write what it could not.
const retryPeriod = 5 * time.Second

// flushLater retries the record's postponed write after retryPeriod, unless the org closes first.
func (a *actor) flushLater() {
	if a.flushDue.Swap(true) {
		return
	}
	a.retain()
	a.background(func() {
		defer a.done()
		select {
		case <-a.orgContext().Done():
		case <-time.After(retryPeriod):
			a.flushDue.Store(false)
			a.tell(branch.Flush)
		}
	})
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
	machine      vmhost.VM // Nil while the branch has no VM.
	row          catalog.Branch
	unrecorded   time.Duration   // The part of the active time that is not stored.
	stateToStore api.State       // The state that the row is to be written with.
	atRest       bool            // The state machine has nothing to do.
	changed      <-chan struct{} // Closed once the view is out of date.
}

func (a *actor) view() view {
	a.mu.Lock()
	defer a.mu.Unlock()
	v := view{machine: a.machine, stateToStore: a.state.Stored(), atRest: a.state.AtRest(), changed: a.changed}
	v.row = a.record.Row()
	v.row.State = a.state.Phase
	active := a.state.Active(time.Now())
	v.unrecorded = active - v.row.Active
	v.row.Active = active
	return v
}

// phase returns the branch's present state.
func (a *actor) phase() api.State { return a.view().row.State }

// describe returns the branch as users see it now.
func (a *actor) describe() api.Branch { return repo.BranchView(a.view().row) }
