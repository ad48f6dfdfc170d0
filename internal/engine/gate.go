package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/caller"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

var errBadKey = api.Errorf(api.CodeUnauthorized, "the API key is unknown or revoked").
	WithHint("Use a key from `ramet key create`, which the operator runs. Ramet's own clients read it from RAMET_API_KEY.")

// Gate lets calls into the orgs that are open. Each way in returns a context that names the Caller, and
// that ends if the caller's key is revoked or the org is removed. The call must then leave, since an
// org waits for its calls before it closes. Gate is safe for concurrent use.
type Gate struct {
	// mu guards orgs, and comes before the lock of keys. No I/O is done under it.
	mu   sync.Mutex
	orgs map[string]*Org
	keys tenant.Keyring
}

// Caller is whom a call is from.
type Caller struct {
	Org *Org
	// Key is zero for the operator.
	Key api.Key
	// KeyDigest identifies Key to EnterLimited and EnterWithDigest.
	KeyDigest tenant.KeyDigest

	life    context.Context // Ends when the caller may no longer be in the org.
	limited bool            // The org's limits on calls apply.
}

// IsRevoked reports whether the caller's key or its org has ended.
func (c Caller) IsRevoked() bool { return c.life.Err() != nil }

type callerKey struct{}

// CallerOf returns the caller of a context that a Gate returned, and otherwise the zero Caller.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Enter starts a call in an org, for the operator or for the daemon's own work.
func (g *Gate) Enter(ctx context.Context, org string) (_ context.Context, leave func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	o, err := g.findLocked(org)
	if err != nil {
		return ctx, nil, err
	}
	return Caller{Org: o, life: o.core.Workers.Context()}.enter(ctx)
}

// Authenticate starts a call for the holder of an API key. If the org's limits refuse the call, the
// returned context still names the caller.
func (g *Gate) Authenticate(ctx context.Context, secret string) (_ context.Context, leave func(), err error) {
	return g.enterWithKey(ctx, tenant.DigestOf(secret), true)
}

// EnterLimited is Authenticate for a caller who has shown a front end a token that stands for the key.
func (g *Gate) EnterLimited(ctx context.Context, digest tenant.KeyDigest) (_ context.Context, leave func(), err error) {
	return g.enterWithKey(ctx, digest, true)
}

// EnterWithDigest is EnterLimited for a call that does not count against the org's limits, such as one
// that another host has already counted.
func (g *Gate) EnterWithDigest(ctx context.Context, digest tenant.KeyDigest) (_ context.Context, leave func(), err error) {
	return g.enterWithKey(ctx, digest, false)
}

func (g *Gate) enterWithKey(ctx context.Context, digest tenant.KeyDigest, limited bool) (_ context.Context, leave func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	key := g.keys.Find(digest)
	if key == nil {
		return ctx, nil, errBadKey
	}
	return Caller{Org: g.orgs[key.Org], Key: key.Key, KeyDigest: digest, life: key.Life, limited: limited}.enter(ctx)
}

// Reenter starts another call for an earlier caller, unless its key or its org has ended.
func (g *Gate) Reenter(ctx context.Context, c Caller) (_ context.Context, leave func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.orgs[c.Org.ID] != c.Org || c.IsRevoked() {
		return ctx, nil, errBadKey
	}
	// No other host has counted this call.
	c.limited = c.limited || c.Key.ID != ""
	return c.enter(ctx)
}

// enter counts a call in the caller's org. Gate.mu is held, so the org cannot begin to close meanwhile.
func (c Caller) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	ctx = context.WithValue(ctx, callerKey{}, c)
	endCall := func() {}
	if c.limited {
		if endCall, err = c.Org.Account.BeginCall(); err != nil {
			return ctx, nil, err
		}
	}
	c.Org.calls.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stopWatching := context.AfterFunc(c.life, func() { cancel(errBadKey) })
	return caller.With(ctx, c.Key, cancel), func() {
		endCall()
		stopWatching()
		cancel(nil)
		c.Org.calls.Done()
	}, nil
}

// Orgs returns the orgs that are open, by id.
func (g *Gate) Orgs() []*Org {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Values(g.orgs), func(a, b *Org) int { return strings.Compare(a.ID, b.ID) })
}

// plainOrg returns an org's id as it is stored, given the id as a person typed it.
func plainOrg(id string) string { return strings.ToLower(strings.TrimSpace(id)) }

func (g *Gate) find(id string) (*Org, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.findLocked(id)
}

func (g *Gate) findLocked(id string) (*Org, error) {
	if o := g.orgs[plainOrg(id)]; o != nil {
		return o, nil
	}
	return nil, api.Errorf(api.CodeNotFound, "no org is named %.200q", id).WithHint("`ramet org ls` lists them.")
}

// add opens an org to the operator and to its keys.
func (g *Gate) add(o *Org, keys []catalog.APIKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.orgs[o.ID] = o
	g.keys.SetOrgKeys(o.ID, keys)
}

// remove refuses new calls to an org, and revokes its keys.
func (g *Gate) remove(o *Org) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.orgs, o.ID)
	g.keys.SetOrgKeys(o.ID, nil)
}
