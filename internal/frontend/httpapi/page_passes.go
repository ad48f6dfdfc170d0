package httpapi

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/engine"
)

// maxPasses is how many tickets, and how many tokens, one caller may hold.
// docs/reference/web.md states it.
const maxPasses = 32

// pass is a ticket or a token: a secret that stands in for a caller for a limited time.
type pass struct {
	caller engine.Caller
	expiry time.Time
	// valid ends at the expiry, or when revoke is called.
	valid  context.Context
	revoke context.CancelFunc
}

// passes is a set of passes. It is kept only in memory, so they all end with the daemon.
// The zero value is an empty set.
type passes struct {
	// mu guards byDigest, whose keys are the hashes of the secrets.
	mu       sync.Mutex
	byDigest map[[sha256.Size]byte]*pass
}

// issue adds a pass and returns its secret, which starts with prefix. epoch is that of this host's
// lease, or 0 for a host by itself.
func (ps *passes) issue(prefix string, epoch int64, caller engine.Caller, life time.Duration) (secret string, expiry time.Time) {
	secret = prefix + strings.ToLower(rand.Text())
	if epoch != 0 {
		// The suffix tells forwardToIssuer, on any other host, which host knows the pass.
		secret += fmt.Sprint("_", epoch)
	}

	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.makeRoomFor(caller)
	p := &pass{caller: caller, expiry: time.Now().Add(life)}
	p.valid, p.revoke = context.WithDeadline(context.Background(), p.expiry)
	if ps.byDigest == nil {
		ps.byDigest = map[[sha256.Size]byte]*pass{}
	}
	ps.byDigest[sha256.Sum256([]byte(secret))] = p
	return secret, p.expiry.UTC()
}

// makeRoomFor forgets every pass that has ended, and revokes the caller's oldest pass if it
// already holds maxPasses. It needs ps.mu to be held.
func (ps *passes) makeRoomFor(caller engine.Caller) {
	var held []*pass
	for digest, p := range ps.byDigest {
		if p.valid.Err() != nil {
			delete(ps.byDigest, digest)
		} else if p.caller == caller {
			held = append(held, p)
		}
	}
	if len(held) >= maxPasses {
		oldest := slices.MinFunc(held, func(a, b *pass) int { return a.expiry.Compare(b.expiry) })
		oldest.revoke()
	}
}

// find returns the pass for a secret, or nil if the secret is unknown or its pass has ended.
func (ps *passes) find(secret string) *pass { return ps.lookUp(secret, false) }

// take is like find, and also removes the pass from the set.
func (ps *passes) take(secret string) *pass { return ps.lookUp(secret, true) }

func (ps *passes) lookUp(secret string, remove bool) *pass {
	digest := sha256.Sum256([]byte(secret))
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byDigest[digest]
	if remove {
		delete(ps.byDigest, digest)
	}
	if p == nil || p.valid.Err() != nil {
		return nil
	}
	// The context's deadline follows the monotonic clock, which stands still while the host
	// sleeps. Round(0) makes this comparison use the wall clock.
	if time.Now().After(p.expiry.Round(0)) {
		return nil
	}
	return p
}
