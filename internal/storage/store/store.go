// Package store keeps volumes, which are immutable trees of 4 KiB pages. Pages and the nodes above
// them are both objects. Objects are deduplicated, compressed and sealed into append-only files
// called packs. The package knows nothing of VMs or commits.
//
// Start with Volume, and with Writer and Editor, which make new volumes. Writer.Sync makes those
// durable. Store.Collect frees what no volume needs, and a Hold keeps a volume from it.
// docs/internals/formats.md gives the format.
package store

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// PageSize is the size of every object: a page of data or a node of a tree.
const PageSize = 4096

// Ref names an object by its pack and its position there. The zero Ref stands for an object of
// all zeros, which is never stored.
type Ref uint64

// positionBits is how many of a Ref's low bits hold the position. The others hold the pack's id.
const positionBits = 16

func makeRef(id packID, position int) Ref { return Ref(id)<<positionBits | Ref(position) }
func (r Ref) pack() packID                { return packID(r >> positionBits) }
func (r Ref) position() int               { return int(r % maxPackObjects) }

// Store is one org's pages. It is safe for concurrent use.
//
// Its locks are taken in the order collectMu, appendMu, mu, and then those of a pack.
type Store struct {
	fs           vfs.FS
	dir          string
	key          seal.Key
	pages, nodes *objectCache

	// collectMu lets one collection run at a time.
	collectMu sync.Mutex

	// appendMu is held while objects are written to a pack, and guards active.
	appendMu sync.Mutex
	// active is the pack that takes new objects. If it is nil, the next append creates one.
	active *pack

	// mu guards the fields below.
	mu        sync.Mutex
	openPacks map[packID]*pack
	// maxOpenWeight bounds the packs that are kept open while nobody uses them.
	maxOpenWeight int
	// releaseCount counts the calls of releasePack. It is the clock by which packs age.
	releaseCount uint64
	// index finds pages that are already stored. Each collection starts a new one.
	index       *index
	openWriters map[*Writer]bool
	holds       map[*Hold]Volume
	// holdWatchers has a member for each collection that is still finding its roots.
	holdWatchers map[*holdWatcher]bool
	// damagedPacks has the packs that the next collection rewrites even if all their objects are live.
	damagedPacks map[packID]bool
}

// Open opens the store in dir, and creates that folder if need be. Many stores may share one cache.
func Open(fsys vfs.FS, dir string, key seal.Key, cache *Cache) (*Store, error) {
	if err := vfs.MkdirAll(fsys, dir); err != nil {
		return nil, fmt.Errorf("open store: %w", err)
	}
	return newStore(fsys, dir, key, cache), nil
}

func newStore(fsys vfs.FS, dir string, key seal.Key, cache *Cache) *Store {
	s := &Store{
		fs:            fsys,
		dir:           dir,
		key:           key,
		openPacks:     map[packID]*pack{},
		maxOpenWeight: defaultMaxOpenWeight,
		index:         newIndex(),
		openWriters:   map[*Writer]bool{},
		holds:         map[*Hold]Volume{},
		holdWatchers:  map[*holdWatcher]bool{},
		damagedPacks:  map[packID]bool{},
	}
	s.pages = &objectCache{store: s, shared: cache.pages}
	s.nodes = &objectCache{store: s, shared: cache.nodes}
	return s
}

// Close finishes the active pack, and closes every file. Nothing else may be using the store.
func (s *Store) Close() error {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	s.finishActive()
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, p := range s.openPacks {
		err = errors.Join(err, p.file.Close())
	}
	clear(s.openPacks)
	s.pages.Purge()
	s.nodes.Purge()
	return err
}

func (s *Store) currentIndex() *index {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index
}
