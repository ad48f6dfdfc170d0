// Package runner runs an org's live branches on this host. Package branch decides what happens to a
// branch, and this package carries that out on VMs, the catalog and the output log.
//
// Each branch in use has an actor (actor.go), which does one action at a time (action.go). The longer
// jobs of those actions have a type each. A loader starts a VM, a settlement records a command's end, and
// a recovery takes a branch whose VM has ended back to where it was saved. The committer (commit.go)
// stores the VM, and package record writes the result.
//
// Runner holds the actors. Users' calls come in through the types that are built on it: Creator,
// Branches, Execs, Streams, Notes and Trials. Package access uses a branch's machine through a Visit.
package runner

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/engine/volumes"
	"github.com/ramet-vm/ramet/internal/engine/workers"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Config is what a Runner works with.
type Config struct {
	Repo      *repo.Repo
	Collector *repo.Collector
	Budget    *admission.Budget
	Booter    *boot.Booter
	Templates *boot.Templates
	Volumes   *volumes.Volumes
	Rules     *tenant.Rules
	Trust     *tenant.Trust
	Metrics   *tenant.Metrics
	Ownership Ownership
	Workers   *workers.Group
	Log       *slog.Logger
	// EventsAdded is called after a write that has added events.
	EventsAdded func()
}

// Observer follows the rows of the branches that are on this host. Its methods must not wait for
// the branch.
type Observer interface {
	// BranchArrived is called for a branch that this host has taken over, from an earlier daemon or
	// from another host.
	BranchArrived(catalog.Branch)
	// BranchChanged is called when a branch is created or released, or its settings change.
	BranchChanged(catalog.Branch)
	// BranchLeft is called for a branch that this host has given up to another.
	BranchLeft(id string)
}

// Runner holds the actors of one org. It is safe for concurrent use.
type Runner struct {
	cfg       Config
	repo      *repo.Repo
	host      *admission.Host
	actors    actorTable
	observers []Observer
	machines  atomic.Int64
}

// New returns a Runner without actors, which releases branches as they expire until cfg.Workers stops.
func New(cfg Config) *Runner {
	r := &Runner{cfg: cfg, repo: cfg.Repo, host: cfg.Budget.Host()}
	r.actors.byID = map[string]*actor{}
	expiries := newExpiries(r)
	r.Observe(expiries)
	cfg.Workers.Go(func() { expiries.run(cfg.Workers.Context()) })
	return r
}

// Observe adds an Observer. It must be called before any branch is used.
func (r *Runner) Observe(o Observer) { r.observers = append(r.observers, o) }

func (r *Runner) notifyChanged(row catalog.Branch) {
	for _, o := range r.observers {
		o.BranchChanged(row)
	}
}

// noteWritten counts an update that has become durable, and has its events delivered.
func (r *Runner) noteWritten(u catalog.Update) {
	r.cfg.Metrics.CountUpdate(u)
	if len(u.Events) > 0 {
		r.cfg.EventsAdded()
	}
}

// Machines returns the number of branches that have a VM.
func (r *Runner) Machines() int64 { return r.machines.Load() }

// eachActor calls do for every branch that is in use now.
func (r *Runner) eachActor(do func(*actor)) {
	for _, a := range r.actors.useAll() {
		do(a)
		a.done()
	}
}

// KillAll ends every VM without a commit. It does not wait.
func (r *Runner) KillAll() { r.eachActor((*actor).kill) }

// EnforceRules gives the org's current network rules to every machine.
func (r *Runner) EnforceRules() { r.eachActor((*actor).enforceRules) }

// HibernateAll starts, in group, to hibernate every branch for a stop of the daemon.
func (r *Runner) HibernateAll(ctx context.Context, group *errgroup.Group) {
	for _, a := range r.actors.useAll() {
		group.Go(func() error {
			defer a.done()
			if err := a.drain(ctx); err != nil {
				return fmt.Errorf("the daemon runs on, since it cannot hibernate %s: %w", a.id, err)
			}
			return nil
		})
	}
}

// UnrecordedUsage returns what each running machine has used since its branch's row was last written.
func (r *Runner) UnrecordedUsage() (usage []catalog.BranchUsage) {
	r.eachActor(func(a *actor) {
		if now := a.view(); now.machine != nil {
			used := tenant.UsageOf(now.row.Shape, now.unrecorded)
			usage = append(usage, catalog.BranchUsage{Branch: a.id, Name: now.row.Name, Labels: now.row.Labels, Usage: used})
		}
	})
	return usage
}

// WithLiveState returns a branch's row with what only its actor knows: its present state, the reason
// for that state, and its active time.
func (r *Runner) WithLiveState(row catalog.Branch) catalog.Branch {
	a := r.actors.use(row.ID)
	if a == nil {
		return row
	}
	defer a.done()
	live := a.view().row
	row.State = live.State
	row.Reason = live.Reason
	row.Active = live.Active
	return row
}

// Peek returns a living branch's state and its VM, which is nil if it has none. It does not wake the
// branch, and does not count as use of it.
func (r *Runner) Peek(ctx context.Context, ref string) (api.State, vmhost.VM, error) {
	a, err := r.findLiving(ctx, ref)
	if err != nil {
		return "", nil, err
	}
	defer a.done()
	now := a.view()
	return now.row.State, now.machine, nil
}

// ChangeRow stores a change to a branch's settings, and puts it into effect. It does not wake the branch.
func (r *Runner) ChangeRow(ctx context.Context, ref string, change func(*catalog.Branch) error) (api.Branch, error) {
	a, err := r.findLiving(ctx, ref)
	if err != nil {
		return api.Branch{}, err
	}
	defer a.done()
	err = a.exclusively(context.WithoutCancel(ctx), func(ctx context.Context) error {
		row := a.record.Row()
		err := change(&row)
		if err == nil {
			err = a.record.Write(ctx, catalog.Update{Branch: row})
		}
		// Observers are told after a failure too, so that they undo what change has begun.
		r.notifyChanged(a.record.Row())
		a.enforceRules()
		return err
	})
	return a.describe(), err
}
