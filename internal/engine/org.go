package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/tenant/webhook"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Org is one tenant's branches. It is safe for concurrent use.
type Org struct {
	*Engine
	Webhooks *webhook.Hooks

	catalog *catalog.Org
	files   MeteredFS
	shared  *sharedFiles // the same, in a fleet
	store   *store.Store
	logs    *output.Logs
	logger  *slog.Logger
	metrics metrics
	flights flights

	life    context.Context // ends at close
	end     context.CancelCauseFunc
	calls   sync.WaitGroup // grows under Engine.mu
	workers sync.WaitGroup

	terms                         atomic.Pointer[terms]
	budget                        budget
	pace                          *rate.Limiter
	machines, keyedCalls, watches atomic.Int64

	preparing chan struct{} // holds a token while a template is made
	task      atomic.Pointer[api.Task]
	// collecting holds a token while a collection runs, or none may. Nothing else waits for it.
	collecting               tokens
	swept                    atomic.Int64 // for swapSwept
	backups                  atomic.Int64 // under way, which have links to its files
	superseded               atomic.Int64 // the bytes that recovery points have stored since pages were last collected
	sweeping                 atomic.Bool
	exports, imports, copies *slots
	surveys                  surveys
	heldLogs                 logHolds
	importing                sync.Map // the branches that have a log, and no row yet
	// rooting is held shared from a template's lookup until a commit has its
	// volumes, so that it is not dropped in between.
	rooting sync.RWMutex
	// These are for a fleet. moving is held while a branch comes to this host or leaves it.
	moving    gates
	locks     locks
	witnessed witnessed
	revision  int64 // of the settings and keys that it has, under Engine.admin

	sharing sync.Mutex // held while a shared key is made

	ruling      sync.Mutex                    // held while rules change
	rules       atomic.Pointer[network.Rules] // without a branch's own
	rescheduled chan struct{}                 // tells of a new expiry

	mu        sync.Mutex
	actors    map[string]*actor    // the branches that have a VM, work or a watcher
	listeners map[portKey]func()   // each stops one
	expiries  map[string]time.Time // by branch
}

// MeteredFS holds an org's files, and counts their bytes.
type MeteredFS interface {
	vfs.FS
	Bytes() int64
}

// open recovers an org, and lets callers in. Of one whose removal was cut short,
// it finishes that and returns nil.
func (e *Engine) open(ctx context.Context, rows *catalog.Org) (_ *Org, err error) {
	t, err := readTerms(ctx, rows)
	if err != nil {
		return nil, err
	}
	if t.Removed && e.fleet != nil { // which another host may still be erasing
		return nil, nil
	} else if t.Removed {
		if err := e.erase(ctx, rows); err != nil { // which must not keep the other orgs closed
			e.cfg.Log.Error("cannot erase an org", "error", err)
		}
		return nil, nil
	}
	o := &Org{
		Engine: e, catalog: rows, revision: rows.Revision, logger: e.cfg.Log.With("org", rows.ID), pace: rate.NewLimiter(rate.Inf, 0), preparing: make(chan struct{}, 1),
		collecting: make(tokens, 1), exports: newSlots(maxTransfers), imports: newSlots(maxTransfers), copies: newSlots(maxCopies),
		actors: map[string]*actor{}, listeners: map[portKey]func(){}, expiries: map[string]time.Time{}, rescheduled: make(chan struct{}, 1),
	}
	dir := filepath.Join(e.cfg.Dir, rows.ID)
	if e.fleet != nil {
		o.shared = &sharedFiles{Bucket: e.fleet.Bucket}
		o.shared.total.Store(rows.StoredBytes)
		o.files, dir = o.shared, SharedFolder(rows.ID)
	} else if o.files, err = e.cfg.OpenFiles(dir); err != nil {
		return nil, err
	}
	if o.store, err = store.Open(o.files, filepath.Join(dir, "packs"), rows.Key, e.cfg.Pages); err != nil {
		return nil, err
	}
	o.logs, o.metrics = output.NewLogs(o.files, filepath.Join(dir, "output"), rows.Key), o.newMetrics()
	o.Webhooks = webhook.New(rows, e.cfg.Network.Transport(o.rules.Load), o.logger, o.metrics.countAttempt)
	o.life, o.end = context.WithCancelCause(context.Background())
	o.setTerms(t)
	keys, err := rows.APIKeys(ctx)
	if err == nil {
		err = o.readRules(ctx)
	}
	if err == nil && e.fleet == nil { // a host that joins owns nothing
		err = o.recover(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("recover the org %s: %w", rows.ID, err), o.close(err))
	}
	o.workers.Go(o.expire)
	if e.fleet == nil { // or they are jobs
		o.workers.Go(o.tidy)
		o.workers.Go(o.collectRegularly)
		o.workers.Go(func() { o.Webhooks.Run(o.life) })
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.orgs[rows.ID] = o
	for _, k := range keys {
		e.admit(k)
	}
	return o, nil
}

// tidy forgets old receipts and deliveries, until the org closes.
func (o *Org) tidy() {
	for {
		if err := o.forgetOld(o.life); err != nil && o.life.Err() == nil {
			o.logger.Error("cannot forget old receipts", "error", err)
		}
		select {
		case <-o.life.Done():
			return
		case <-time.After(time.Hour):
		}
	}
}

func (o *Org) forgetOld(ctx context.Context) error {
	return o.catalog.Forget(ctx, time.Now().Add(-keyLife), time.Now().Add(-webhook.Retention))
}

func (o *Org) killAll() {
	for _, a := range o.useActors() {
		a.kill()
		a.done()
	}
}

// close ends the org's calls and kills its VMs. Nobody may be able to enter it.
func (o *Org) close(why error) error {
	o.end(why)
	o.killAll()
	o.calls.Wait()
	o.killAll()
	o.workers.Wait()
	return o.store.Close()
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

// ID returns the org's.
func (o *Org) ID() string { return o.catalog.ID }

// Machines returns the number of resident VMs.
func (o *Org) Machines() int { return int(o.machines.Load()) }

// Task returns the slow preparation under way, or nil.
func (o *Org) Task() *api.Task { return o.task.Load() }
