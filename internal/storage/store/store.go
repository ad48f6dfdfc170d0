// Package store keeps volumes: immutable trees of 4 KiB pages, deduplicated,
// compressed and sealed into append-only packs. It knows nothing of VMs or
// commits. docs/format.md gives the format.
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

// Ref names an object by its pack and its position there. Zero is all zeros.
type Ref uint64

func makeRef(p packID, position int) Ref { return Ref(p)<<16 | Ref(position) }
func (r Ref) pack() packID               { return packID(r >> 16) }
func (r Ref) position() int              { return int(r & 0xffff) }

// Store is one org's pages. It is safe for concurrent use.
type Store struct {
	fs           vfs.FS
	dir          string
	key          seal.Key
	pages, nodes *objectCache

	collecting sync.Mutex

	appendMu sync.Mutex
	active   *pack // takes new objects; nil until the next append

	mu        sync.Mutex
	packs     map[packID]*pack // those that are open
	maxOpen   int              // the weight of those
	uses      uint64           // how many times one was left
	index     *index           // each collection starts a new one
	writers   map[*Writer]bool // those that are open
	holds     map[*Hold]Volume
	flawed    map[packID]bool   // those that the next collection rewrites in any case
	witnesses map[*witness]bool // of the collections that are finding their roots
}

// Open opens the store in dir, making it if need be.
func Open(fsys vfs.FS, dir string, key seal.Key, cache *Cache) (*Store, error) {
	if err := vfs.MkdirAll(fsys, dir); err != nil {
		return nil, fmt.Errorf("open store: %w", err)
	}
	return newStore(fsys, dir, key, cache), nil
}

func newStore(fsys vfs.FS, dir string, key seal.Key, cache *Cache) *Store {
	s := &Store{
		fs: fsys, dir: dir, key: key, index: newIndex(), maxOpen: maxOpenWeight,
		packs: map[packID]*pack{}, writers: map[*Writer]bool{}, holds: map[*Hold]Volume{}, flawed: map[packID]bool{}, witnesses: map[*witness]bool{},
	}
	s.pages, s.nodes = &objectCache{s, cache.pages}, &objectCache{s, cache.nodes}
	return s
}

// Close finishes the active pack. Nothing else may be using the store.
func (s *Store) Close() error {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	s.finishActive()
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, p := range s.packs {
		err = errors.Join(err, p.file.Close())
	}
	clear(s.packs)
	s.pages.Purge()
	s.nodes.Purge()
	return err
}

func (s *Store) currentIndex() *index {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index
}

// Hold keeps a volume from being collected while nothing durable refers to it.
type Hold struct{ store *Store }

// Hold starts to keep v. At that moment v must still be safe for another
// reason: it is a root, is held, or came from a Writer that is still open.
func (s *Store) Hold(v Volume) *Hold {
	h := &Hold{s}
	h.Move(v)
	return h
}

// Volume returns the volume that is kept.
func (h *Hold) Volume() Volume {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	return h.store.holds[h]
}

// Move keeps v instead, under the same condition as Store.Hold.
func (h *Hold) Move(v Volume) {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	h.store.holds[h] = v
	for w := range h.store.witnesses {
		w.held[v] = true
	}
}

// Release stops keeping the volume.
func (h *Hold) Release() {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	delete(h.store.holds, h)
}
