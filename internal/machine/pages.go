package machine

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const chunkPages = 512

// chunk is a copy of some of a guest's pages. Chunks are reused, since touching
// fresh memory costs more than the copy.
type chunk struct {
	buf   [chunkPages * vm.PageSize]byte
	pages []store.Page
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func freeChunks(used []*chunk) {
	for _, c := range used {
		chunks.Put(c)
	}
}

func (m *Machine) fill(c *chunk, extents []vm.Extent) error {
	c.pages = c.pages[:0]
	for _, e := range extents {
		for number := e.First; number < e.First+e.Count; number++ {
			c.pages = append(c.pages, store.Page{Number: number, Data: c.buf[len(c.pages)*vm.PageSize:][:vm.PageSize]})
		}
	}
	return m.call(func(context.Context) error { return m.vm.ReadMemory(c.buf[:len(c.pages)*vm.PageSize], extents) })
}

// copyAside copies pages into chunks, which the caller frees.
func (m *Machine) copyAside(extents []vm.Extent) (filled []*chunk, err error) {
	for part := range split(extents) {
		c := chunks.Get().(*chunk)
		filled = append(filled, c)
		if err := m.fill(c, part); err != nil {
			return filled, err
		}
	}
	return filled, nil
}

// copyTo stores pages, through one chunk.
func (m *Machine) copyTo(e *store.Editor, extents []vm.Extent) error {
	c := chunks.Get().(*chunk)
	defer chunks.Put(c)
	for part := range split(extents) {
		if err := m.fill(c, part); err != nil {
			return err
		}
		if err := e.Put(c.pages); err != nil {
			return err
		}
	}
	return nil
}

// split yields extents in parts that fit a chunk. Each is good until the next.
func split(extents []vm.Extent) iter.Seq[[]vm.Extent] {
	return func(yield func([]vm.Extent) bool) {
		var part []vm.Extent
		room := int64(chunkPages)
		for _, e := range extents {
			for e.Count > 0 {
				n := min(e.Count, room)
				part = append(part, vm.Extent{First: e.First, Count: n})
				e.First, e.Count, room = e.First+n, e.Count-n, room-n
				if room == 0 {
					if !yield(part) {
						return
					}
					part, room = part[:0], chunkPages
				}
			}
		}
		if len(part) > 0 {
			yield(part)
		}
	}
}

func countPages(extents []vm.Extent) (pages int64) {
	for _, e := range extents {
		pages += e.Count
	}
	return pages
}

// union returns the pages of a and b, in order and each once.
func union(a, b []vm.Extent) []vm.Extent {
	if len(a) == 0 {
		return b
	}
	all := slices.SortedFunc(slices.Values(slices.Concat(a, b)), func(x, y vm.Extent) int { return cmp.Compare(x.First, y.First) })
	merged := all[:1]
	for _, e := range all[1:] {
		if last := &merged[len(merged)-1]; e.First <= last.First+last.Count {
			last.Count = max(last.Count, e.First+e.Count-last.First)
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}

// without returns the pages of a that b lacks. Both are in order.
func without(a, b []vm.Extent) (rest []vm.Extent) {
	for _, e := range a {
		at, end := e.First, e.First+e.Count
		for len(b) > 0 && b[0].First < end {
			if b[0].First > at {
				rest = append(rest, vm.Extent{First: at, Count: b[0].First - at})
			}
			if at = max(at, b[0].First+b[0].Count); at >= end {
				break // it may cover the next one too
			}
			b = b[1:]
		}
		if at < end {
			rest = append(rest, vm.Extent{First: at, Count: end - at})
		}
	}
	return rest
}
