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

// chunkPages is how many pages are copied out of a VM at a time.
const chunkPages = 512

// chunk is a copy of up to chunkPages of a guest's pages. Chunks are pooled, since touching fresh
// memory costs more than the copy does.
type chunk struct {
	buf [chunkPages * vm.PageSize]byte
	// pages point into buf.
	pages []store.Page
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func freeChunks(used []*chunk) {
	for _, c := range used {
		chunks.Put(c)
	}
}

// fill copies the guest's pages in extents, which must fit, into c.
func (m *Machine) fill(c *chunk, extents []vm.Extent) error {
	c.pages = c.pages[:0]
	size := 0
	for _, e := range extents {
		for number := e.First; number < e.First+e.Count; number++ {
			c.pages = append(c.pages, store.Page{Number: number, Data: c.buf[size : size+vm.PageSize]})
			size += vm.PageSize
		}
	}
	return m.call(func(context.Context) error { return m.vm.ReadMemory(c.buf[:size], extents) })
}

// copyAside copies the guest's pages into chunks. The caller frees the chunks, even after an error.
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

// copyTo copies the guest's pages to an editor, one chunk at a time.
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

// split yields extents in parts that each fit a chunk. A part is valid only until the next one.
func split(extents []vm.Extent) iter.Seq[[]vm.Extent] {
	return func(yield func([]vm.Extent) bool) {
		var part []vm.Extent
		room := int64(chunkPages)
		for _, e := range extents {
			for e.Count > 0 {
				n := min(e.Count, room)
				part = append(part, vm.Extent{First: e.First, Count: n})
				e.First += n
				e.Count -= n
				room -= n
				if room == 0 {
					if !yield(part) {
						return
					}
					part = part[:0]
					room = chunkPages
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

// union returns the pages that are in a or b, in order and each once. Both must be in order. It
// changes neither, but may return b itself.
func union(a, b []vm.Extent) []vm.Extent {
	if len(a) == 0 {
		return b
	}
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y vm.Extent) int { return cmp.Compare(x.First, y.First) })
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

// subtract returns the pages of a that are not in b. Both must be in order.
func subtract(a, b []vm.Extent) (rest []vm.Extent) {
	for _, e := range a {
		// The pages of e from next up to end are still to be decided.
		next, end := e.First, e.First+e.Count
		for len(b) > 0 && b[0].First < end {
			if b[0].First > next {
				rest = append(rest, vm.Extent{First: next, Count: b[0].First - next})
			}
			next = max(next, b[0].First+b[0].Count)
			if next >= end {
				// b[0] stays, since it may cover the next extent of a too.
				break
			}
			b = b[1:]
		}
		if next < end {
			rest = append(rest, vm.Extent{First: next, Count: end - next})
		}
	}
	return rest
}
