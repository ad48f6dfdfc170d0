package store

import lru "github.com/hashicorp/golang-lru/v2"

// DefaultCacheBytes and MinCacheBytes are the default and the least size of a Cache.
const (
	DefaultCacheBytes = 96 << 20
	MinCacheBytes     = 8 << 20
)

// Cache keeps decoded objects for any number of stores, none of which can read another's.
// Nodes have a third of it to themselves, so that a long read of pages does not push them out.
type Cache struct{ pages, nodes *lru.Cache[cacheKey, *object] }

type cacheKey struct {
	store *Store
	ref   Ref
}

// NewCache returns a Cache of the given size, or of MinCacheBytes if that is more.
func NewCache(bytes int64) *Cache {
	third := int(max(bytes, MinCacheBytes) / PageSize / 3)
	// lru.New fails only for a size below 1.
	pages, _ := lru.New[cacheKey, *object](2 * third)
	nodes, _ := lru.New[cacheKey, *object](third)
	return &Cache{pages: pages, nodes: nodes}
}

// objectCache is one store's view of either the pages or the nodes of a Cache.
type objectCache struct {
	store  *Store
	shared *lru.Cache[cacheKey, *object]
}

func (c *objectCache) key(ref Ref) cacheKey { return cacheKey{store: c.store, ref: ref} }

// Get returns a cached object, and counts that as a use of it.
func (c *objectCache) Get(ref Ref) (*object, bool) { return c.shared.Get(c.key(ref)) }

// Peek returns a cached object, without counting that as a use.
func (c *objectCache) Peek(ref Ref) (*object, bool) { return c.shared.Peek(c.key(ref)) }

func (c *objectCache) Add(ref Ref, o *object) { c.shared.Add(c.key(ref), o) }

// Purge drops this store's objects.
func (c *objectCache) Purge() {
	for _, key := range c.shared.Keys() {
		if key.store == c.store {
			c.shared.Remove(key)
		}
	}
}
