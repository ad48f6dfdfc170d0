package store

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

const (
	// batchObjects is how many objects are encoded together, and then appended in one write.
	batchObjects = 512
	// minObjectsPerWorker is the fewest objects that are worth another goroutine.
	minObjectsPerWorker = 32
	// maxUnsynced is how many new pages a Writer remembers before it syncs by itself.
	maxUnsynced = 1 << 15
)

// Writer makes new volumes. They are durable after Sync. They are safe from collection until
// Close, by when each must be a root or be held. After an error, none of the volumes that were
// made since the last Sync may be used. A Writer is not safe for concurrent use.
type Writer struct {
	store *Store
	// index is the store's index as of NewWriter. The collection that replaces it waits for closed.
	index  *index
	closed chan struct{}
	stored int64

	// The remaining fields describe what was written since the last Sync.

	// unsyncedPages has the new pages, which enter the index once they are durable.
	// unsyncedSketches does the same for the pages that can be the bases of deltas.
	unsyncedPages    map[digest]Ref
	unsyncedSketches map[Ref]sketch
	// unsyncedPacks says for each pack how many of its objects Sync must cover. The Writer has
	// acquired each of these packs once.
	unsyncedPacks map[*pack]int
}

// NewWriter returns a Writer, which the caller must close. A collection waits for it meanwhile.
func (s *Store) NewWriter() *Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &Writer{
		store:            s,
		index:            s.index,
		closed:           make(chan struct{}),
		unsyncedPages:    map[digest]Ref{},
		unsyncedSketches: map[Ref]sketch{},
		unsyncedPacks:    map[*pack]int{},
	}
	s.openWriters[w] = true
	return w
}

// Close ends the Writer, without syncing it. A second call does nothing.
func (w *Writer) Close() {
	w.releasePacks()
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if w.store.openWriters[w] {
		delete(w.store.openWriters, w)
		close(w.closed)
	}
}

func (w *Writer) releasePacks() {
	for p := range w.unsyncedPacks {
		w.store.releasePack(p)
	}
	clear(w.unsyncedPacks)
}

// Stored returns how many bytes the Writer has added to packs.
func (w *Writer) Stored() int64 { return w.stored }

// Sync makes all that the Writer has written durable. Only then do other Writers learn of its pages.
func (w *Writer) Sync() error {
	for p, count := range w.unsyncedPacks {
		if err := w.store.syncPack(p, count); err != nil {
			return err
		}
	}
	for d, ref := range w.unsyncedPages {
		w.index.add(d, ref)
	}
	for ref, s := range w.unsyncedSketches {
		w.index.similar.add(s, ref)
	}
	w.releasePacks()
	clear(w.unsyncedSketches)
	clear(w.unsyncedPages)
	return nil
}

// objectKind tells pages from nodes. Only pages are deduplicated. If nodes were too, a guest could
// write a page that equals a node, and so make one object serve at two levels.
type objectKind int

const (
	pageObject objectKind = iota
	nodeObject
)

func (s *Store) cacheFor(kind objectKind) *objectCache {
	if kind == pageObject {
		return s.pages
	}
	return s.nodes
}

// change is new content for the object that one entry of a node names.
type change struct {
	data []byte
	// entry is the node's bytes that hold the old reference. put overwrites them with the new one.
	entry []byte

	// prepare fills in the remaining fields. It sets encoded if a new object is needed. Otherwise
	// ref is the existing object that holds data, or is 0 if data is all zeros.
	ref     Ref
	encoded []byte
	depth   uint8
	digest  digest
	sketch  sketch
}

