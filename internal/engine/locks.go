package engine

import (
	"context"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// gates are mutexes, by name.
type gates struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

func (g *gates) enter(name string) (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for other := g.held[name]; other != nil; other = g.held[name] {
		g.mu.Unlock()
		<-other
		g.mu.Lock()
	}
	if g.held == nil {
		g.held = map[string]chan struct{}{}
	}
	own := make(chan struct{})
	g.held[name] = own
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.held, name)
		close(own)
	}
}

func (g *gates) busy(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held[name] != nil
}

// The names of an org's locks in the catalog, or their starts.
const (
	collectLock = "collect"
	exportLock  = "export/"
	importLock  = "import/"
	keyLock     = "key/"
)

// pollPeriod is how often a host looks whether another has finished something.
const pollPeriod = 100 * time.Millisecond

// locks are the names that this host has in the catalog. Any number of its calls share one.
type locks struct {
	gates
	users sync.Map // of int, each under its gate
}

// tryLock returns the other host that has a name, or else takes it.
func (o *Org) tryLock(ctx context.Context, name string) (unlock func(), holder catalog.Epoch, err error) {
	if o.fleet == nil {
		return func() {}, 0, nil
	}
	defer o.locks.enter(name)()
	add := func(n int) int {
		was, _ := o.locks.users.LoadAndDelete(name)
		count, _ := was.(int)
		count += n
		if count > 0 {
			o.locks.users.Store(name, count)
		}
		return count
	}
	if add(0) == 0 {
		holder, err := o.catalog.Lock(ctx, name)
		if err != nil || holder != o.catalog.Epoch() {
			return nil, holder, err
		}
	}
	add(1)
	return func() {
		defer o.locks.enter(name)()
		if add(-1) == 0 {
			o.unlock(ctx, o.catalog, name)
		}
	}, 0, nil
}

// unlock tries to free a name until it succeeds, or until the end of the lease has freed it.
func (e *Engine) unlock(ctx context.Context, rows *catalog.Org, name string) {
	for rows.Unlock(ctx, name) != nil && e.fleet.Lease.Check() == nil {
		time.Sleep(pollPeriod)
	}
}

// lock waits until no other host has a name.
func (o *Org) lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		if unlock, _, err = o.tryLock(ctx, name); unlock != nil || err != nil {
			return unlock, err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollPeriod):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// RouteKey returns the host that is running a call with an idempotency key, which a
// repeat joins there. Otherwise it keeps the key for this host until leave.
func (o *Org) RouteKey(ctx context.Context, key string) (_ *Peer, leave func(), err error) {
	for key != "" && checkKey(key) == nil {
		unlock, holder, err := o.tryLock(ctx, keyLock+key)
		if unlock != nil || err != nil {
			return nil, unlock, err
		}
		if p, err := o.PeerAt(ctx, int64(holder)); p != nil || err != nil {
			return p, nil, err
		}
	}
	return nil, func() {}, nil
}
