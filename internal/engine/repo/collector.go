package repo

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/workers"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// CatalogRoom is the disk space that one transaction of the catalog may need.
const CatalogRoom = 4 << 20

// minSweepBytes is how much garbage recovery points may leave before any of it is freed ahead of
// the regular collection.
const minSweepBytes = 256 << 20

// CollectorConfig is what a Collector works with.
type CollectorConfig struct {
	Repo    *Repo
	Budget  *admission.Budget
	Space   *vfs.Space
	Workers *workers.Group
	Log     *slog.Logger
	// Interval is the time between regular collections, or zero for none.
	Interval time.Duration
	// SweepBytes takes the place of minSweepBytes, unless it is zero.
	SweepBytes int64
}

// Collector frees what no living branch, tag or hold keeps. Machines run on meanwhile. It is safe
// for concurrent use.
type Collector struct {
	cfg        CollectorConfig
	repo       *Repo
	beforeEach []func(context.Context) error

	// turn is held while a collection runs, or while none may. Commits and reads never wait for it.
	turn *semaphore.Weighted
	// backups counts the backups under way, which have hard links to the org's files.
	backups atomic.Int64
	// superseded counts the bytes given to NoteShortLived since pages were last collected.
	superseded atomic.Int64
	sweeping   atomic.Bool
}

// NewCollector returns a Collector, and starts nothing.
func NewCollector(cfg CollectorConfig) *Collector {
	return &Collector{cfg: cfg, repo: cfg.Repo, turn: semaphore.NewWeighted(1)}
}

// BeforeEach adds steps that run at the start of each collection, in which other parts give up
// what they no longer need. It must be called before the first collection.
func (c *Collector) BeforeEach(steps ...func(context.Context) error) {
	c.beforeEach = append(c.beforeEach, steps...)
}

// Pause waits until no collection runs on any host, and lets none start until resume is called.
func (c *Collector) Pause(ctx context.Context) (resume func(), err error) {
	if c.turn.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	unlock, err := c.repo.sharing.Locks.Lock(ctx, CollectLock)
	if err != nil {
		c.turn.Release(1)
		return nil, err
	}
	return func() {
		unlock()
		c.turn.Release(1)
	}, nil
}

// BeginBackup keeps collections from shortening any file in place, until end is called.
func (c *Collector) BeginBackup() (end func()) {
	c.backups.Add(1)
	return func() {
		c.backups.Add(-1)
		// A collection may have left logs untrimmed meanwhile.
		c.repo.NoteGarbage()
	}
}

// Collect frees all garbage now, as `ramet gc` asks.
func (c *Collector) Collect(ctx context.Context) (api.Collected, error) { return c.collect(ctx, 0) }

// Run does the regular collections until ctx ends.
func (c *Collector) Run(ctx context.Context) {
	// Without an interval the channel is nil, and never fires.
	ticks := time.Tick(c.cfg.Interval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := c.CollectRegularly(ctx); err != nil && ctx.Err() == nil {
			c.cfg.Log.Error("cannot collect", "error", err)
		}
	}
}

// CollectRegularly does one regular collection, unless those are turned off, or Locks says that
// a host has paused collections. It spares a released branch for one interval, in which the
// branch can be forked.
func (c *Collector) CollectRegularly(ctx context.Context) error {
	busy, err := c.repo.sharing.Locks.IsLocked(ctx, CollectLock)
	if err != nil || busy || c.cfg.Interval == 0 {
		return err
	}
	got, err := c.collect(ctx, c.cfg.Interval)
	if got != (api.Collected{}) {
		c.cfg.Log.Info("collected", "branches", got.Branches, "commits", got.Commits, "expired", got.Expired, "bytes", got.FreedBytes)
	}
	return err
}

