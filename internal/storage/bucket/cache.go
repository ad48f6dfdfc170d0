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
	// blockSize trades requests for bytes: a guest's first pages lie scattered.
	blockSize = 48 << 10

	// DefaultCacheBytes and MinCacheBytes are stated in docs/fleet.md.
	DefaultCacheBytes = 10 << 30
	MinCacheBytes     = 16 << 20
)

// cache keeps blocks of objects in the slots of one file. That has no name, so it
// ends with the process, and no crash leaves a torn block.
type cache struct {
	file *os.File

	mu     sync.Mutex
	blocks *simplelru.LRU[blockKey, *slot]
	free   []int64 // offsets that were used before
	next   int64   // the first that was not
	limit  int64
}

type blockKey struct {
	path, etag string
	index      int64
}

// slot is free again once neither the cache nor a reader has it.
type slot struct {
	offset int64
	users  int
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
	c.blocks, _ = simplelru.NewLRU(int(slots), func(_ blockKey, s *slot) { c.leave(s) }) // fails only for a size below 1
	return c, nil
}

// leave is called under mu.
func (c *cache) leave(s *slot) {
	if s.users--; s.users == 0 {
		c.free = append(c.free, s.offset)
	}
}

func (c *cache) has(key blockKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.blocks.Contains(key)
}

// read fills p from within a block, and reports whether it could.
func (c *cache) read(key blockKey, p []byte, within int64) bool {
	c.mu.Lock()
	s, ok := c.blocks.Get(key)
	if ok {
		s.users++
	}
	if c.mu.Unlock(); !ok {
		return false
	}
	_, err := c.file.ReadAt(p, s.offset+within)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leave(s)
	return err == nil
}

// add keeps the blocks from first on, as far as the disk lets it.
func (c *cache) add(path string, v version, first int64, data []byte) {
	for block := range slices.Chunk(data, blockSize) {
		key := blockKey{path, v.etag, first}
		first++
		s := c.take()
		if s == nil {
			return
		}
		_, err := c.file.WriteAt(block, s.offset)
		c.mu.Lock()
		if err != nil || c.blocks.Contains(key) {
			c.leave(s)
		} else {
			c.blocks.Add(key, s)
		}
		if err != nil { // the disk is full, so the cache grows no more
			c.limit = c.next
			c.blocks.RemoveOldest()
		}
		c.mu.Unlock()
	}
}

// take returns a slot, or nil if all are being used.
func (c *cache) take() *slot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.free) == 0 && c.next < c.limit {
		c.free, c.next = append(c.free, c.next), c.next+blockSize
	}
	for len(c.free) == 0 {
		if _, _, ok := c.blocks.RemoveOldest(); !ok {
			return nil
		}
	}
	s := &slot{offset: c.free[len(c.free)-1], users: 1}
	c.free = c.free[:len(c.free)-1]
	return s
}

func (c *cache) purge(prefix string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.blocks.Keys() {
		if strings.HasPrefix(key.path, prefix) {
			c.blocks.Remove(key)
		}
	}
}
