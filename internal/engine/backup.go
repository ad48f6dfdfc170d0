package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
)

var errOrgsChanged = errors.New("an org was made or removed during the snapshot")

// Snapshot is the part of a backup that must see all orgs at one moment. It copies the catalog to an
// empty file, and calls link with each org's folder, whose files then hold all that the copy names.
// link is to make hard links to those files, and collections wait only for that. Until release is
// called, no linked file loses a byte that the copy names.
func (all *Orgs) Snapshot(ctx context.Context, catalogCopy string, link func(folder string) error) (release func(), err error) {
	for {
		orgs := all.gate.Orgs()
		var ends []func()
		for _, o := range orgs {
			ends = append(ends, o.Collector.BeginBackup())
		}
		release := sync.OnceFunc(func() {
			for _, end := range ends {
				end()
			}
		})
		err := all.snapshotOf(ctx, orgs, catalogCopy, link)
		if err == nil {
			return release, nil
		}
		release()
		if !errors.Is(err, errOrgsChanged) {
			return nil, err
		}
	}
}

// snapshotOf fails with errOrgsChanged, before it has copied anything, unless orgs are all that there are.
func (all *Orgs) snapshotOf(ctx context.Context, orgs []*Org, catalogCopy string, link func(folder string) error) error {
	for _, o := range orgs {
		// An org's files are not erased while a call is in it.
		_, leave, err := all.gate.Reenter(ctx, Caller{Org: o, life: context.Background()})
		if err != nil {
			return errOrgsChanged
		}
		defer leave()
		resume, err := o.Collector.Pause(ctx)
		if err != nil {
			return err
		}
		defer resume()
	}
	err := all.Exclusively(func() error {
		if !slices.Equal(orgs, all.gate.Orgs()) {
			return errOrgsChanged
		}
		return all.cfg.Catalog.CopyTo(ctx, catalogCopy)
	})
	if err != nil {
		return err
	}
	for _, o := range orgs {
		if err := link(o.backing.Dir); err != nil {
			return err
		}
	}
	return nil
}
