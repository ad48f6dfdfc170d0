package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// audience is the callers who follow a branch's terminals. It is safe for concurrent use.
type audience struct {
	mu        sync.Mutex
	followers map[string]int // By exec.
	// hungUpAt is when a terminal last lost its last follower. It is zero once that is dealt with.
	hungUpAt time.Time
}

// hangUpDelay gives a client that was only cut off time to return, and a client that detached time to
// commit by itself.
const hangUpDelay = time.Second

// join counts a follower of a terminal, until leave is called.
func (au *audience) join(exec string) (leave func()) {
	au.mu.Lock()
	defer au.mu.Unlock()
	if au.followers == nil {
		au.followers = map[string]int{}
	}
	au.followers[exec]++
	return func() {
		au.mu.Lock()
		defer au.mu.Unlock()
		au.followers[exec]--
		if au.followers[exec] == 0 {
			delete(au.followers, exec)
			au.hungUpAt = time.Now()
		}
	}
}

func isInteractive(c guestlink.Command) bool { return c.Terminal && c.Stdin }

// hasAbandoned reports whether a command is a terminal that nobody looks at.
func (au *audience) hasAbandoned(c guestlink.Command) bool {
	au.mu.Lock()
	defer au.mu.Unlock()
	return isInteractive(c) && au.followers[c.ID] == 0
}

// hasHangUp reports whether a terminal was closed, and that is not yet dealt with.
func (au *audience) hasHangUp() bool {
	au.mu.Lock()
	defer au.mu.Unlock()
	return !au.hungUpAt.IsZero()
}

// takeHangUp returns when a terminal was closed, once hangUpDelay has passed, and only to one caller.
// Otherwise it returns the zero time.
func (au *audience) takeHangUp() time.Time {
	au.mu.Lock()
	defer au.mu.Unlock()
	at := au.hungUpAt
	if time.Since(at) < hangUpDelay {
		return time.Time{}
	}
	au.hungUpAt = time.Time{}
	return at
}

// commitHangUp commits a terminal that was closed while its command runs on. If anything was
// typed, that is a step, as it is when the user leaves the terminal with a key.
func (a *actor) commitHangUp(m vmhost.VM) {
	at := a.audience.takeHangUp()
	if at.IsZero() || !slices.ContainsFunc(m.Link().Running(), a.audience.hasAbandoned) {
		return
	}
	a.touch()
	err := a.exclusively(a.orgContext(), func(ctx context.Context) error {
		switch {
		case a.machine != m:
			return nil
		case a.hasInputSinceLastStep():
			return a.commitManually(ctx, catalog.CommitDetail{Message: "a terminal was closed"})
		case a.row.Recovery == nil && a.savedAt.After(at):
			// The head is newer than the hang-up.
			return nil
		}
		return a.checkpoint(ctx)
	})
	if err != nil && m.Err() == nil {
		a.logger.Warn("cannot commit a terminal that was closed", "error", err)
	}
}
