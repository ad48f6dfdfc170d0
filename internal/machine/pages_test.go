package machine

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// dirtySets are extents as a snapshot has them: in order, and perhaps touching.
var dirtySets = rapid.Custom(func(t *rapid.T) (extents []vm.Extent) {
	counts := rapid.OneOf(rapid.Int64Range(1, 4), rapid.Int64Range(chunkPages-2, chunkPages+2), rapid.Int64Range(1, 3*chunkPages))
	var next int64
	for _, count := range rapid.SliceOfN(counts, 0, 8).Draw(t, "counts") {
		first := next + rapid.Int64Range(0, 5).Draw(t, "gap")
		extents, next = append(extents, vm.Extent{First: first, Count: count}), first+count
	}
	return extents
})

func pageNumbers(extents []vm.Extent) (numbers []int64) {
	for _, e := range extents {
		for i := range e.Count {
			numbers = append(numbers, e.First+i)
		}
	}
	return numbers
}

func TestUnionHasEveryPageOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := dirtySets.Draw(t, "a"), dirtySets.Draw(t, "b")
		before := slices.Concat(a, b)
		want := slices.Compact(slices.Sorted(slices.Values(pageNumbers(before))))
		if got := union(a, b); !slices.Equal(pageNumbers(got), want) || countPages(got) != int64(len(want)) {
			t.Fatalf("got %v, counted as %d pages; want %d", got, countPages(got), len(want))
		}
		// A commit goes on to copy b.
		if !slices.Equal(slices.Concat(a, b), before) {
			t.Fatalf("the arguments became %v and %v", a, b)
		}
	})
}

func TestWithoutLeavesTheOtherPages(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := dirtySets.Draw(t, "a"), dirtySets.Draw(t, "b")
		gone := pageNumbers(b)
		want := slices.DeleteFunc(pageNumbers(a), func(n int64) bool { _, found := slices.BinarySearch(gone, n); return found })
		if got := subtract(a, b); !slices.Equal(pageNumbers(got), want) {
			t.Fatalf("got %v", got)
		}
	})
}

func TestSplitFillsEveryChunkButTheLast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		extents := dirtySets.Draw(t, "extents")
		want := slices.Collect(slices.Chunk(pageNumbers(extents), chunkPages))
		for range 2 { // a failed commit splits the same extents again
			var got [][]int64
			for part := range split(extents) {
				got = append(got, pageNumbers(part))
			}
			if !slices.EqualFunc(got, want, slices.Equal) {
				t.Fatalf("got %d parts, want %d, or they differ", len(got), len(want))
			}
		}
	})
}

// numberedRAM is a VM whose pages each say which they are.
type numberedRAM struct {
	vm.VM
	reads int // how many more succeed
}

var errNoRAM = errors.New("the memory is gone")

func numberedPage(number int64) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, uint64(number)+1), vm.PageSize/8)
}

func (r *numberedRAM) ReadMemory(buf []byte, extents []vm.Extent) error {
	r.reads--
	if r.reads < 0 {
		return errNoRAM
	}
	for i, number := range pageNumbers(extents) {
		copy(buf[i*vm.PageSize:][:vm.PageSize], numberedPage(number))
	}
	return nil
}

// copiers are the two ways in which a commit stores pages.
var copiers = map[string]func(*Machine, *store.Editor, []vm.Extent) error{
	"directly": (*Machine).copyTo,
	"aside": func(m *Machine, e *store.Editor, extents []vm.Extent) error {
		filled, err := m.copyAside(extents)
		defer freeChunks(filled)
		for i := 0; i < len(filled) && err == nil; i++ {
			err = e.Put(filled[i].pages)
		}
		return err
	},
}

// threeChunks has an extent that spans two, and ends with the volume.
var threeChunks = []vm.Extent{{First: 0, Count: 1}, {First: 3, Count: chunkPages + 7}, {First: 600, Count: chunkPages}}

const threeChunksPages = 600 + chunkPages

func newCopyMachine(t *testing.T, reads int) (*Machine, *store.Editor) {
	s, err := store.Open(vfstest.New(), "/packs", seal.Key{}, store.NewCache(store.DefaultCacheBytes))
	if err != nil {
		t.Fatal(err)
	}
	m, w := &Machine{store: s, vm: &numberedRAM{reads: reads}}, s.NewWriter()
	m.ctx, m.end = context.WithCancelCause(t.Context())
	t.Cleanup(w.Close)
	return m, w.Edit(store.Volume{Size: threeChunksPages * vm.PageSize})
}

func TestCopiedPagesLandAtTheirNumbers(t *testing.T) {
	want := make([]byte, threeChunksPages*vm.PageSize)
	for _, number := range pageNumbers(threeChunks) {
		copy(want[number*vm.PageSize:], numberedPage(number))
	}
	for name, copyPages := range copiers {
		t.Run(name, func(t *testing.T) {
			m, e := newCopyMachine(t, 3)
			copyErr := copyPages(m, e, threeChunks)
			v, finishErr := e.Finish()
			got, err := m.store.ReadAll(v)
			if err = errors.Join(copyErr, finishErr, err); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("the stored memory differs, or failed: %v", err)
			}
		})
	}
}

func TestFailedCopyEndsTheMachine(t *testing.T) {
	for name, copyPages := range copiers {
		t.Run(name, func(t *testing.T) {
			for reads := range 3 {
				m, e := newCopyMachine(t, reads)
				if err := copyPages(m, e, threeChunks); err == nil || !errors.Is(err, m.Err()) {
					t.Errorf("after %d reads: got %v, and the machine says %v", reads, err, m.Err())
				}
			}
		})
	}
}
