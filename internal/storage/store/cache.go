package store

import lru "github.com/hashicorp/golang-lru/v2"

// DefaultCacheBytes and MinCacheBytes are sizes of a Cache.
const (
	DefaultCacheBytes = 96 << 20
	MinCacheBytes     = 8 << 20
)

// Cache keeps decoded objects for any number of stores, none of which can read
// another's. Nodes have a third of it, so that a long read does not push them out.
type Cache struct{ pages, nodes *lru.Cache[cacheKey, *object] }

type cacheKey struct {
	store *Store
	ref   Ref
}

// NewCache returns a Cache of that many bytes, or of MinCacheBytes.
func NewCache(bytes int64) *Cache {
	third := int(max(bytes, MinCacheBytes) / PageSize / 3)
	pages, _ := lru.New[cacheKey, *object](2 * third) // fails only for a size below 1
	nodes, _ := lru.New[cacheKey, *object](third)
	return &Cache{pages, nodes}
}

// objectCache is one store's view of the pages or the nodes of a Cache.
type objectCache struct {
	store  *Store
	shared *lru.Cache[cacheKey, *object]
}

func (c *objectCache) Get(ref Ref) (*object, bool)  { return c.shared.Get(cacheKey{c.store, ref}) }
func (c *objectCache) Peek(ref Ref) (*object, bool) { return c.shared.Peek(cacheKey{c.store, ref}) }
func (c *objectCache) Add(ref Ref, o *object)       { c.shared.Add(cacheKey{c.store, ref}, o) }

// Purge drops the store's objects.
func (c *objectCache) Purge() {
	for _, key := range c.shared.Keys() {
		if key.store == c.store {
			c.shared.Remove(key)
		}
	}
}
