package bucket

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// blockSize is the unit in which objects are fetched and cached. A larger block takes fewer
	// requests but wastes more bytes, since the pages that a guest reads first lie scattered.
	blockSize = 48 << 10

	// DefaultCacheBytes and MinCacheBytes are the default and the least size of the cache.
	// docs/reference/cli.md states them.
	DefaultCacheBytes = 10 << 30
	MinCacheBytes     = 16 << 20
)

// cache keeps blocks of objects in the slots of one local file, and evicts the least recently used.
// The file has no name, so it ends with the process, and no crash can leave a torn block behind.
type cache struct {
	file *os.File

	// mu guards the fields below, and the users of every slot. It is not held during I/O.
	mu     sync.Mutex
	blocks *simplelru.LRU[blockKey, *slot]
	// freeOffsets has the slots before end that nobody uses.
	freeOffsets []int64
	// end is the offset of the first slot that was never used. It grows up to limit.
	end, limit int64
}

// blockKey names one block of one version of an object.
type blockKey struct {
	path, etag string
	index      int64
}

// slot is room for one block in the cache's file.
type slot struct {
	offset int64
	// users counts the slot's readers or its writer, and one more while cache.blocks has it.
	users int
}

func newCache(dir string, bytes int64) (*cache, error) {
	f, err := os.CreateTemp(dir, "cache-*"+partSuffix)
	if err != nil {
		return nil, fmt.Errorf("make the cache: %w", err)
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	slots := max(bytes, MinCacheBytes) / blockSize
	c := &cache{file: f, limit: slots * blockSize}
	// NewLRU fails only for a size below 1.
	c.blocks, _ = simplelru.NewLRU(int(slots), func(_ blockKey, s *slot) { c.releaseLocked(s) })
	return c, nil
}

// releaseLocked ends one use of a slot, and frees the slot after the last.
func (c *cache) releaseLocked(s *slot) {
	s.users--
	if s.users == 0 {
		c.freeOffsets = append(c.freeOffsets, s.offset)
	}
}

func (c *cache) has(key blockKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.blocks.Contains(key)
}

// read fills p from an offset within a block. It reports false if the block is not cached, or cannot be read.
func (c *cache) read(key blockKey, p []byte, offset int64) bool {
	c.mu.Lock()
	s, ok := c.blocks.Get(key)
	if ok {
		s.users++
	}
	c.mu.Unlock()
	if !ok {
		return false
	}
	_, err := c.file.ReadAt(p, s.offset+offset)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.releaseLocked(s)
	return err == nil
}

// add caches data, which is an object's bytes from the start of firstBlock on. It silently leaves
// out the blocks that it has no room for.
func (c *cache) add(path string, v version, firstBlock int64, data []byte) {
	key := blockKey{path: path, etag: v.etag, index: firstBlock}
	for block := range slices.Chunk(data, blockSize) {
		s := c.takeSlot()
		if s == nil {
			return
		}
		c.fillSlot(s, key, block)
		key.index++
	}
}

// fillSlot writes a block to a slot from takeSlot, and ends the caller's use of the slot.
func (c *cache) fillSlot(s *slot, key blockKey, block []byte) {
	_, err := c.file.WriteAt(block, s.offset)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil:
		// The disk is full. The cache stops growing, and frees a slot that the file already has.
		c.releaseLocked(s)
		c.limit = c.end
		c.blocks.RemoveOldest()
	case c.blocks.Contains(key):
		c.releaseLocked(s)
	default:
		c.blocks.Add(key, s)
	}
}

// takeSlot returns an empty slot, and evicts blocks if it must. It returns nil if every slot is
// being read or written.
func (c *cache) takeSlot() *slot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.freeOffsets) == 0 && c.end < c.limit {
		c.freeOffsets = append(c.freeOffsets, c.end)
		c.end += blockSize
	}
	for len(c.freeOffsets) == 0 {
		if _, _, ok := c.blocks.RemoveOldest(); !ok {
			return nil
		}
	}
	last := len(c.freeOffsets) - 1
	s := &slot{offset: c.freeOffsets[last], users: 1}
	c.freeOffsets = c.freeOffsets[:last]
	return s
}

// removePrefix evicts the blocks of every object whose path starts with prefix.
func (c *cache) removePrefix(prefix string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.blocks.Keys() {
		if strings.HasPrefix(key.path, prefix) {
			c.blocks.Remove(key)
		}
	}
}
