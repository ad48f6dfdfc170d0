package pagefs

import (
	"maps"
	"slices"
	"sort"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

// span is the pages [from, to).
type span struct{ from, to int64 }

// layer is the changes to a disk over some time. Its pages lie over its zeros.
type layer struct {
	pages map[int64][]byte
	zeros []span // in order, and not touching
}

func newLayer() *layer { return &layer{pages: map[int64][]byte{}} }

var zeroPage = make([]byte, store.PageSize)

// weight is the memory that the layer takes, in pages. Any change
// weighs something, or failed cuts could pile up layers without bound.
func (l *layer) weight() int { return len(l.pages) + (len(l.zeros)+7)/8 }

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

func (l *layer) zero(s span) {
	if s.to-s.from > int64(len(l.pages)) {
		maps.DeleteFunc(l.pages, func(number int64, _ []byte) bool { return number >= s.from && number < s.to })
	} else {
		for number := s.from; number < s.to; number++ {
			delete(l.pages, number)
		}
	}
	first := sort.Search(len(l.zeros), func(i int) bool { return l.zeros[i].to >= s.from })
	end := sort.Search(len(l.zeros), func(i int) bool { return l.zeros[i].from > s.to })
	if first < end {
		s = span{min(s.from, l.zeros[first].from), max(s.to, l.zeros[end-1].to)}
	}
	l.zeros = slices.Replace(l.zeros, first, end, s)
}

// apply makes the layer's changes in e. It keeps pages in the disk's order, so
// that a file is read back from one part of a pack.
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
