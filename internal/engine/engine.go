// Package engine runs branches: it carries out the effects of their state
// machines on VMs, the catalog and the output log, and brings them back after a
// crash. Its methods take and return the API's types.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/network"
	"github.com/ramet-vm/ramet/internal/output"
	"github.com/ramet-vm/ramet/internal/store"
	"github.com/ramet-vm/ramet/internal/vfs"
)

// Config is what an Engine works with. It closes none of it.
type Config struct {
	Host       machine.Host
	Catalog    *catalog.Catalog
	Dir        string // holds a folder for each org
	Cache      string // holds built images
	Agent      string // the path of ramet-guest
	Overcommit Overcommit
	Log        *slog.Logger
}

// Engine is what the orgs of one daemon share. It is safe for concurrent use.
type Engine struct {
	cfg   Config
	agent string // a digest of cfg.Agent

	started   time.Time
	life      context.Context // ends at Close
	end       context.CancelFunc
	capacity  *capacity
	preparing chan struct{} // holds a token while a template is made
	task      atomic.Pointer[api.Task]
	machines  atomic.Int64
	stopping  atomic.Bool // no VM may start
	workers   sync.WaitGroup

	mu   sync.Mutex
	orgs map[string]*Org
}

// Org is one tenant's branches. It is safe for concurrent use.
type Org struct {
	*Engine
	catalog *catalog.Org
	store   *store.Store
	logs    *output.Logs

	collecting sync.Mutex
	// rooting is held shared from a template's lookup until a commit has its
	// volumes, so that it is not dropped in between.
	rooting sync.RWMutex

	ruling      sync.Mutex                    // held while rules change
	rules       atomic.Pointer[network.Rules] // without a branch's own
	rescheduled chan struct{}                 // tells of a new expiry

	mu        sync.Mutex
	actors    map[string]*actor    // the branches that have a VM, work or a watcher
	listeners map[portKey]func()   // each stops one
	expiries  map[string]time.Time // by branch
}

// New returns an engine with no org open.
func New(cfg Config) (*Engine, error) {
	agent, err := digestFile(cfg.Agent)
	if err != nil {
		return nil, err
	}
	e := &Engine{cfg: cfg, agent: agent, started: time.Now(), preparing: make(chan struct{}, 1), orgs: map[string]*Org{}}
	if e.capacity, err = newCapacity(cfg.Overcommit); err != nil {
		return nil, err
	}
	e.life, e.end = context.WithCancel(context.Background())
	return e, nil
}

// Org opens an org, making it if need be, and recovers its branches.
func (e *Engine) Org(ctx context.Context, id string) (*Org, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if o := e.orgs[id]; o != nil {
		return o, nil
	}
	rows, err := e.cfg.Catalog.Org(ctx, id)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(e.cfg.Dir, id)
	pages, err := store.Open(vfs.OS{}, filepath.Join(dir, "packs"), rows.Key)
	if err != nil {
		return nil, err
	}
	o := &Org{
		Engine: e, catalog: rows, store: pages, actors: map[string]*actor{},
		logs:      output.NewLogs(vfs.OS{}, filepath.Join(dir, "output"), rows.Key),
		listeners: map[portKey]func(){}, expiries: map[string]time.Time{}, rescheduled: make(chan struct{}, 1),
	}
	if err = o.readRules(ctx); err == nil {
		err = o.recover(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("recover branches: %w", err), pages.Close())
	}
	e.orgs[id] = o
	e.workers.Go(o.expire)
	return o, nil
}

// recover settles the branches whose VMs died with an earlier daemon.
func (o *Org) recover(ctx context.Context) error {
	rows, err := o.catalog.Branches(ctx, false)
	if err != nil {
		return err
	}
	crashed := api.Errorf(api.CodeInterrupted, "the daemon ended while the machine ran").
		WithHint("The branch is back at its last commit. Look at it before you run a command again.")
	for _, row := range rows {
		if row.State == api.StateHibernated {
			continue
		}
		a := o.newActor(row, api.StateHibernated)
		a.bury(ctx, crashed)
		if row.State == api.StateCreating { // nobody was told of it
			a.discard(ctx)
		}
		a.done()
	}
	for _, row := range rows {
		if row.State != api.StateCreating {
			o.scheduleExpiry(row)
		}
		for _, port := range row.Ports {
			if _, err := o.listen(row.ID, port); err != nil {
				o.cfg.Log.Error("cannot publish a port", "branch", row.ID, "error", err)
			}
		}
	}
	return nil
}

// useActors returns every actor, each of which the caller must give up with done.
func (o *Org) useActors() []*actor {
	o.mu.Lock()
	defer o.mu.Unlock()
	actors := slices.Collect(maps.Values(o.actors))
	for _, a := range actors {
		a.users++
	}
	return actors
}

// Machines returns the number of resident VMs.
func (e *Engine) Machines() int { return int(e.machines.Load()) }

// Task returns the slow preparation under way, or nil.
func (e *Engine) Task() *api.Task { return e.task.Load() }

// parallel bounds how many VMs one call starts or commits at a time.
func parallel() int { return 2 * runtime.GOMAXPROCS(0) }

// everyActor calls do for each branch that may have a VM, and returns the first error.
func (e *Engine) everyActor(do func(*actor) error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(parallel())
	for _, o := range e.orgs {
		for _, a := range o.useActors() {
			group.Go(func() error {
				defer a.done()
				return do(a)
			})
		}
	}
	return group.Wait()
}

// Stop hibernates every branch, and lets none wake. If one cannot be committed,
// it says so and the engine carries on.
func (e *Engine) Stop(ctx context.Context) error {
	e.stopping.Store(true)
	err := e.everyActor(func(a *actor) error {
		verb := branch.Hibernate
		if a.phase() == api.StateCreating {
			verb = branch.Release
		}
		err := a.ask(ctx, verb, nil)
		if state := a.phase(); err != nil && (state == api.StateRunning || state == api.StateSuspended) && a.alive() {
			return fmt.Errorf("hibernate %s: %w", a.id, err)
		}
		return nil
	})
	if err != nil {
		e.stopping.Store(false)
	}
	return err
}

// Close kills the VMs that Stop left. No call may be under way.
func (e *Engine) Close() (err error) {
	e.stopping.Store(true)
	e.end()
	_ = e.everyActor(func(a *actor) error {
		a.kill()
		return nil
	})
	e.workers.Wait()
	for _, o := range e.orgs {
		err = errors.Join(err, o.store.Close())
	}
	return err
}
