// Package engine runs branches: it carries out the effects of their state
// machines on VMs, the catalog and the output log, and brings them back after a
// crash. Its methods take and return the API's types.
package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/vm/vfio"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Config is what an Engine works with. It closes none of it.
type Config struct {
	Host       Host
	Network    *network.Host // for webhooks and image pulls
	Builds     Builds
	Catalog    *catalog.Catalog
	Pages      *store.Cache
	Dir        string     // holds a folder for each org
	Agent      string     // the path of ramet-guest
	Space      *vfs.Space // of Dir
	Overcommit Overcommit
	GPUs       vfio.Pool
	MinFree    MinFree
	GCInterval time.Duration // zero for never
	SweepBytes int64         // the least garbage of recovery points that is freed ahead of that; zero for the default
	Log        *slog.Logger
	Region     string
	Fleet      *Fleet // nil for a host by itself
	// OpenFiles opens an org's folder. If it is nil, the folder is on the host's disk.
	OpenFiles func(dir string) (MeteredFS, error)
	// LendPort reports whether a guest may be published at a port of the host.
	LendPort func(ctx context.Context, port int) bool
}

// Engine is what the orgs of one daemon share. It is safe for concurrent use.
type Engine struct {
	cfg   Config
	fleet *fleet // nil outside one
	agent string // a digest of cfg.Agent

	started  time.Time
	capacity *capacity
	waking   chan struct{} // holds a token for each wake under way
	stopping atomic.Bool   // no VM may start

	admin  sync.Mutex // held while orgs or keys change
	closed bool       // under admin

	removals removals

	mu   sync.Mutex
	orgs map[string]*Org
	keys map[[sha256.Size]byte]*liveKey // by the digest of the secret
}

// New opens every org, and recovers its branches.
func New(ctx context.Context, cfg Config) (*Engine, error) {
	agent, err := digestFile(cfg.Agent)
	if err != nil {
		return nil, err
	}
	if cfg.OpenFiles == nil {
		cfg.OpenFiles = func(dir string) (MeteredFS, error) { return vfs.NewMeter(dir, cfg.Space) }
	}
	e := &Engine{cfg: cfg, agent: agent, started: time.Now(), orgs: map[string]*Org{}, keys: map[[sha256.Size]byte]*liveKey{}}
	e.waking = make(chan struct{}, runtime.GOMAXPROCS(0))
	if e.capacity, err = newCapacity(cfg.Overcommit, cfg.GPUs); err != nil {
		return nil, err
	}
	if cfg.Fleet != nil {
		e.joinFleet(*cfg.Fleet)
	}
	if _, err := cfg.Catalog.Org(ctx, api.DefaultOrg); err != nil {
		return nil, err
	}
	all, err := cfg.Catalog.Orgs(ctx)
	for i := 0; i < len(all) && err == nil; i++ {
		_, err = e.open(ctx, all[i])
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// everyOrg returns the orgs, by id.
func (e *Engine) everyOrg() []*Org {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.SortedFunc(maps.Values(e.orgs), func(a, b *Org) int { return strings.Compare(a.ID(), b.ID()) })
}

// Stopping reports whether the engine lets no machine start.
func (e *Engine) Stopping() bool { return e.stopping.Load() }

// parallel bounds how many VMs one call starts or commits at a time.
func parallel() int { return 2 * runtime.GOMAXPROCS(0) }

// everyActor calls do for each branch that may have a VM, and returns the first error.
func (e *Engine) everyActor(do func(*actor) error) error {
	e.admin.Lock()
	defer e.admin.Unlock()
	var group errgroup.Group
	group.SetLimit(parallel())
	for _, o := range e.everyOrg() {
		for _, a := range o.useActors() {
			group.Go(func() error {
				defer a.done()
				return do(a)
			})
		}
	}
	return group.Wait()
}

// stopMessage marks the commits that Stop makes.
const stopMessage = "the daemon stopped"

// Stop hibernates every branch, and lets none wake. If one cannot be committed,
// it says so and the engine carries on.
func (e *Engine) Stop(ctx context.Context) (err error) {
	e.stopping.Store(true)
	if drained := e.Draining(); e.fleet != nil {
		_ = e.setDraining(ctx, true) // or the others are refused, and choose again
		defer func() {
			if err != nil {
				_ = e.setDraining(ctx, drained) // as the next heartbeat does
			}
		}()
	}
	err = e.everyActor(func(a *actor) error {
		if err := a.drain(ctx); err != nil {
			return fmt.Errorf("the daemon runs on, since it cannot hibernate %s: %w", a.id, err)
		}
		return nil
	})
	if err == nil {
		err = e.upload(ctx)
	}
	if err != nil {
		e.stopping.Store(false)
	}
	return err
}

// drain hibernates the branch for a stop of the daemon or a drain of its host. It fails only if
// the branch is left with a VM.
func (a *actor) drain(ctx context.Context) error {
	err := a.ask(ctx, branch.Drain, &task{message: stopMessage})
	if !a.alive() {
		return nil
	}
	return err
}

// Close kills the VMs that Stop left. No call may be under way.
func (e *Engine) Close() (err error) {
	e.admin.Lock()
	e.closed = true
	e.admin.Unlock()
	e.stopping.Store(true)
	for _, o := range e.everyOrg() {
		err = errors.Join(err, o.close(ErrStopping))
	}
	e.removals.closers.Wait()
	return err
}
