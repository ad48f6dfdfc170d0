package runner

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// presence tracks who uses a branch, and so says when the branch is idle. It is safe for concurrent use.
type presence struct {
	// epoch is the time from which lastUsed counts. It does not change.
	epoch    time.Time
	lastUsed atomic.Int64 // A time.Duration.
	visitors atomic.Int64 // The number of open Visits.

	// mu guards the fields below, and no other lock is taken under it.
	mu        sync.Mutex
	followers map[string]int // How many callers follow each terminal, by its exec.
	// hungUpAt is when a terminal last lost its last follower. It is zero once that is dealt with.
	hungUpAt time.Time
}

// hangUpDelay gives a client that was only cut off time to return, and a client that detached time to
// commit by itself.
const hangUpDelay = time.Second

// touch notes that someone uses the branch.
func (p *presence) touch() { p.lastUsed.Store(int64(time.Since(p.epoch))) }

// untilIdle returns how much longer the branch must go unused before it has been idle for limit.
func (p *presence) untilIdle(m vmhost.VM, limit time.Duration) time.Duration {
	isWanted := func(c guestlink.Command) bool { return !p.hasAbandoned(c) }
	if p.visitors.Load() > 0 || p.hasHangUp() || slices.ContainsFunc(m.Link().Running(), isWanted) {
		return limit
	}
	unused := time.Since(p.epoch) - time.Duration(p.lastUsed.Load())
	return limit - unused
}

// join counts a follower of a terminal, until leave is called.
func (p *presence) join(exec string) (leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.followers == nil {
		p.followers = map[string]int{}
	}
	p.followers[exec]++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.followers[exec]--
		if p.followers[exec] == 0 {
			delete(p.followers, exec)
			p.hungUpAt = time.Now()
		}
	}
}

func isInteractive(c guestlink.Command) bool { return c.Terminal && c.Stdin }

// hasAbandoned reports whether a command is a terminal that nobody looks at.
func (p *presence) hasAbandoned(c guestlink.Command) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return isInteractive(c) && p.followers[c.ID] == 0
}

// hasHangUp reports whether a terminal was closed, and that is not yet dealt with.
func (p *presence) hasHangUp() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.hungUpAt.IsZero()
}

// takeHangUp returns when a terminal was closed, once hangUpDelay has passed, and only to one caller.
// Otherwise it returns the zero time.
func (p *presence) takeHangUp() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := p.hungUpAt
	if time.Since(at) < hangUpDelay {
		return time.Time{}
	}
	p.hungUpAt = time.Time{}
	return at
}
