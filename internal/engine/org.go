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
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/network"
	"github.com/ramet-vm/ramet/internal/output"
	"github.com/ramet-vm/ramet/internal/store"
	"github.com/ramet-vm/ramet/internal/vfs"
	"github.com/ramet-vm/ramet/internal/webhook"
)

// Org is one tenant's branches. It is safe for concurrent use.
type Org struct {
	*Engine
	Webhooks *webhook.Hooks

	catalog *catalog.Org
	files   *vfs.Meter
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
	collecting       tokens
	swept            atomic.Int64 // the bytes stored after the last collection, or 0 if one is due anyway
	exports, imports tokens
	importing        sync.Map // the branches that have a log, and no row yet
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

// open recovers an org, and lets callers in. Of one whose removal was cut short,
// it finishes that and returns nil.
func (e *Engine) open(ctx context.Context, rows *catalog.Org) (_ *Org, err error) {
	t, err := readTerms(ctx, rows)
	if err != nil {
		return nil, err
	}
	if t.Removed {
		return nil, e.erase(ctx, rows)
	}
	o := &Org{
		Engine: e, catalog: rows, logger: e.cfg.Log.With("org", rows.ID), pace: rate.NewLimiter(rate.Inf, 0), preparing: make(chan struct{}, 1),
		collecting: make(tokens, 1), exports: make(tokens, maxTransfers), imports: make(tokens, maxTransfers),
		actors: map[string]*actor{}, listeners: map[portKey]func(){}, expiries: map[string]time.Time{}, rescheduled: make(chan struct{}, 1),
	}
	dir := filepath.Join(e.cfg.Dir, rows.ID)
	if o.files, err = vfs.NewMeter(dir, e.cfg.Space); err != nil {
		return nil, err
	}
	if o.store, err = store.Open(o.files, filepath.Join(dir, "packs"), rows.Key, e.cfg.Pages); err != nil {
		return nil, err
	}
	o.logs, o.metrics = output.NewLogs(o.files, filepath.Join(dir, "output"), rows.Key), o.newMetrics()
	o.Webhooks = webhook.New(rows, e.cfg.Host.Network.Transport(o.rules.Load), o.logger, o.metrics.countAttempt)
	o.life, o.end = context.WithCancelCause(context.Background())
	o.setTerms(t)
	keys, err := rows.APIKeys(ctx)
	if err == nil {
		err = o.readRules(ctx)
	}
	if err == nil {
		err = o.recover(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("recover the org %s: %w", rows.ID, err), o.close(err))
	}
	o.workers.Go(o.expire)
	o.workers.Go(o.tidy)
	o.workers.Go(o.collectRegularly)
	o.workers.Go(func() { o.Webhooks.Run(o.life) })
	e.mu.Lock()
	defer e.mu.Unlock()
	e.orgs[rows.ID] = o
	for _, k := range keys {
		e.admit(k)
	}
	return o, nil
}

// recover settles the branches whose VMs died with an earlier daemon.
func (o *Org) recover(ctx context.Context) error {
	rows, err := o.catalog.Branches(ctx, false)
	if err != nil {
		return err
	}
	untold, err := o.undoCreations(ctx, rows)
	if err != nil {
		return err
	}
	crashed := api.Errorf(api.CodeInterrupted, "the daemon ended while the machine ran").
		WithHint("The branch is back at its last commit. Look at it before you run a command again.")
	for _, row := range rows {
		a := o.newActor(row, api.StateHibernated)
		if untold[row.ID] {
			a.discard(ctx)
		} else if row.State != api.StateHibernated {
			a.bury(ctx, crashed)
		}
		a.done()
	}
	for _, row := range rows {
		if untold[row.ID] {
			continue
		}
		o.scheduleExpiry(row)
		for _, port := range row.Ports {
			if _, err := o.listen(row.ID, port); err != nil {
				o.logger.Error("cannot publish a port", "branch", row.ID, "error", err)
			}
		}
	}
	return nil
}

// undoCreations frees the keys of the calls that did not make all of their
// branches, and returns the branches that those calls leave.
func (o *Org) undoCreations(ctx context.Context, rows []catalog.Branch) (map[string]bool, error) {
	untold := map[string]bool{}
	for _, row := range rows {
		if row.State != api.StateCreating {
			continue
		}
		untold[row.ID] = true
		receipt, err := o.catalog.Receipt(ctx, row.Key)
		if err == nil && slices.Contains(receipt.Branches, row.ID) {
			for _, id := range receipt.Branches {
				untold[id] = true
			}
			err = o.catalog.DeleteReceipt(ctx, row.Key)
		}
		if err != nil && !errors.Is(err, catalog.ErrNotFound) {
			return nil, err
		}
	}
	return untold, nil
}

// tidy forgets old receipts and deliveries, until the org closes.
func (o *Org) tidy() {
	for {
		if err := o.catalog.Forget(o.life, time.Now().Add(-keyLife), time.Now().Add(-webhook.Retention)); err != nil && o.life.Err() == nil {
			o.logger.Error("cannot forget old receipts", "error", err)
		}
		select {
		case <-o.life.Done():
			return
		case <-time.After(time.Hour):
		}
	}
}

// close ends the org's calls and kills its VMs. Nobody may be able to enter it.
func (o *Org) close(why error) error {
	o.end(why)
	killAll := func() {
		for _, a := range o.useActors() {
			a.kill()
			a.done()
		}
	}
	killAll()
	o.calls.Wait()
	killAll()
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
