package engine

import (
	"cmp"
	"context"
)

// minSweepBytes is how much recovery points may leave behind before any is freed ahead of the
// regular collection. docs/storage.md states the rule.
const minSweepBytes = 256 << 20

// noteSuperseded counts bytes that a recovery point has stored, and that the next will make
// garbage. Once there are enough, it has them freed.
func (o *Org) noteSuperseded(bytes int64) {
	// A sweep reads all that the org keeps, so it waits for a share of that, unless room is short.
	used := o.files.Bytes()
	room := o.cfg.Space.Free() - o.cfg.MinFree.Disk
	if quota := o.terms.Load().Quotas.StoredBytes; quota > 0 {
		room = min(room, quota-used)
	}
	if o.superseded.Add(bytes) < min(max(cmp.Or(o.cfg.SweepBytes, minSweepBytes), used/8), room/2) || o.sweeping.Swap(true) {
		return
	}
	o.workers.Go(func() {
		defer o.sweeping.Store(false)
		if err := o.sweep(o.life); err != nil && o.life.Err() == nil {
			o.logger.Error("cannot free old recovery points", "error", err)
		}
	})
}

// sweep frees the pages that no row names. Unlike a collection, it removes no row.
func (o *Org) sweep(ctx context.Context) error {
	resume, err := o.pauseGC(ctx)
	if err != nil {
		return err
	}
	defer resume()
	_, _, err = o.collectPages(ctx)
	return err
}