// collect removes rows first, so that a crash leaves only bytes that nothing names. It spares the
// branches that were released less than grace ago.
func (c *Collector) collect(ctx context.Context, grace time.Duration) (got api.Collected, err error) {
	resume, err := c.Pause(ctx)
	if err != nil {
		return got, err
	}
	defer resume()
	for _, step := range c.beforeEach {
		err = errors.Join(err, step(ctx))
	}
	if err != nil {
		return got, err
	}

	garbage := c.repo.sharing.Garbage
	bytesAfterLast, err := garbage.SwapBytesAfterCollection(ctx, 0)
	if err != nil {
		return got, err
	}
	hasUnnamedGarbage := c.repo.hasUnnamedGarbage.Swap(false)
	if got, err = c.repo.Catalog.Collect(ctx, grace); err != nil {
		return got, err
	}
	// A regular collection does not read the pages of an idle org again.
	idle := got == (api.Collected{}) && !hasUnnamedGarbage && bytesAfterLast == c.repo.files.Bytes()
	if grace > 0 && idle {
		_, err = garbage.SwapBytesAfterCollection(ctx, bytesAfterLast)
		return got, err
	}
	got.FreedBytes, err = c.freeBytes(ctx)
	return got, err
}

// freeBytes frees the output and the pages that no row names.
func (c *Collector) freeBytes(ctx context.Context) (freed int64, err error) {
	garbage := c.repo.sharing.Garbage
	if err := garbage.BeforeTrim(ctx); err != nil {
		return 0, err
	}
	logBytes, someHeld, err := c.trimLogs(ctx)
	if err != nil {
		return 0, err
	}
	pageBytes, bytesLeft, err := c.collectPages(ctx)
	freed = logBytes + pageBytes
	if err != nil {
		return freed, err
	}
	if someHeld {
		// The next collection must trim the logs that were left, even if the org is idle until then.
		bytesLeft = 0
	}
	if _, err := garbage.SwapBytesAfterCollection(ctx, bytesLeft); err != nil {
		return freed, err
	}
	return freed, c.repo.Catalog.Shrink(ctx)
}

// collectPages frees the pages that nothing names or holds, and returns the org's bytes after that.
// The caller has paused other collections.
func (c *Collector) collectPages(ctx context.Context) (freed, left int64, err error) {
	// A collection writes before it frees, so on a full disk it needs the space that was kept back.
	c.cfg.Space.MakeRoom(vfs.ReserveBytes - CatalogRoom)
	defer c.cfg.Space.Refill()
	c.superseded.Store(0)
	garbage := c.repo.sharing.Garbage
	before := c.repo.files.Bytes()
	freed, err = c.repo.Store.Collect(ctx, func() ([]store.Volume, error) { return garbage.Roots(ctx) })
	if err != nil {
		return freed, 0, err
	}
	left, err = garbage.Recount(ctx, before-freed)
	return freed, left, err
}

// NoteShortLived counts stored bytes that are garbage or will be soon: those of a recovery point, or of
// a build's unfinished step. Once there are enough, it starts a sweep in the background.
func (c *Collector) NoteShortLived(bytes int64) {
	// A sweep reads all that the org keeps, so it waits for a share of that, unless room is short.
	worthASweep := max(cmp.Or(c.cfg.SweepBytes, minSweepBytes), c.repo.files.Bytes()/8)
	worthASweep = min(worthASweep, c.cfg.Budget.Room()/2)
	if c.superseded.Add(bytes) < worthASweep || c.sweeping.Swap(true) {
		return
	}
	c.cfg.Workers.Go(func() {
		defer c.sweeping.Store(false)
		ctx := c.cfg.Workers.Context()
		if err := c.sweep(ctx); err != nil && ctx.Err() == nil {
			c.cfg.Log.Error("cannot free short-lived pages", "error", err)
		}
	})
}

// sweep frees the pages that no row names. Unlike a collection, it removes no row.
func (c *Collector) sweep(ctx context.Context) error {
	resume, err := c.Pause(ctx)
	if err != nil {
		return err
	}
	defer resume()
	_, _, err = c.collectPages(ctx)
	return err
}
