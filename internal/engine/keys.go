package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// docs/limits.md states these.
const (
	maxKeys  = 1024
	maxCalls = 4096 // of an org's keys, at once
)

var errBadKey = api.Errorf(api.CodeUnauthorized, "the API key is unknown or revoked").
	WithHint("Set RAMET_API_KEY to one from `ramet key create`, which the operator runs.")

// liveKey is a key that works, until its life ends.
type liveKey struct {
	api.Key
	digest [sha256.Size]byte
	life   context.Context
	end    context.CancelFunc
}

// admit and expel are called under mu.
func (e *Engine) admit(k catalog.APIKey) {
	live := &liveKey{Key: k.Key, digest: [sha256.Size]byte(k.Digest)}
	live.life, live.end = context.WithCancel(context.Background())
	e.keys[live.digest] = live
}

func (e *Engine) expel(selected func(api.Key) bool) {
	for digest, k := range e.keys {
		if selected(k.Key) {
			k.end()
			delete(e.keys, digest)
		}
	}
}

// Caller is whom a call is from.
type Caller struct {
	Org *Org
	Key api.Key // zero for the operator

	live *liveKey // nil for the operator
}

type (
	callerKey  struct{}
	endCallKey struct{} // of the context.CancelCauseFunc that ends a call, and so its connection
)

// CallerOf takes a context that Enter or Authenticate returned.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Enter starts a call in an org, for one who needs no key. The context ends if
// the org does, and the caller must leave.
func (e *Engine) Enter(ctx context.Context, org string) (_ context.Context, leave func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	o, err := e.lookupOrg(org)
	if err != nil {
		return ctx, nil, err
	}
	ctx, leave = o.enter(ctx, Caller{Org: o}, o.life)
	return ctx, leave, nil
}

// Authenticate is Enter for the holder of a key, whose revocation ends the context.
func (e *Engine) Authenticate(ctx context.Context, secret string) (_ context.Context, leave func(), err error) {
	digest := sha256.Sum256([]byte(secret))
	e.mu.Lock()
	defer e.mu.Unlock()
	k := e.keys[digest]
	if k == nil {
		return ctx, nil, errBadKey
	}
	return e.orgs[k.Org].enterWith(ctx, k)
}

// Reenter starts another call for an earlier caller, unless its key or its org has ended.
func (e *Engine) Reenter(ctx context.Context, c Caller) (_ context.Context, leave func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.orgs[c.Org.ID()] != c.Org, c.live != nil && c.live.life.Err() != nil:
		return ctx, nil, errBadKey
	case c.live != nil:
		return c.Org.enterWith(ctx, c.live)
	}
	ctx, leave = c.Org.enter(ctx, c, c.Org.life)
	return ctx, leave, nil
}

// enterWith and enter are called under Engine.mu.
func (o *Org) enterWith(ctx context.Context, k *liveKey) (_ context.Context, leave func(), err error) {
	caller := Caller{o, k.Key, k}
	switch {
	case o.keyedCalls.Load() >= maxCalls:
		err = api.Errorf(api.CodeRateLimited, "the org has %d calls and streams open", maxCalls).WithHint("Follow many branches on one WebSocket.")
	case !o.pace.Allow():
		err = api.Errorf(api.CodeRateLimited, "the org makes more than %v requests a second", o.pace.Limit()).WithHint("Wait a second, or ask the operator for more.")
	}
	if err != nil {
		return context.WithValue(ctx, callerKey{}, caller), nil, err
	}
	o.keyedCalls.Add(1)
	ctx, end := o.enter(ctx, caller, k.life)
	return ctx, func() {
		o.keyedCalls.Add(-1)
		end()
	}, nil
}

func (o *Org) enter(ctx context.Context, caller Caller, life context.Context) (_ context.Context, leave func()) {
	o.calls.Add(1)
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, callerKey{}, caller))
	stop := context.AfterFunc(life, func() { cancel(errBadKey) })
	return context.WithValue(ctx, endCallKey{}, cancel), func() {
		stop()
		cancel(nil)
		o.calls.Done()
	}
}

// Keys lists an org's keys.
func (e *Engine) Keys(ctx context.Context, org string) (keys []api.Key, err error) {
	keys = []api.Key{}
	err = e.administer(org, func(o *Org) error {
		rows, err := o.catalog.APIKeys(ctx)
		for _, k := range rows {
			keys = append(keys, k.Key)
		}
		return err
	})
	return keys, err
}

// CreateKey makes a key. Since no secret is stored, a repeat under an idempotency
// key gives the same key a new one.
func (e *Engine) CreateKey(ctx context.Context, org string, req api.KeyRequest, once string) (made api.Key, err error) {
	if err := checkKey(once); err != nil {
		return made, err
	}
	if !printable(req.Name) {
		return made, invalid("%.200q cannot name a key", req.Name).WithHint("Use printable text.")
	}
	defer e.broadcast(ctx)
	err = e.administer(org, func(o *Org) (err error) {
		made, err = o.putKey(ctx, req, once)
		return err
	})
	return made, err
}

// putKey is called under admin.
func (o *Org) putKey(ctx context.Context, req api.KeyRequest, once string) (api.Key, error) {
	secret := "ramet_" + strings.ToLower(rand.Text())
	digest := sha256.Sum256([]byte(secret))
	k := catalog.APIKey{Digest: digest[:], Key: api.Key{
		ID: catalog.KeyID.For(o.catalog, once), Org: o.ID(), Name: req.Name, Access: cmp.Or(req.Access, api.AccessFull), CreatedAt: time.Now().UTC(),
	}}
	all, err := o.catalog.APIKeys(ctx)
	if err != nil {
		return api.Key{}, err
	}
	switch i := slices.IndexFunc(all, func(old catalog.APIKey) bool { return old.ID == k.ID }); {
	case i >= 0:
		k.CreatedAt = all[i].CreatedAt
		if k.Key != all[i].Key {
			return api.Key{}, keyConflict(once)
		}
	case len(all) >= maxKeys:
		return api.Key{}, invalid("the org already has %d keys", len(all)).WithHint("Revoke one with `ramet key rm`.")
	}
	if err := o.catalog.PutAPIKey(ctx, k); err != nil {
		return api.Key{}, err
	}
	o.Engine.mu.Lock()
	defer o.Engine.mu.Unlock()
	o.expel(func(old api.Key) bool { return old.ID == k.ID })
	o.admit(k)
	k.Secret = secret
	return k.Key, nil
}

// RevokeKey removes a key, and ends its calls and streams.
func (e *Engine) RevokeKey(ctx context.Context, org, id string) error {
	defer e.broadcast(ctx)
	return e.administer(org, func(o *Org) error {
		err := catalog.ErrNotFound
		if catalog.KeyID.Whole(id) {
			err = o.catalog.DeleteAPIKey(ctx, id)
		}
		if err == nil {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.expel(func(k api.Key) bool { return k.ID == id })
		}
		return orMissing(err, api.Errorf(api.CodeNotFound, "the org %s has no key with that id", o.ID()).WithHint("`ramet key ls` lists the ids. For another org's key, add --org."))
	})
}
