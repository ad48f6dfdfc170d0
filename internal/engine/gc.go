package engine

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/store"
)

// GC frees what no living branch or tag reaches: rows first, so that a crash
// leaves only bytes that nothing names.
func (o *Org) GC(ctx context.Context) (got api.Collected, err error) {
	o.collecting.Lock()
	defer o.collecting.Unlock()
	if err := o.dropStaleTemplates(ctx); err != nil {
		return got, err
	}
	if got.Commits, got.Branches, err = o.catalog.Collect(ctx); err != nil {
		return got, err
	}
	logs, err := o.trimLogs(ctx)
	if err != nil {
		return got, err
	}
	pages, err := o.store.Collect(ctx, func() ([]store.Volume, error) { return o.catalog.Volumes(ctx) })
	if got.FreedBytes = logs + pages; err != nil {
		return got, err
	}
	return got, o.catalog.Shrink(ctx)
}

// trimLogs frees the output of released branches that none of their commits holds.
func (o *Org) trimLogs(ctx context.Context) (freed int64, err error) {
	ids, err := o.logs.Branches() // a row is older than its log, so a missing one was collected
	for i := 0; i < len(ids) && err == nil; i++ {
		var n int64
		n, err = o.trimLog(ctx, ids[i])
		freed += n
	}
	return freed, err
}

func (o *Org) trimLog(ctx context.Context, id string) (freed int64, err error) {
	row, err := o.catalog.Branch(ctx, id)
	if errors.Is(err, catalog.ErrNotFound) {
		return o.logs.Trim(id, 0)
	}
	if err != nil || row.State != api.StateReleased {
		return 0, err
	}
	keep, err := o.catalog.LastCommittedSeq(ctx, id)
	if err != nil {
		return 0, err
	}
	return o.logs.Trim(id, keep)
}
