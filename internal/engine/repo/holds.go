package repo

import (
	"context"
	"sync"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Holds keeps volumes from collection. The zero value holds nothing.
type Holds []*store.Hold

// Add holds more volumes.
func (h *Holds) Add(pages *store.Store, volumes ...store.Volume) {
	for _, v := range volumes {
		*h = append(*h, pages.Hold(v))
	}
}

// Release gives up every hold. Its receiver is a pointer so that a deferred call covers later additions.
func (h *Holds) Release() {
	for _, hold := range *h {
		hold.Release()
	}
}

// WriteVolume makes the volume that write returns durable, and returns a hold on it.
func (r *Repo) WriteVolume(write func(*store.Writer) (store.Volume, error)) (*store.Hold, error) {
	w := r.Store.NewWriter()
	defer w.Close()
	volume, err := write(w)
	if err != nil {
		return nil, err
	}
	if err := w.Sync(); err != nil {
		return nil, err
	}
	return r.Store.Hold(volume), nil
}

// ImportDisk is WriteVolume for the sparse file at a path of the host.
func (r *Repo) ImportDisk(ctx context.Context, path string) (*store.Hold, error) {
	return r.WriteVolume(func(w *store.Writer) (store.Volume, error) { return w.Import(ctx, path) })
}

// users counts the users of each of some things, by the thing's id. The zero value is ready to use.
type users struct {
	mu   sync.Mutex
	byID map[string]int
}

// add counts one more user of a thing, until done is called.
func (u *users) add(id string) (done func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byID == nil {
		u.byID = map[string]int{}
	}
	u.byID[id]++
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.byID[id]--
		if u.byID[id] == 0 {
			delete(u.byID, id)
		}
	}
}

func (u *users) has(id string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byID[id] > 0
}

// holdIfFree counts a user of a thing on this host, and tells the other hosts with a lock, until release.
//
// Only one host at a time can have the lock. If another host has it, this does not wait, and the other
// hosts know of a user only until that host is done.
func (r *Repo) holdIfFree(ctx context.Context, here *users, lock, id string) (release func(), err error) {
	unlock, err := r.sharing.Locks.TryLock(ctx, lock+id)
	if err != nil {
		return nil, err
	}
	done := here.add(id)
	return func() {
		done()
		if unlock != nil {
			unlock()
		}
	}, nil
}

// isHeld reports whether a thing has a user on this host, or its lock on any.
func (r *Repo) isHeld(ctx context.Context, here *users, lock, id string) (bool, error) {
	if here.has(id) {
		return true, nil
	}
	return r.sharing.Locks.IsLocked(ctx, lock+id)
}

// holdLogForExport keeps a branch's log from collection until release. The caller has paused collections.
func (r *Repo) holdLogForExport(ctx context.Context, branch string) (release func(), err error) {
	return r.holdIfFree(ctx, &r.exportedLogs, exportLock, branch)
}

// holdLogWithoutRow keeps the log of a branch that has no row yet from collection, until release.
func (r *Repo) holdLogWithoutRow(ctx context.Context, branch string) (release func(), err error) {
	unlock, err := r.sharing.Locks.Lock(ctx, importLock+branch)
	if err != nil {
		return nil, err
	}
	done := r.importedLogs.add(branch)
	return func() {
		done()
		unlock()
	}, nil
}

// isBeingExported reports whether an export on any host has yet to read a branch's log.
func (r *Repo) isBeingExported(ctx context.Context, branch string) (bool, error) {
	return r.isHeld(ctx, &r.exportedLogs, exportLock, branch)
}

// isBeingImported reports whether an import or a build on any host is writing a branch's log.
func (r *Repo) isBeingImported(ctx context.Context, branch string) (bool, error) {
	return r.isHeld(ctx, &r.importedLogs, importLock, branch)
}

// ForgetLogs drops from memory the logs that nothing on this host writes, since another host may
// collect them. inUse says which branches may be written here.
func (r *Repo) ForgetLogs(inUse func(branch string) bool) {
	r.Logs.Evict(func(branch string) bool { return !inUse(branch) && !r.importedLogs.has(branch) })
}
