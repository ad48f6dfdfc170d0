package repo

import (
	"context"
	"sync/atomic"

	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Sharing is what a Repo must know of the other hosts that use the same catalog and files.
// Unshared returns the Sharing of a host that has them for itself.
type Sharing struct {
	Uploads Uploads
	Locks   Locks
	Garbage Garbage
}

// Uploads says when the pages and output that one host has stored can be read on the others.
type Uploads interface {
	// Flush returns once other hosts can read all that this host has stored.
	Flush(context.Context) error
	// Track marks the new commits that will be recorded before other hosts can read them. The caller
	// calls start once it has recorded them.
	Track(commits []*catalog.Commit) (start func())
	// Await returns once this host can read a commit.
	Await(context.Context, catalog.Commit) error
	// AwaitAll is Await for every commit that exists now.
	AwaitAll(context.Context) error
	// IsUploaded returns what users are told of a commit's upload, or nil if there are no uploads.
	IsUploaded(catalog.Commit) *bool
}

// Locks excludes other hosts, by name. All calls on one host share a lock.
type Locks interface {
	// Lock waits until no other host has the lock.
	Lock(ctx context.Context, name string) (unlock func(), err error)
	// TryLock returns a nil unlock if another host has the lock.
	TryLock(ctx context.Context, name string) (unlock func(), err error)
	// IsLocked reports whether the hosts have agreed that one of them has the lock.
	IsLocked(ctx context.Context, name string) (bool, error)
}

// These are the names of an org's locks. An id follows those that end in a slash.
const (
	// CollectLock is held while a collection runs, or while none may.
	CollectLock  = "collect"
	exportLock   = "export/"
	importLock   = "import/"
	stepLock     = "step/"
	heldStepLock = "held-step/"
)

// Garbage is what a collection and a check need from the other hosts.
type Garbage interface {
	// Roots returns every volume that a row names or that another host holds.
	Roots(context.Context) ([]store.Volume, error)
	// BeforeTrim returns once this host sees every log as it is stored.
	BeforeTrim(context.Context) error
	// BeforeCheck returns once this host's reads go to the stored files, and to no cache of them.
	BeforeCheck(context.Context) error
	// Recount returns the org's bytes after a collection, given this host's estimate.
	Recount(ctx context.Context, estimate int64) (int64, error)
	// SwapBytesAfterCollection stores the org's bytes as the last collection left them, and returns the value
	// before. Zero means that a collection is due.
	SwapBytesAfterCollection(ctx context.Context, bytes int64) (was int64, err error)
}

// Unshared returns the Sharing of an org whose data only this host uses.
func Unshared(rows *catalog.Org) Sharing {
	return Sharing{Uploads: noUploads{}, Locks: noLocks{}, Garbage: &localGarbage{catalog: rows}}
}

type noUploads struct{}

func (noUploads) Flush(context.Context) error                 { return nil }
func (noUploads) Track([]*catalog.Commit) func()              { return func() {} }
func (noUploads) Await(context.Context, catalog.Commit) error { return nil }
func (noUploads) AwaitAll(context.Context) error              { return nil }
func (noUploads) IsUploaded(catalog.Commit) *bool             { return nil }

type noLocks struct{}

func (noLocks) Lock(context.Context, string) (func(), error)    { return func() {}, nil }
func (noLocks) TryLock(context.Context, string) (func(), error) { return func() {}, nil }
func (noLocks) IsLocked(context.Context, string) (bool, error)  { return false, nil }

type localGarbage struct {
	catalog              *catalog.Org
	bytesAfterCollection atomic.Int64
}

func (g *localGarbage) Roots(ctx context.Context) ([]store.Volume, error) {
	return g.catalog.Volumes(ctx)
}
func (*localGarbage) BeforeTrim(context.Context) error  { return nil }
func (*localGarbage) BeforeCheck(context.Context) error { return nil }

func (*localGarbage) Recount(_ context.Context, estimate int64) (int64, error) { return estimate, nil }

func (g *localGarbage) SwapBytesAfterCollection(_ context.Context, bytes int64) (int64, error) {
	return g.bytesAfterCollection.Swap(bytes), nil
}
