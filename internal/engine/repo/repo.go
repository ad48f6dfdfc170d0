// Package repo is what an org has stored: its commits, refs, tags and output, and their collection,
// check, export and import. It starts no VM.
//
// Repo is the base that the engine's other parts build on. Apply makes a commit durable, Resolve
// reads a ref, and Open is the one way to read a commit's pages. Commits, Collector, Checker,
// Exporter and Importer each serve one group of users' calls.
package repo

import (
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/namelock"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Files holds an org's files, and counts their bytes.
type Files interface {
	vfs.FS
	Bytes() int64
}

// Config says where an org's data is.
type Config struct {
	Catalog *catalog.Org
	Files   Files
	Dir     string // The org's folder in Files.
	Pages   *store.Cache
	Sharing Sharing
}

// Repo is one org's stored data. It is safe for concurrent use.
type Repo struct {
	Catalog *catalog.Org
	Store   *store.Store
	Logs    *output.Logs

	files   Files
	sharing Sharing
	// These count, for each branch, the transfers on this host that need its log kept.
	exportedLogs, importedLogs users
	// heldSteps counts, for each commit, the builds on this host that need it kept.
	heldSteps users
	// runningSteps has a lock for the key of each build step that a call on this host is making.
	runningSteps namelock.Locks
	// hasUnnamedGarbage says that pages or output became garbage without any change of a row, so
	// that the next collection must look even if the org seems idle.
	hasUnnamedGarbage atomic.Bool
}

// New opens an org's page store and logs. The caller must close the Repo.
func New(cfg Config) (*Repo, error) {
	pages, err := store.Open(cfg.Files, filepath.Join(cfg.Dir, "packs"), cfg.Catalog.Key, cfg.Pages)
	if err != nil {
		return nil, err
	}
	return &Repo{
		Catalog: cfg.Catalog,
		Store:   pages,
		Logs:    output.NewLogs(cfg.Files, filepath.Join(cfg.Dir, "output"), cfg.Catalog.Key),
		files:   cfg.Files,
		sharing: cfg.Sharing,
	}, nil
}

// Close closes the page store.
func (r *Repo) Close() error { return r.Store.Close() }

// Apply writes a branch's row with its new commits, execs and events, in one transaction. A commit
// is durable from the moment that Apply returns, so the caller must first have synced the commit's
// pages and output. The write is never cancelled, since what it records has already happened.
func (r *Repo) Apply(ctx context.Context, u catalog.Update) error {
	startUpload := r.sharing.Uploads.Track(u.Commits())
	defer startUpload()
	return r.Catalog.Apply(context.WithoutCancel(ctx), u)
}

// Flush returns once every host can read all that this host has stored.
func (r *Repo) Flush(ctx context.Context) error { return r.sharing.Uploads.Flush(ctx) }

// NoteGarbage says that a hold was dropped whose pages no row names, so the next collection has work.
func (r *Repo) NoteGarbage() { r.hasUnnamedGarbage.Store(true) }

// Open returns a commit whose pages this host can read, and which stay whole until the holds are released.
func (r *Repo) Open(ctx context.Context, id string) (_ catalog.Commit, held Holds, err error) {
	defer func() {
		if err != nil {
			held.Release()
			held = nil
			err = fault.OfCommit(err, id)
		}
	}()
	c, err := r.Catalog.Commit(ctx, id)
	if err != nil {
		return c, held, err
	}
	held.Add(r.Store, c.Volumes()...)
	// A collection changes a commit's row before it frees a page. If the row is still whole now,
	// the hold was in time.
	if c, err = r.Catalog.Commit(ctx, id); err != nil {
		return c, held, err
	}
	if c.Expired {
		return c, held, catalog.ErrExpired
	}
	return c, held, r.sharing.Uploads.Await(ctx, c)
}

// OpenHead is Open for the head of a living branch. That needs no hold, since the branch keeps it.
func (r *Repo) OpenHead(ctx context.Context, row catalog.Branch) (catalog.Commit, error) {
	head, err := r.Catalog.Head(ctx, row)
	if err != nil {
		return head, fmt.Errorf("read head: %w", err)
	}
	return head, r.sharing.Uploads.Await(ctx, head)
}

// LinkOf returns the state of the link to the guest, for the next VM that starts from a stored machine.
func (r *Repo) LinkOf(m catalog.Machine) (guestlink.State, error) {
	if m.DiskOnly() {
		return guestlink.NewState(), nil
	}
	data, err := r.Store.ReadAll(m.Link)
	if err != nil {
		return guestlink.State{}, err
	}
	return guestlink.ParseState(data)
}

// LinkAt is LinkOf for a commit. It leaves out the commands that were reported as interrupted, which
// must not run on.
func (r *Repo) LinkAt(c catalog.Commit) (guestlink.State, error) {
	link, err := r.LinkOf(c.Machine)
	for _, id := range c.Interrupted {
		link.Abandon(id)
	}
	return link, err
}