// put stores changes, which are all of one kind, and writes their new references into their entries.
func (w *Writer) put(changes []change, kind objectKind) error {
	for batch := range slices.Chunk(changes, batchObjects) {
		if err := w.prepareBatch(batch, kind); err != nil {
			return err
		}
		if err := w.appendBatch(batch, kind); err != nil {
			return err
		}
		if len(w.unsyncedPages) >= maxUnsynced {
			if err := w.Sync(); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepareBatch prepares every change, on as many cores as the batch is worth.
func (w *Writer) prepareBatch(batch []change, kind objectKind) error {
	var taken atomic.Int64
	work := func() error {
		for {
			i := int(taken.Add(1)) - 1
			if i >= len(batch) {
				return nil
			}
			if err := w.prepare(&batch[i], kind); err != nil {
				return err
			}
		}
	}
	// The calling goroutine is one of the workers, so a small batch starts no other.
	var helpers errgroup.Group
	for range min(runtime.GOMAXPROCS(0), len(batch)/minObjectsPerWorker) - 1 {
		helpers.Go(work)
	}
	ownErr := work()
	helpersErr := helpers.Wait()
	if ownErr != nil {
		return ownErr
	}
	return helpersErr
}

// prepare finds an object that already holds c's data, or else encodes the data. It changes only
// c, so several calls may run at once.
func (w *Writer) prepare(c *change, kind objectKind) error {
	if bytes.Equal(c.data, zeroObject.data) {
		return nil
	}
	cache := w.store.cacheFor(kind)
	oldRef := entry(c.entry, 0)
	old, err := w.store.load(cache, oldRef)
	if errors.Is(err, seal.ErrDamaged) {
		// This write replaces the damaged object, and simply does not use it as a base.
		oldRef, old = 0, zeroObject
	} else if err != nil {
		return err
	}
	if bytes.Equal(c.data, old.data) {
		c.ref = oldRef
		return nil
	}
	if kind == pageObject {
		c.digest = w.index.digest(c.data)
		c.ref = w.findPage(c.digest)
		if c.ref != 0 {
			return nil
		}
	}
	// A page that is written for the first time is seldom like any other, so it is not worth a search.
	var findSimilar func() (Ref, *object)
	if kind == pageObject && oldRef != 0 {
		findSimilar = func() (Ref, *object) {
			c.sketch = sketchOf(c.data)
			return w.index.similar.nearest(c.sketch, c.data, cache)
		}
	}
	c.encoded, c.depth = encode(c.data, oldRef, old, findSimilar)
	return nil
}

// findPage returns a page with a digest that this Writer or the index knows, or 0.
func (w *Writer) findPage(d digest) Ref {
	if ref := w.unsyncedPages[d]; ref != 0 {
		return ref
	}
	return w.index.find(d)
}

// appendBatch writes the new objects of a prepared batch, and sets the entry of every change.
// Equal pages within the batch are written once.
func (w *Writer) appendBatch(batch []change, kind objectKind) error {
	var toWrite []*change
	seen := map[digest]bool{}
	for i := range batch {
		c := &batch[i]
		if c.encoded != nil && (kind == nodeObject || !seen[c.digest]) {
			seen[c.digest] = true
			toWrite = append(toWrite, c)
		}
	}
	if err := w.appendObjects(toWrite, kind); err != nil {
		return err
	}
	for i := range batch {
		c := &batch[i]
		if c.ref == 0 && c.encoded != nil {
			// The page equals an earlier one of this batch.
			c.ref = w.unsyncedPages[c.digest]
		}
		le.PutUint64(c.entry, uint64(c.ref))
		c.encoded = nil
	}
	return nil
}

// appendObjects writes the encodings of changes to one pack, and sets each change's ref.
func (w *Writer) appendObjects(changes []*change, kind objectKind) error {
	if len(changes) == 0 {
		return nil
	}
	objects := make([][]byte, len(changes))
	for i, c := range changes {
		objects[i] = c.encoded
	}
	p, first, err := w.store.append(objects)
	if err != nil {
		return err
	}
	if w.unsyncedPacks[p] > 0 {
		// The Writer had already acquired this pack.
		w.store.releasePack(p)
	}
	w.unsyncedPacks[p] = first + len(changes)

	for i, c := range changes {
		c.ref = makeRef(p.id, first+i)
		// An object's length is stored twice: before the object, and in the pack's index.
		w.stored += int64(2*lengthSize + len(c.encoded) + seal.Overhead)
		if kind == pageObject {
			w.unsyncedPages[c.digest] = c.ref
		}
		if c.depth == 0 && c.sketch != (sketch{}) {
			w.unsyncedSketches[c.ref] = c.sketch
		}
		// A place that is written for the second time is likely to be written again, and then this
		// object is read to compare with.
		if entry(c.entry, 0) != 0 {
			w.store.cacheFor(kind).Add(c.ref, &object{data: bytes.Clone(c.data), depth: c.depth})
		}
	}
	return nil
}
