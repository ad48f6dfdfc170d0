package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// This file has what follows from other hosts' using an org's pages.

// SharedFolder is where a fleet's bucket has an org's files.
func SharedFolder(org string) string { return path.Join("orgs", org) }

// sharedFiles is an org's part of the bucket, with a count of its bytes.
type sharedFiles struct {
	*bucket.Bucket
	total, added atomic.Int64 // as the catalog has it, and what this host has yet to tell
}

type countedFile struct {
	vfs.File
	added *atomic.Int64
}

func (f countedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.added.Add(int64(n))
	return n, err
}

func (s *sharedFiles) Create(name string) (vfs.File, error) {
	f, err := s.Bucket.Create(name)
	return countedFile{f, &s.added}, err
}

func (s *sharedFiles) Bytes() int64 { return s.total.Load() + s.added.Load() }

// report takes a row that was just read.
func (s *sharedFiles) report(ctx context.Context, rows *catalog.Org) error {
	added := s.added.Load()
	if added != 0 {
		if err := rows.AddStored(ctx, added); err != nil {
			return err
		}
	}
	s.total.Store(rows.StoredBytes + added)
	s.added.Add(-added)
	return nil
}

// recount follows a collection, and returns the org's bytes.
func (o *Org) recount(ctx context.Context) (int64, error) {
	o.shared.added.Store(0)
	total, err := o.shared.Size(ctx, SharedFolder(o.ID()))
	if err == nil {
		o.shared.total.Store(total)
		err = o.catalog.SetStored(ctx, total)
	}
	return total, err
}

// flush returns once other hosts can read all that this one has stored.
func (e *Engine) flush(ctx context.Context) error {
	if e.fleet == nil {
		return nil
	}
	return e.fleet.Bucket.Flush(ctx)
}

// upload is flush, and marks this host's commits as uploaded.
func (e *Engine) upload(ctx context.Context) error {
	if e.fleet == nil {
		return nil
	}
	commits, err := e.cfg.Catalog.OnlyOn(ctx, e.fleet.id)
	if err == nil {
		err = e.flush(ctx)
	}
	if err != nil || len(commits) == 0 {
		return err
	}
	return e.cfg.Catalog.MarkUploaded(ctx, slices.Collect(maps.Keys(commits)))
}

// markLocal notes that new commits are not in S3, if so. The caller pokes once they are saved.
func (e *Engine) markLocal(commits []*catalog.Commit) (poke func()) {
	later := e.fleet != nil && e.fleet.Later
	for _, c := range commits {
		if c.OnlyOn = ""; later {
			c.OnlyOn = e.fleet.id
		}
	}
	return func() {
		if later && len(commits) > 0 {
			select {
			case e.fleet.written <- struct{}{}:
			default:
			}
		}
	}
}

const uploadMethod orgMethod[none, none] = "upload"

// awaitUpload returns once this host can read a commit's pages and output.
func (o *Org) awaitUpload(ctx context.Context, c catalog.Commit) error {
	if c.OnlyOn == "" || c.OnlyOn == o.HostID() {
		return nil
	}
	h, err := o.catalog.HostByID(ctx, c.OnlyOn)
	if err == nil {
		_, err = call(ctx, o.peerOf(h), uploadMethod, forOrg[none]{Org: o.ID()})
	} else if now, failure := o.catalog.Commit(ctx, c.ID); failure == nil && now.OnlyOn == "" { // before its host left
		return nil
	}
	return orMissing(err, api.Errorf(api.CodeStoreUnavailable, "commit %s is only on the disk of host %s, which is away", c.ID, c.OnlyOn).
		WithHint("Start that host again, or restore the last commit that `ramet log --json` shows as uploaded, and release the branch."))
}

// awaitUploads is awaitUpload for every commit that there is now.
func (o *Org) awaitUploads(ctx context.Context) error {
	if o.fleet == nil {
		return nil
	}
	commits, err := o.catalog.NotUploaded(ctx)
	asked := map[string]bool{}
	for i := 0; i < len(commits) && err == nil; i++ {
		if c := commits[i]; !asked[c.OnlyOn] {
			asked[c.OnlyOn], err = true, o.awaitUpload(ctx, c)
		}
	}
	return err
}

// addTemplate lets every host use a template.
func (o *Org) addTemplate(ctx context.Context, t catalog.Template) error {
	if err := o.flush(ctx); err != nil {
		return err
	}
	return o.catalog.AddTemplate(ctx, t)
}

// holdTemplate keeps a template's volumes, which another host could drop or replace.
func (o *Org) holdTemplate(ctx context.Context, t *catalog.Template, held *holds) error {
	for o.fleet != nil {
		held.add(o.store, t.Volumes()...)
		now, err := o.catalog.Template(ctx, t.ID) // a collection changes the row before it frees a page
		if err != nil || slices.Equal(now.Volumes(), t.Volumes()) {
			return orMissing(err, api.Errorf(api.CodeUnavailable, "the image was removed meanwhile").WithHint("Try again."))
		}
		t.Machine, t.Build = now.Machine, now.Build
	}
	return nil
}

// Each of these takes the id of one collection.
const (
	witnessMethod orgMethod[string, none]           = "witness"
	heldMethod    orgMethod[string, []store.Volume] = "held"
)

const staleMethod orgMethod[none, []string] = "stale"

// witnessed is this host's part in another's collection.
type witnessed struct {
	mu   sync.Mutex
	id   string
	held func() []store.Volume
}

// swap ends the one before, and returns what was held during it.
func (w *witnessed) swap(id string, held func() []store.Volume) (was string, volumes []store.Volume) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if was = w.id; w.held != nil {
		volumes = w.held()
	}
	w.id, w.held = id, held
	return was, volumes
}

func (o *Org) witness(ctx context.Context, id string) (none, error) {
	o.forgetSurveys()
	o.forgetLogs()
	held, err := o.store.Witness(ctx)
	o.witnessed.swap(id, held)
	return none{}, err
}

func (o *Org) held(ctx context.Context, id string) ([]store.Volume, error) {
	was, volumes := o.witnessed.swap("", nil)
	if was != id {
		return nil, errHostsChanged
	}
	return volumes, o.flush(ctx)
}

// forgetLogs drops those that nobody here writes, which may be collected.
func (o *Org) forgetLogs() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.logs.Forget(func(id string) bool {
		_, importing := o.importing.Load(id)
		return o.actors[id] == nil && !importing
	})
}

var errHostsChanged = api.Errorf(api.CodeUnavailable, "a host joined the fleet during the collection, which therefore freed no page").WithHint("Run it again.")

// roots returns the volumes of the catalog, and all that other hosts hold while that is read.
// Those hosts then refer to no older object but through these.
func (o *Org) roots(ctx context.Context) ([]store.Volume, error) {
	this := forOrg[string]{o.ID(), rand.Text()}
	before, err := o.others(ctx)
	if err == nil {
		_, err = callAll(ctx, before, witnessMethod, this)
	}
	var volumes []store.Volume
	if err == nil {
		volumes, err = o.catalog.Volumes(ctx)
	}
	held, failure := callAll(ctx, before, heldMethod, this)
	after, listing := o.others(ctx)
	if err := cmp.Or(err, failure, listing); err != nil {
		return nil, err
	}
	for _, p := range after {
		if !slices.ContainsFunc(before, func(known *Peer) bool { return known.host.Epoch == p.host.Epoch }) {
			return nil, errHostsChanged
		}
	}
	return slices.Concat(append(held, volumes)...), o.awaitUploads(ctx)
}
