package store

import (
	"bytes"
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

const (
	batchObjects   = 512     // objects that are encoded, and then appended, together
	minWorkerShare = 32      // fewer objects are not worth another goroutine
	maxUnsynced    = 1 << 15 // pages that a Writer remembers before it syncs by itself
)

// Writer makes new volumes. They are durable after Sync, and safe from
// collection until Close, by when each must be a root or held. A Writer is for
// one goroutine. After an error, none of the volumes made since the last Sync
// may be used.
type Writer struct {
	store    *Store
	index    *index
	closed   chan struct{}
	unsynced map[digest]Ref // pages that enter the index once they are durable
	sketches map[Ref]sketch // the same, for those that may be bases
	needs    map[*pack]int  // how many objects of each pack Sync must cover; it uses them until then
	stored   int64
}

// NewWriter returns a Writer, which the caller must close.
func (s *Store) NewWriter() *Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &Writer{store: s, index: s.index, closed: make(chan struct{}), unsynced: map[digest]Ref{}, sketches: map[Ref]sketch{}, needs: map[*pack]int{}}
	s.writers[w] = true
	return w
}

// Close ends the Writer. A second call does nothing.
func (w *Writer) Close() {
	w.leavePacks()
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if w.store.writers[w] {
		delete(w.store.writers, w)
		close(w.closed)
	}
}

func (w *Writer) leavePacks() {
	for p := range w.needs {
		w.store.leave(p)
	}
	clear(w.needs)
}

// Stored returns how many bytes the Writer has added to packs.
func (w *Writer) Stored() int64 { return w.stored }

// Sync makes all that was written durable.
func (w *Writer) Sync() error {
	for p, n := range w.needs {
		if err := w.store.syncPack(p, n); err != nil {
			return err
		}
	}
	for d, ref := range w.unsynced {
		w.index.add(d, ref)
	}
	for ref, s := range w.sketches {
		w.index.like.add(s, ref)
	}
	w.leavePacks()
	clear(w.sketches)
	clear(w.unsynced)
	return nil
}

// change is a new value for one entry of a node.
type change struct {
	data  []byte
	entry []byte // the 8 bytes that hold the old reference, and get the new one

	ref     Ref // set when no new object is needed
	digest  digest
	encoded []byte // set when one is
	depth   uint8
	sketch  sketch
}

// put stores changes, which are all pages or all nodes. Nodes are not
// deduplicated, so a guest cannot make one object serve at two levels.
func (w *Writer) put(changes []change, arePages bool) error {
	cache := w.store.nodes
	if arePages {
		cache = w.store.pages
	}
	for batch := range slices.Chunk(changes, batchObjects) {
		var workers errgroup.Group
		var taken atomic.Int64
		work := func() (err error) {
			for i := taken.Add(1); i <= int64(len(batch)) && err == nil; i = taken.Add(1) {
				err = w.prepare(&batch[i-1], cache, arePages)
			}
			return err
		}
		for range min(runtime.GOMAXPROCS(0), len(batch)/minWorkerShare) - 1 {
			workers.Go(work)
		}
		if err := cmp.Or(work(), workers.Wait()); err != nil {
			return err
		}
		if err := w.appendBatch(batch, cache, arePages); err != nil {
			return err
		}
		if len(w.unsynced) >= maxUnsynced {
			if err := w.Sync(); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare finds an object that already holds c's data, or else encodes it.
func (w *Writer) prepare(c *change, cache *objectCache, isPage bool) error {
	if bytes.Equal(c.data, zeroObject.data) {
		return nil
	}
	oldRef := entry(c.entry, 0)
	old, err := w.store.load(cache, oldRef)
	if errors.Is(err, seal.ErrDamaged) { // which this write replaces
		oldRef, old = 0, zeroObject
	} else if err != nil {
		return err
	}
	if bytes.Equal(c.data, old.data) {
		c.ref = oldRef
		return nil
	}
	if isPage {
		c.digest = w.index.digest(c.data)
		if c.ref = w.unsynced[c.digest]; c.ref == 0 {
			c.ref = w.index.find(c.digest)
		}
	}
	var like func() (Ref, *object)
	if isPage && oldRef != 0 { // what is written for the first time is seldom like anything
		like = func() (Ref, *object) {
			c.sketch = sketchOf(c.data)
			return w.index.like.nearest(c.sketch, c.data, cache)
		}
	}
	if c.ref == 0 {
		c.encoded, c.depth = encode(c.data, oldRef, old, like)
	}
	return nil
}

// appendBatch writes the new objects of a prepared batch, and sets every entry.
func (w *Writer) appendBatch(batch []change, cache *objectCache, arePages bool) error {
	var fresh []*change
	var objects [][]byte
	seen := map[digest]bool{}
	for i := range batch {
		if c := &batch[i]; c.encoded != nil && (!arePages || !seen[c.digest]) {
			seen[c.digest] = true
			fresh, objects = append(fresh, c), append(objects, c.encoded)
		}
	}
	if len(fresh) > 0 {
		p, first, err := w.store.append(objects)
		if err != nil {
			return err
		}
		if w.needs[p] > 0 {
			w.store.leave(p)
		}
		w.needs[p] = first + len(fresh)
		for i, c := range fresh {
			c.ref = makeRef(p.id, first+i)
			w.stored += int64(2*lengthSize + len(c.encoded) + seal.Overhead) // with its index entry
			if arePages {
				w.unsynced[c.digest] = c.ref
			}
			if c.depth == 0 && c.sketch != (sketch{}) {
				w.sketches[c.ref] = c.sketch
			}
			// What has changed twice will likely change again, and be read to compare.
			if entry(c.entry, 0) != 0 {
				cache.Add(c.ref, &object{data: bytes.Clone(c.data), depth: c.depth})
			}
		}
	}
	for i := range batch {
		c := &batch[i]
		if c.ref == 0 && c.encoded != nil { // equal to an earlier page of this batch
			c.ref = w.unsynced[c.digest]
		}
		le.PutUint64(c.entry, uint64(c.ref))
		c.encoded = nil
	}
	return nil
}
