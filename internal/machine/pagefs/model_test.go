package pagefs

import (
	"bytes"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

const modelPages = 12

// diskModel is a Disk beside the bytes that it should hold.
type diskModel struct {
	*harness
	disk *Disk
	want []byte

	cut       *Cut   // open and sealed, or nil
	atSeal    []byte // want at that instant
	commits   []store.Volume
	committed [][]byte
}

func TestDiskIsLikeAByteSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &diskModel{want: randomBytes(0, modelPages*pageSize)}
		clear(m.want[8*pageSize:])
		m.harness = newHarness(t, modelPages, m.want)
		m.disk = m.harness.disk()
		t.Cleanup(m.endCut)
		t.Repeat(map[string]func(*rapid.T){
			"write": m.write, "zero": m.zero, "read": m.read, "seal": m.seal, "store": m.storeCut,
			"drop": m.dropCut, "spill": m.spill, "collect": m.collect, "": m.check,
		})
		m.endCut()
		wantBytes(t, "the last commit", m.durable(m.commit(m.disk)), m.want)
		for i, v := range m.commits {
			wantBytes(t, "an earlier commit", m.durable(v), m.committed[i])
		}
		if n := overlayPages(m.disk); n != 0 {
			t.Fatalf("%d pages are in the overlay after a commit", n)
		}
	})
}

// drawRange favours the edges of pages.
func drawRange(t *rapid.T) (from, to int64) {
	within := rapid.OneOf(rapid.SampledFrom([]int64{0, 0, 1, 512, pageSize - 1}), rapid.Int64Range(0, pageSize-1))
	page := rapid.Int64Range(0, modelPages-1).Draw(t, "page")
	other := page + rapid.Int64Range(0, modelPages-page).Draw(t, "pages")
	a, b := page*pageSize+within.Draw(t, "start"), min(other*pageSize+within.Draw(t, "end"), modelPages*pageSize)
	return min(a, b), max(a, b)
}

func (m *diskModel) write(t *rapid.T) {
	from, to := drawRange(t)
	data := randomBytes(rapid.Byte().Draw(t, "seed"), int(to-from))
	must(t, m.disk.write(data, from))
	copy(m.want[from:], data)
	clear(data) // the kernel's buffer is reused
}

func (m *diskModel) zero(t *rapid.T) {
	from, to := drawRange(t)
	must(t, m.disk.zero(from, to-from))
	clear(m.want[from:to])
}

func (m *diskModel) read(t *rapid.T) {
	from, to := drawRange(t)
	m.wantRange(t, from, to)
}

func (m *diskModel) check(t *rapid.T) { m.wantRange(t, 0, modelPages*pageSize) }

func (m *diskModel) wantRange(t *rapid.T, from, to int64) {
	got := bytes.Repeat([]byte{0xee}, int(to-from))
	must(t, m.disk.read(got, from))
	wantBytes(t, "read", got, m.want[from:to])
}

func (m *diskModel) needCut(t *rapid.T, open bool) {
	if (m.cut != nil) != open {
		t.Skip("cuts do not overlap")
	}
}

func (m *diskModel) endCut() {
	if m.cut != nil {
		m.cut.End()
		m.cut = nil
	}
}

func (m *diskModel) seal(t *rapid.T) {
	m.needCut(t, false)
	m.cut, m.atSeal = m.disk.StartCut(), bytes.Clone(m.want)
	m.cut.Seal()
}

// perhapsFailing runs try on a host disk that may fail, and reports success.
func (m *diskModel) perhapsFailing(t *rapid.T, try func() error) bool {
	op := rapid.SampledFrom([]string{"", "", "Write", "Sync", "Create"}).Draw(t, "failing")
	m.refuse(op)
	defer m.refuse("")
	err := try()
	if op == "" || !errors.Is(err, vfstest.ErrInjected) {
		must(t, err)
	}
	return err == nil
}

func (m *diskModel) storeCut(t *rapid.T) {
	m.needCut(t, true)
	defer m.endCut()
	var v store.Volume
	if m.perhapsFailing(t, func() (err error) { v, err = m.finish(m.cut); return err }) {
		wantBytes(t, "the commit", m.durable(v), m.atSeal)
		m.commits, m.committed = append(m.commits, v), append(m.committed, m.atSeal)
	}
}

// dropCut is a commit whose row could not be written.
func (m *diskModel) dropCut(t *rapid.T) {
	m.needCut(t, true)
	defer m.endCut()
	w := m.store.NewWriter()
	defer w.Close()
	_, err := m.cut.Write(w)
	must(t, err)
}

func (m *diskModel) spill(t *rapid.T) {
	m.needCut(t, false)
	c := m.disk.StartCut()
	defer c.End()
	if m.perhapsFailing(t, func() error { return c.spill(nil) }) {
		wantBytes(t, "the spilled disk", m.durable(m.disk.base), m.want)
	}
}

// collect may release the commits first, which leaves the disk's hold alone to
// keep its pages.
func (m *diskModel) collect(t *rapid.T) {
	if rapid.Bool().Draw(t, "release") {
		m.commits, m.committed = nil, nil
	}
	before := m.durable(m.disk.base)
	m.harness.collect(m.commits...)
	wantBytes(t, "the disk's base", m.durable(m.disk.base), before)
}
