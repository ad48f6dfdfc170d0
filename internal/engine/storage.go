package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Storage says what releasing each branch would free. It walks all that the org stores.
func (o *Org) Storage(ctx context.Context) (report api.Storage, err error) {
	resume, err := o.pauseGC(ctx)
	if err != nil {
		return report, err
	}
	defer resume()
	outline, err := o.catalog.Outline(ctx)
	if err != nil {
		return report, err
	}
	templates, err := o.catalog.Templates(ctx)
	if err = cmp.Or(err, o.awaitUploads(ctx)); err != nil {
		return report, err
	}
	volumes := map[string][]store.Volume{} // by owner
	for _, t := range templates {
		volumes[catalog.Shared] = append(volumes[catalog.Shared], t.Volumes()...)
	}
	damage := outline.Dangling()
	for _, c := range outline.Commits {
		if volumes[c.Owner] = append(volumes[c.Owner], c.Volumes...); c.Owner != "" {
			damage = append(damage, c.Err)
		}
	}
	if err := errors.Join(damage...); err != nil {
		return report, err
	}
	output, err := o.exclusiveOutput(outline)
	if err != nil {
		return report, err
	}
	report = api.Storage{StoredBytes: o.files.Bytes(), Items: []api.BranchStorage{}}
	var groups [][]store.Volume
	for _, b := range outline.Branches {
		if b.State != api.StateReleased {
			report.Items, groups = append(report.Items, api.BranchStorage{Branch: b.ID, ExclusiveBytes: output[b.ID]}), append(groups, volumes[b.ID])
		}
	}
	pages, err := o.store.Exclusive(ctx, volumes[catalog.Shared], groups)
	for i, bytes := range pages {
		report.Items[i].ExclusiveBytes += bytes
	}
	return report, err
}

// exclusiveOutput returns the bytes of output that each living branch alone keeps.
func (o *Org) exclusiveOutput(outline catalog.Outline) (map[string]int64, error) {
	shared, owner := map[string]uint64{}, map[string]string{} // of each log, the last frame of several, and who keeps the rest
	for _, c := range outline.Commits {
		if c.Owner == catalog.Shared {
			shared[c.Branch] = max(shared[c.Branch], c.OutputSeq)
		} else if c.Owner != "" {
			owner[c.Branch] = c.Owner
		}
	}
	sizes := map[string]int64{}
	for _, b := range outline.Branches {
		if b.State != api.StateReleased {
			owner[b.ID] = b.ID
		}
		if owner[b.ID] != "" {
			bytes, err := o.logs.SizeAfter(b.ID, shared[b.ID])
			if sizes[owner[b.ID]] += bytes; err != nil {
				return nil, err
			}
		}
	}
	return sizes, nil
}
