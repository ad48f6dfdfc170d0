package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// SingleHost is the Deployment of a host that has its catalog and files for itself.
type SingleHost struct {
	// Dir holds a folder for each org.
	Dir string
	// OpenFiles opens an org's folder.
	OpenFiles func(dir string) (repo.Files, error)
}

// OnDisk returns the SingleHost whose orgs are in a folder on the host's disk.
func OnDisk(dir string, space *vfs.Space) SingleHost {
	return SingleHost{Dir: dir, OpenFiles: func(dir string) (repo.Files, error) { return vfs.NewMeter(dir, space) }}
}

// Start finishes the removals that an earlier daemon left. A failure must not keep the other orgs closed.
func (SingleHost) Start(ctx context.Context, e *Engine) {
	if err := e.Orgs.finishRemovals(ctx); err != nil {
		e.Orgs.cfg.Log.Error("cannot erase an org", "error", err)
	}
}

// Stop only hibernates the branches.
func (SingleHost) Stop(_ context.Context, hibernateAll func() error) error { return hibernateAll() }

// OpenOrg opens the org's folder.
func (s SingleHost) OpenOrg(rows *catalog.Org) (Backing, error) {
	dir := filepath.Join(s.Dir, rows.ID)
	files, err := s.OpenFiles(dir)
	if err != nil {
		return Backing{}, err
	}
	return Backing{
		Files:          files,
		Dir:            dir,
		Sharing:        repo.Unshared(rows),
		Ownership:      runner.SingleHost{},
		OtherUsage:     admission.SingleHost{},
		OtherTemplates: boot.SingleHost{},
		Lifecycle:      ownUpkeep{},
	}, nil
}

// FindOrgFiles looks in Dir.
func (s SingleHost) FindOrgFiles(_ context.Context, org string) (folder string, found bool, err error) {
	folder = filepath.Join(s.Dir, org)
	found, err = vfs.HasFiles(folder)
	return folder, found, err
}

// EraseOrg deletes the org's folder, and then its rows.
func (s SingleHost) EraseOrg(ctx context.Context, rows *catalog.Org) error {
	if err := os.RemoveAll(filepath.Join(s.Dir, rows.ID)); err != nil {
		return err
	}
	// If the files came back after a power loss, without their rows, the home would be refused.
	if err := (vfs.OS{}).SyncDir(s.Dir); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return rows.Delete(ctx)
}

// AnnounceChange has nobody to tell.
func (SingleHost) AnnounceChange(context.Context) {}

// CatchUp has nothing to read.
func (SingleHost) CatchUp(context.Context) {}

// AwaitOrgClosed has nobody to wait for.
func (SingleHost) AwaitOrgClosed(context.Context, string) {}

// ownUpkeep is the Lifecycle of an org whose branches and background work are all this host's.
type ownUpkeep struct{}

func (ownUpkeep) Opened(ctx context.Context, o *Org, core Core) error {
	if err := core.Runner.RecoverAll(ctx); err != nil {
		return err
	}
	life := core.Workers.Context()
	core.Workers.Go(func() { o.Collector.Run(life) })
	core.Workers.Go(func() { o.Webhooks.Run(life) })
	core.Workers.Go(func() { forgetOldRecordsHourly(life, o) })
	return nil
}

func (ownUpkeep) Closed() {}

func forgetOldRecordsHourly(ctx context.Context, o *Org) {
	for {
		if err := o.forgetOldRecords(ctx); err != nil && ctx.Err() == nil {
			o.core.Log.Error("cannot forget old receipts", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Hour):
		}
	}
}
