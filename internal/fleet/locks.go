package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/namelock"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// pollPeriod is how often a host looks whether another has finished something.
const pollPeriod = 100 * time.Millisecond

func awaitNextPoll(ctx context.Context) error {
	select {
	case <-time.After(pollPeriod):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// locks is an org's repo.Locks. A lock is a row of the catalog, which goes away with its host's lease.
// Any number of this host's calls share a lock.
type locks struct {
	rows  *catalog.Org
	lease *lease.Lease

	// changing is held, by a lock's name, while that lock's row or its count of users changes.
	changing namelock.Locks
	mu       sync.Mutex
	users    map[string]int // Guarded by mu.
}

// addUsers changes how many calls on this host have a lock, and returns the new number.
func (l *locks) addUsers(name string, n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	users := l.users[name] + n
	l.users[name] = users
	if users == 0 {
		delete(l.users, name)
	}
	return users
}

// acquire takes a lock. If another host has the lock, it returns a nil unlock and that host's lease.
func (l *locks) acquire(ctx context.Context, name string) (unlock func(), holder catalog.Epoch, err error) {
	done := l.changing.Lock(name)
	defer done()
	if l.addUsers(name, 1) == 1 {
		holder, err := l.rows.Lock(ctx, name)
		if err != nil || holder != l.rows.Epoch() {
			l.addUsers(name, -1)
			return nil, holder, err
		}
	}
	return func() {
		done := l.changing.Lock(name)
		defer done()
		if l.addUsers(name, -1) == 0 {
			unlockSurely(ctx, l.lease, l.rows, name)
		}
	}, 0, nil
}

// unlockSurely tries to free a lock until it succeeds, or until the end of the lease has freed it.
func unlockSurely(ctx context.Context, own *lease.Lease, rows *catalog.Org, name string) {
	for rows.Unlock(ctx, name) != nil && own.Check() == nil {
		time.Sleep(pollPeriod)
	}
}

func (l *locks) TryLock(ctx context.Context, name string) (unlock func(), err error) {
	unlock, _, err = l.acquire(ctx, name)
	return unlock, err
}

func (l *locks) Lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		if unlock, err = l.TryLock(ctx, name); unlock != nil || err != nil {
			return unlock, err
		}
		if err := awaitNextPoll(ctx); err != nil {
			return nil, err
		}
	}
}

func (l *locks) IsLocked(ctx context.Context, name string) (bool, error) {
	holder, err := l.rows.Holder(ctx, name)
	return holder != 0, err
}
