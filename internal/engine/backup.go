package engine

import (
	"context"
	"path/filepath"
)

// Administer calls do while no org or API key changes.
func (e *Engine) Administer(do func() error) error {
	e.admin.Lock()
	defer e.admin.Unlock()
	return do()
}

// Snapshot copies the catalog to an empty file, and calls read with the folders of its
// orgs. Their files only grow meanwhile, so they hold all that the copy names.
func (e *Engine) Snapshot(ctx context.Context, catalogCopy string, read func(folders []string) error) error {
	var folders []string
	var paused []func()
	defer func() {
		for _, resume := range paused {
			resume()
		}
	}()
	if err := e.Administer(func() error {
		for _, o := range e.everyOrg() {
			resume, err := o.pauseGC(ctx)
			if err != nil {
				return err
			}
			paused, folders = append(paused, resume), append(folders, filepath.Join(e.cfg.Dir, o.ID()))
		}
		return e.cfg.Catalog.CopyTo(ctx, catalogCopy)
	}); err != nil {
		return err
	}
	return read(folders)
}
