package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// tokens is a semaphore.
type tokens chan struct{}

func (t tokens) take(ctx context.Context) (give func(), err error) {
	select {
	case t <- struct{}{}:
		return func() { <-t }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// pauseGC waits until no collection runs, and lets none start before resume.
func (o *Org) pauseGC(ctx context.Context) (resume func(), err error) {
	give, err := o.collecting.take(ctx)
	if err != nil {
		return nil, err
	}
	unlock, err := o.lock(ctx, collectLock)
	if err != nil {
		give()
		return nil, err
	}
	return func() {
		unlock()
		give()
	}, nil
}

// GC frees what no living branch or tag keeps.
func (o *Org) GC(ctx context.Context) (api.Collected, error) { return o.collect(ctx, 0) }

// collectRegularly leaves a released branch for one interval, in which it can be forked.
func (o *Org) collectRegularly() {
	for every := time.Tick(o.cfg.GCInterval); ; {
		select {
		case <-o.life.Done():
			return
		case <-every:
		}
		if err := o.collectDue(o.life); err != nil && o.life.Err() == nil {
			o.logger.Error("cannot collect", "error", err)
		}
	}
}

func (o *Org) collectDue(ctx context.Context) error {
	got, err := o.collect(ctx, o.cfg.GCInterval)
	if got != (api.Collected{}) {
		o.logger.Info("collected", "branches", got.Branches, "commits", got.Commits, "expired", got.Expired, "bytes", got.FreedBytes)
	}
	return err
}

// CollectUnlessBusy is a fleet's regular collection.
func (o *Org) CollectUnlessBusy(ctx context.Context) error {
	if holder, err := o.catalog.Holder(ctx, collectLock); holder != 0 || err != nil || o.cfg.GCInterval == 0 {
		return err
	}
	return o.collectDue(ctx)
}

// swapSwept notes the bytes that were stored after a collection, or 0 if one is due anyway.
func (o *Org) swapSwept(ctx context.Context, bytes int64) (was int64, err error) {
	if o.fleet != nil {
		return o.catalog.SwapSwept(ctx, bytes)
	}
	return o.swept.Swap(bytes), nil
}

// collect frees rows first, so that a crash leaves only bytes that nothing names.
func (o *Org) collect(ctx context.Context, grace time.Duration) (got api.Collected, err error) {
	resume, err := o.pauseGC(ctx)
	if err != nil {
		return got, err
	}
	defer resume()
	if err := cmp.Or(o.dropStaleTemplates(ctx), o.releaseRetired(ctx)); err != nil {
		return got, err
	}
	o.forgetSurveys()
	before, err := o.swapSwept(ctx, 0)
	if err == nil {
		got, err = o.catalog.Collect(ctx, grace)
	}
	if err != nil {
		return got, err
	}
	if grace > 0 && got == (api.Collected{}) && before == o.files.Bytes() { // an idle org's pages are not read again
		_, err = o.swapSwept(ctx, before)
		return got, err
	}
	if o.fleet != nil {
		o.forgetLogs()
		if err := o.awaitUploads(ctx); err != nil {
			return got, err
		}
	}
	logs, someHeld, err := o.trimLogs(ctx)
	if err != nil {
		return got, err
	}
	pages, after, err := o.collectPages(ctx)
	got.FreedBytes = logs + pages
	if err != nil {
		return got, err
	}
	if someHeld {
		after = 0 // the next collection is due, even in an idle org
	}
	_, err = o.swapSwept(ctx, after)
	return got, cmp.Or(err, o.catalog.Shrink(ctx))
}

// collectPages frees the pages that nothing names or holds, and returns the org's bytes after that.
// The caller has paused other collections.
func (o *Org) collectPages(ctx context.Context) (freed, after int64, err error) {
	o.cfg.Space.Provide(vfs.ReserveBytes - CatalogRoom)
	defer o.cfg.Space.Refill()
	o.superseded.Store(0)
	before := o.files.Bytes()
	freed, err = o.store.Collect(ctx, func() ([]store.Volume, error) { return o.roots(ctx) })
	after = before - freed
	if err == nil && o.fleet != nil {
		after, err = o.recount(ctx)
	}
	return freed, after, err
}

// errLogHeld says that a log was left as it is, since an export has yet to read it.
var errLogHeld = errors.New("an export holds the log")

// trimLogs frees the output of released branches that none of their commits holds.
// It reports whether it had to leave some for an export.
func (o *Org) trimLogs(ctx context.Context) (freed int64, someHeld bool, err error) {
	ids, err := o.logs.Branches() // a row is older than its log, so a missing one was collected
	for i := 0; i < len(ids) && err == nil; i++ {
		var n int64
		n, err = o.trimLog(ctx, ids[i])
		freed += n
		if errors.Is(err, errLogHeld) {
			someHeld, err = true, nil
		}
	}
	return freed, someHeld, err
}

func (o *Org) trimLog(ctx context.Context, id string) (freed int64, err error) {
	if _, soon := o.importing.Load(id); soon {
		return 0, nil
	}
	if o.fleet != nil {
		if holder, err := o.catalog.Holder(ctx, importLock+id); holder != 0 || err != nil {
			return 0, err
		}
	}
	row, err := o.catalog.Branch(ctx, id)
	collected := errors.Is(err, catalog.ErrNotFound)
	if !collected && (err != nil || row.State != api.StateReleased) {
		return 0, err
	}
	held, err := o.logIsHeld(ctx, id)
	switch {
	case err != nil:
		return 0, err
	case held:
		return 0, errLogHeld
	case collected:
		return o.logs.Trim(id, 0)
	}
	keep, err := o.catalog.LastCommittedSeq(ctx, id)
	if err != nil {
		return 0, err
	}
	if keep > 0 && o.backups.Load() > 0 { // Truncating the file would also truncate a backup's hard link to it.
		return 0, nil
	}
	return o.logs.Trim(id, keep)
}
