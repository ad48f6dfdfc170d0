package tenant

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// KeyDigest is the SHA-256 of an API key's secret. The secret itself is not stored.
type KeyDigest = [sha256.Size]byte

// DigestOf returns the digest of a secret.
func DigestOf(secret string) KeyDigest { return sha256.Sum256([]byte(secret)) }

// LiveKey is an API key that works.
type LiveKey struct {
	api.Key
	Digest KeyDigest
	// Life ends when the key is revoked.
	Life   context.Context
	revoke context.CancelFunc
}

// Keyring holds the API keys of all orgs in memory, so that a request is authenticated without a
// read of the catalog. It is safe for concurrent use, and its zero value is empty.
type Keyring struct {
	mu   sync.Mutex
	keys map[KeyDigest]*LiveKey
}

// Find returns nil if no key has the digest.
func (r *Keyring) Find(digest KeyDigest) *LiveKey {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keys[digest]
}

// ids returns the set of the ids of an org's keys.
func (r *Keyring) ids(org string) map[string]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids := map[string]bool{}
	for _, key := range r.keys {
		if key.Org == org {
			ids[key.ID] = true
		}
	}
	return ids
}

// SetOrgKeys makes the given keys the only keys of an org. A key that the ring already has stays as
// it is, so that its calls go on.
func (r *Keyring) SetOrgKeys(org string, keys []catalog.APIKey) {
	wanted := map[KeyDigest]bool{}
	for _, key := range keys {
		wanted[KeyDigest(key.Digest)] = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revokeWhere(func(key *LiveKey) bool { return key.Org == org && !wanted[key.Digest] })
	for _, key := range keys {
		if r.keys[KeyDigest(key.Digest)] == nil {
			r.add(key)
		}
	}
}

// replace adds a key, and revokes the earlier secret of the same key if there is one.
func (r *Keyring) replace(key catalog.APIKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revokeWhere(func(old *LiveKey) bool { return old.ID == key.ID })
	r.add(key)
}

func (r *Keyring) remove(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revokeWhere(func(key *LiveKey) bool { return key.ID == id })
}

// add is called with mu held.
func (r *Keyring) add(key catalog.APIKey) {
	live := &LiveKey{Key: key.Key, Digest: KeyDigest(key.Digest)}
	live.Life, live.revoke = context.WithCancel(context.Background())
	if r.keys == nil {
		r.keys = map[KeyDigest]*LiveKey{}
	}
	r.keys[live.Digest] = live
}

// revokeWhere is called with mu held.
func (r *Keyring) revokeWhere(selected func(*LiveKey) bool) {
	for digest, key := range r.keys {
		if selected(key) {
			key.revoke()
			delete(r.keys, digest)
		}
	}
}
