package store

import (
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func TestAPartIsGraftedAndTakenOutWithoutItsPages(t *testing.T) {
	const partPages = fanout * fanout
	const partSize = partPages * PageSize
	fsys := vfstest.New()
	s := open(t, fsys)
	part, _ := blank(partPages).commit(t, s, noises(partPages-100, 100))
	whole, _ := blank(3*partPages).commit(t, s, pages{7: noise(7), 8: noise(8), partPages + 1: noise(1)})

	w := s.NewWriter()
	e := w.Edit(whole.Volume)
	// An earlier change in the part's range is replaced too.
	must(t, e.PutRun(partPages+2, make([]byte, PageSize)))
	must(t, e.Graft(partSize, part.Volume))
	grafted, err := e.Finish()
	must(t, err)
	if w.Stored() > PageSize {
		t.Errorf("the graft stored %d bytes", w.Stored())
	}
	truncated, err := w.Truncate(grafted, 8*PageSize)
	must(t, err)
	regrown, err := w.Grow(truncated, grafted.Size)
	must(t, err)
	must(t, w.Sync())
	w.Close()

	if taken, err := s.Part(grafted, partSize, partSize); err != nil || taken != part.Volume {
		t.Errorf("took out %v, %v, want %v", taken, err, part.Volume)
	}
	for v, wantPages := range map[Volume]int64{grafted: 102, truncated: 1, regrown: 1} {
		if bytes, err := s.NonzeroBytes(t.Context(), v); err != nil || bytes != wantPages*PageSize {
			t.Errorf("%v has %d bytes, %v, want %d pages", v, bytes, err, wantPages)
		}
	}
	for _, bad := range [][2]int64{{PageSize, partSize}, {0, partSize / 2}, {3 * partSize, partSize}, {-partSize, partSize}} {
		if _, err := s.Part(grafted, bad[0], bad[1]); err == nil {
			t.Errorf("%d bytes at %d were taken for a part", bad[1], bad[0])
		}
	}

	// The part's pages live on through the volume that it was grafted into.
	collect(t, s, image{Volume: grafted})
	verifyStored(t, fsys, part)
}
