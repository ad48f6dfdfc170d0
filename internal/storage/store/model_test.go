package store

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// model drives a store beside plain maps of what its volumes should hold.
type model struct {
	fs    *vfstest.FS
	store *Store
	roots []image
	held  []image
	holds []*Hold // of held, in the same order
}

// Trees of each height from 1 to 3, full and not.
var modelSizes = []int64{1, 5, fanout, fanout + 1, 3 * fanout, fanout * fanout, fanout*fanout + fanout + 1}

func drawPageNumber(t *rapid.T, v Volume) int64 {
	edge := rapid.SampledFrom([]int64{0, fanout, 2 * fanout, fanout * fanout, v.Pages()}).Draw(t, "edge")
	return max(0, min(edge+rapid.Int64Range(-2, 2).Draw(t, "offset"), v.Pages()-1))
}

// drawPage draws from few values, so that pages are often equal or alike.
func drawPage(t *rapid.T, old []byte) []byte {
	seed := rapid.Uint64Range(0, 3).Draw(t, "seed")
	return [][]byte{touched(old, int(seed)*1365), noise(seed), prose(seed), old, make([]byte, PageSize), heap(seed)}[rapid.IntRange(0, 5).Draw(t, "kind")]
}

func drawIndex(t *rapid.T, images []image) int {
	if len(images) == 0 {
		t.Skip("there is no such volume")
	}
	return len(images) - 1 - rapid.IntRange(0, len(images)-1).Draw(t, "age")
}

// edit forks a volume, or starts a new one, and makes the result a root.
func (m *model) edit(t *rapid.T) {
	bases := slices.Concat([]image{blank(rapid.SampledFrom(modelSizes).Draw(t, "size"))}, m.held, m.roots)
	base := bases[drawIndex(t, bases)]
	next := image{base.Volume, maps.Clone(base.pages)}
	w := m.store.NewWriter()
	defer w.Close()
	e := w.Edit(base.Volume)
	for range rapid.IntRange(1, 4).Draw(t, "steps") {
		if rapid.IntRange(0, 3).Draw(t, "step") == 3 {
			a, b := drawPageNumber(t, base.Volume), drawPageNumber(t, base.Volume)
			first, last := min(a, b), max(a, b)
			must(t, e.Zero(first, last-first+1))
			next.pages[first], next.pages[last] = nil, nil
			for number := range next.pages {
				if first <= number && number <= last {
					next.pages[number] = nil // still named, so that verify reads it
				}
			}
			continue
		}
		changes := pages{}
		for range rapid.IntRange(1, 3).Draw(t, "pages") {
			number := drawPageNumber(t, base.Volume)
			changes[number] = drawPage(t, next.page(number))
		}
		must(t, e.Put(changes.list()))
		maps.Copy(next.pages, changes)
	}
	var err error
	next.Volume, err = e.Finish()
	must(t, err)
	must(t, w.Sync())
	must(t, next.verify(m.store))
	m.roots = append(m.roots, next)
}

func (m *model) drop(t *rapid.T) {
	i := drawIndex(t, m.roots)
	m.roots = slices.Delete(m.roots, i, i+1)
}

// hold turns a root into a held volume.
func (m *model) hold(t *rapid.T) {
	i := drawIndex(t, m.roots)
	m.held, m.holds = append(m.held, m.roots[i]), append(m.holds, m.store.Hold(m.roots[i].Volume))
	m.roots = slices.Delete(m.roots, i, i+1)
}

func (m *model) release(t *rapid.T) {
	i := drawIndex(t, m.held)
	m.holds[i].Release()
	m.held, m.holds = slices.Delete(m.held, i, i+1), slices.Delete(m.holds, i, i+1)
}

func (m *model) collect(t *rapid.T) {
	collect(t, m.store, m.roots...)
	verifyStored(t, m.fs, slices.Concat(m.roots, m.held)...)
}

func (m *model) reopen(t *rapid.T) {
	if rapid.Bool().Draw(t, "clean") {
		must(t, m.store.Close())
	} else {
		m.fs = m.fs.PowerLoss(rapid.Uint64().Draw(t, "loss"))
	}
	m.store, m.held, m.holds = open(t, m.fs), nil, nil
}

func TestRandomHistoriesMatchAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{fs: vfstest.New()}
		m.store = open(t, m.fs)
		t.Repeat(map[string]func(*rapid.T){
			"edit": m.edit, "edit too": m.edit, "drop": m.drop, "hold": m.hold,
			"release": m.release, "collect": m.collect, "reopen": m.reopen,
		})
		m.collect(t)
		for _, h := range m.holds {
			h.Release()
		}
		collect(t, m.store)
		if files := m.fs.Files(); len(files) != 0 || m.fs.OpenFiles() != 0 {
			t.Fatalf("with nothing to keep, %d files are left and %d are open", len(files), m.fs.OpenFiles())
		}
	})
}
