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

// maxPasses is how many one caller has at once. docs/web.md states it.
const maxPasses = 32

// pass stands for a caller, until its life ends.
type pass struct {
	caller engine.Caller
	life   context.Context
	end    context.CancelFunc
	expiry time.Time
}

// passes is a set of secrets that end with the daemon, if not sooner.
type passes struct {
	mu       sync.Mutex
	byDigest map[[sha256.Size]byte]*pass
}

// issue ends the oldest pass of a caller who has too many.
func (ps *passes) issue(prefix string, caller engine.Caller, life time.Duration) (secret string, expiry time.Time) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var own []*pass
	for digest, p := range ps.byDigest {
		if p.life.Err() != nil {
			delete(ps.byDigest, digest)
		} else if p.caller == caller {
			own = append(own, p)
		}
	}
	if len(own) >= maxPasses {
		slices.MinFunc(own, func(a, b *pass) int { return a.expiry.Compare(b.expiry) }).end()
	}
	if ps.byDigest == nil {
		ps.byDigest = map[[sha256.Size]byte]*pass{}
	}
	p := &pass{caller: caller, expiry: time.Now().Add(life)}
	p.life, p.end = context.WithDeadline(context.Background(), p.expiry)
	secret = prefix + strings.ToLower(rand.Text())
	if caller.Org != nil && caller.Org.InFleet() { // for issuerOf
		secret += fmt.Sprint("_", caller.Org.Epoch())
	}
	ps.byDigest[sha256.Sum256([]byte(secret))] = p
	return secret, p.expiry.UTC()
}

// find returns nil for a secret that is unknown, or has ended.
func (ps *passes) find(secret string) *pass { return ps.lookUp(secret, false) }

// take is find for the last time.
func (ps *passes) take(secret string) *pass { return ps.lookUp(secret, true) }

func (ps *passes) lookUp(secret string, forget bool) *pass {
	digest := sha256.Sum256([]byte(secret))
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byDigest[digest]
	if forget {
		delete(ps.byDigest, digest)
	}
	// The second clock runs on while the host sleeps.
	if p == nil || p.life.Err() != nil || time.Now().After(p.expiry.Round(0)) {
		return nil
	}
	return p
}
