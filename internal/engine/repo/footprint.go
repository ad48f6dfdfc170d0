package repo

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Footprint says what releasing each branch, or removing each volume, would free. It walks all that the org stores.
func (c *Collector) Footprint(ctx context.Context) (report api.Storage, err error) {
	resume, err := c.Pause(ctx)
	if err != nil {
		return report, err
	}
	defer resume()
	r := c.repo
	outline, err := r.Catalog.Outline(ctx)
	if err != nil {
		return report, err
	}
	volumesOf, err := r.volumesByOwner(ctx, outline)
	if err != nil {
		return report, err
	}
	outputOf, err := r.exclusiveOutput(outline)
	if err != nil {
		return report, err
	}
	report = api.Storage{StoredBytes: r.files.Bytes(), Items: []api.BranchStorage{}}
	var groups [][]store.Volume
	for _, b := range outline.Branches {
		if b.State != api.StateReleased {
			report.Items = append(report.Items, api.BranchStorage{Branch: b.ID, ExclusiveBytes: outputOf[b.ID]})
			groups = append(groups, volumesOf[b.ID])
		}
	}
	named, err := r.Catalog.NamedVolumes(ctx)
	if err != nil {
		return report, err
	}
	shared := volumesOf[catalog.Shared]
	for _, v := range named {
		if v.IsInternal() {
			shared = append(shared, v.Volumes()...)
			continue
		}
		report.Volumes = append(report.Volumes, api.VolumeStorage{Name: v.Name})
		groups = append(groups, v.Volumes())
	}
	pageBytes, err := r.Store.ExclusiveBytes(ctx, shared, groups)
	if err != nil {
		return report, err
	}
	for i := range report.Items {
		report.Items[i].ExclusiveBytes += pageBytes[i]
	}
	for i := range report.Volumes {
		report.Volumes[i].ExclusiveBytes = pageBytes[len(report.Items)+i]
	}
	return report, nil
}

// volumesByOwner groups all volumes by the one living branch that keeps them, or under catalog.Shared.
// It fails if a row is damaged, since the answer would then be wrong.
func (r *Repo) volumesByOwner(ctx context.Context, outline catalog.Outline) (map[string][]store.Volume, error) {
	templates, err := r.Catalog.Templates(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.sharing.Uploads.AwaitAll(ctx); err != nil {
		return nil, err
	}
	volumes := map[string][]store.Volume{}
	for _, t := range templates {
		volumes[catalog.Shared] = append(volumes[catalog.Shared], t.Volumes()...)
	}
	damage := outline.Dangling()
	for _, c := range outline.Commits {
		volumes[c.Owner] = append(volumes[c.Owner], c.Volumes...)
		if c.Owner != "" {
			damage = append(damage, c.Err)
		}
	}
	return volumes, errors.Join(damage...)
}

// exclusiveOutput returns the bytes of output that each living branch alone keeps.
func (r *Repo) exclusiveOutput(outline catalog.Outline) (map[string]int64, error) {
	// The start of a log may be kept by several branches. One branch at most keeps the rest.
	lastSharedFrame := map[string]uint64{}
	keeperOfRest := map[string]string{}
	for _, c := range outline.Commits {
		if c.Owner == catalog.Shared {
			lastSharedFrame[c.Branch] = max(lastSharedFrame[c.Branch], c.OutputSeq)
		} else if c.Owner != "" {
			keeperOfRest[c.Branch] = c.Owner
		}
	}
	sizes := map[string]int64{}
	for _, b := range outline.Branches {
		keeper := keeperOfRest[b.ID]
		if b.State != api.StateReleased {
			keeper = b.ID
		}
		if keeper == "" {
			continue
		}
		bytes, err := r.Logs.SizeAfter(b.ID, lastSharedFrame[b.ID])
		if err != nil {
			return nil, err
		}
		sizes[keeper] += bytes
	}
	return sizes, nil
}
