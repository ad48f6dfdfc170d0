package store

import (
	"context"
	"maps"
	"slices"
)

// Hold keeps a volume from being collected while nothing durable refers to it.
type Hold struct{ store *Store }

// Hold starts to keep v, until the caller releases the Hold. At the moment of the call, v must
// still be safe for another reason: it is a root, is held, or came from a Writer that is still open.
func (s *Store) Hold(v Volume) *Hold {
	h := &Hold{store: s}
	h.Move(v)
	return h
}

// Volume returns the volume that is kept.
func (h *Hold) Volume() Volume {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	return h.store.holds[h]
}

// Move keeps v in place of the volume that was kept. v must be safe, as for Store.Hold.
func (h *Hold) Move(v Volume) {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	h.store.holds[h] = v
	for watcher := range h.store.holdWatchers {
		watcher.held[v] = true
	}
}

// Release stops keeping the volume.
func (h *Hold) Release() {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	delete(h.store.holds, h)
}

// holdWatcher records every volume that is held while it watches, however briefly. Store.mu guards it.
type holdWatcher struct{ held map[Volume]bool }

// JoinCollection does this store's part in a collection, which is either its own or that of another host
// with the same files. The collector calls it after listing the packs and before reading the roots.
//
// It starts an empty index, so that later Writers refer to no object that may be dead, and waits
// for the Writers that use the old index. It also starts to record every volume that is held.
// The caller must call held once, even after an error, to end that and get those volumes.
func (s *Store) JoinCollection(ctx context.Context) (held func() []Volume, err error) {
	watcher := &holdWatcher{held: map[Volume]bool{}}
	s.mu.Lock()
	s.index = newIndex()
	s.holdWatchers[watcher] = true
	for _, v := range s.holds {
		watcher.held[v] = true
	}
	earlierWriters := maps.Clone(s.openWriters)
	s.mu.Unlock()

	held = func() []Volume {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.holdWatchers, watcher)
		return slices.Collect(maps.Keys(watcher.held))
	}
	for w := range earlierWriters {
		select {
		case <-w.closed:
		case <-ctx.Done():
			return held, ctx.Err()
		}
	}
	return held, nil
}
