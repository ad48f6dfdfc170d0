package pagefs

import (
	"maps"
	"slices"
	"sort"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

// span is the pages [from, to).
type span struct{ from, to int64 }

// layer holds the changes to a disk during some stretch of time.
type layer struct {
	// pages has the written pages by number. They lie over zeros.
	pages map[int64][]byte
	// zeros has the zeroed spans in order. No two of them touch.
	zeros []span
}

func (l *layer) empty() bool { return len(l.pages) == 0 && len(l.zeros) == 0 }

func newLayer() *layer { return &layer{pages: map[int64][]byte{}} }

// zeroPage must never be written.
var zeroPage = make([]byte, store.PageSize)

// pagesUsed estimates the memory that the layer takes, in pages. Even a layer with only zeros
// counts for something, or else failed cuts could pile up layers without bound.
func (l *layer) pagesUsed() int {
	const spansPerPage = 8
	return len(l.pages) + (len(l.zeros)+spansPerPage-1)/spansPerPage
}

// page returns the content of a page, or nil if the layer left it alone.
func (l *layer) page(number int64) []byte {
	if data := l.pages[number]; data != nil {
		return data
	}
	i := sort.Search(len(l.zeros), func(i int) bool { return l.zeros[i].to > number })
	if i < len(l.zeros) && l.zeros[i].from <= number {
		return zeroPage
	}
	return nil
}

// zero drops the written pages in s, and adds s to the zeros.
func (l *layer) zero(s span) {
	// Go through the span or through the written pages, whichever is shorter.
	if s.to-s.from > int64(len(l.pages)) {
		maps.DeleteFunc(l.pages, func(number int64, _ []byte) bool { return number >= s.from && number < s.to })
	} else {
		for number := s.from; number < s.to; number++ {
			delete(l.pages, number)
		}
	}
	// The spans zeros[first:end] overlap or touch s, and are merged with it.
	first := sort.Search(len(l.zeros), func(i int) bool { return l.zeros[i].to >= s.from })
	end := sort.Search(len(l.zeros), func(i int) bool { return l.zeros[i].from > s.to })
	if first < end {
		s = span{min(s.from, l.zeros[first].from), max(s.to, l.zeros[end-1].to)}
	}
	l.zeros = slices.Replace(l.zeros, first, end, s)
}

// apply makes the layer's changes in e. It stores the pages in the disk's order, so that a file is
// later read back from one part of a pack.
func (l *layer) apply(e *store.Editor) error {
	for _, s := range l.zeros {
		if err := e.Zero(s.from, s.to-s.from); err != nil {
			return err
		}
	}
	pages := make([]store.Page, 0, len(l.pages))
	for _, number := range slices.Sorted(maps.Keys(l.pages)) {
		pages = append(pages, store.Page{Number: number, Data: l.pages[number]})
	}
	return e.Put(pages)
}
