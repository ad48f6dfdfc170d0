package engine

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
)

// Administer calls do while no org or API key changes. Stop waits for do to return, so do
// must not wait for a client, for an org's calls or for a collection.
func (e *Engine) Administer(do func() error) error {
	e.admin.Lock()
	defer e.admin.Unlock()
	return do()
}

var errOrgsChanged = errors.New("an org was made or removed during the snapshot")

// Snapshot copies the catalog to an empty file, and calls link with each org's folder, whose
// files then hold all that the copy names. link is to make hard links to those files, and
// collections wait only for that. Until release, no linked file loses a byte that the copy names.
func (e *Engine) Snapshot(ctx context.Context, catalogCopy string, link func(folder string) error) (release func(), err error) {
	for {
		orgs := e.everyOrg()
		for _, o := range orgs {
			o.backups.Add(1)
		}
		release := sync.OnceFunc(func() {
			for _, o := range orgs {
				o.backups.Add(-1)
				o.swept.Store(0) // the next collection trims the logs that the last one had to leave
			}
		})
		err := e.snapshotOf(ctx, orgs, catalogCopy, link)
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
func (e *Engine) snapshotOf(ctx context.Context, orgs []*Org, catalogCopy string, link func(folder string) error) error {
	for _, o := range orgs {
		_, leave, err := e.Reenter(ctx, Caller{Org: o}) // so that its files are not erased meanwhile
		if err != nil {
			return errOrgsChanged
		}
		defer leave()
		resume, err := o.pauseGC(ctx)
		if err != nil {
			return err
		}
		defer resume()
	}
	err := e.Administer(func() error {
		if !slices.Equal(orgs, e.everyOrg()) {
			return errOrgsChanged
		}
		return e.cfg.Catalog.CopyTo(ctx, catalogCopy)
	})
	if err != nil {
		return err
	}
	for _, o := range orgs {
		if err := link(filepath.Join(e.cfg.Dir, o.ID())); err != nil {
			return err
		}
	}
	return nil
}
