package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
)

var errOrgsChanged = errors.New("an org was made or removed during the snapshot")

// Snapshot is the part of a backup that must see all orgs at one moment. It copies the catalog to the
// empty file catalogCopy, and then calls link with each org's folder, which holds all the data that the
// copy refers to. link must make hard links to the folder's files. Collections are paused only until
// Snapshot returns, but until release is called, none of that data is erased from a linked file.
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

// snapshotOf is one attempt of Snapshot. If an org was made or removed since orgs were listed, it
// fails with errOrgsChanged before it has copied anything.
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
