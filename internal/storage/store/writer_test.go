package store

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func TestEqualPagesAreStoredOnce(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	copies := pages{}
	for number := range int64(batchObjects + 10) {
		copies[number] = noise(1)
	}
	first, size := blank(1000).commit(t, s, copies)
	if size > 2*PageSize {
		t.Errorf("%d copies in one volume took %d bytes", len(copies), size)
	}
	second, size := blank(8).commit(t, s, pages{3: noise(1)})
	if size > 100 {
		t.Errorf("a copy in another volume took %d bytes", size)
	}

	s = open(t, fsys)
	must(t, second.verify(s))
	third, size := blank(8).commit(t, s, pages{5: noise(1)})
	if size > 100 {
		t.Errorf("a copy of a page that was read took %d bytes", size)
	}
	verifyStored(t, fsys, first, second, third)
}

func TestUnsyncedPagesAreNotSharedBetweenWriters(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	w := s.NewWriter()
	defer w.Close()
	_, err := blank(1).write(w, pages{0: noise(1)})
	must(t, err)
	s.finishActive() // so that the next sync does not cover it by luck
	im, _ := blank(1).commit(t, s, pages{0: noise(1)})
	verifyStored(t, fsys.PowerLoss(0), im)
}

func TestZeroAndUnchangedPagesCostNothing(t *testing.T) {
	s := open(t, vfstest.New())
	base, _ := blank(1<<28).commit(t, s, pages{7: noise(1), 1 << 27: noise(2)})
	same, size := base.commit(t, s, pages{7: noise(1), 1 << 20: make([]byte, PageSize)})
	if same.Volume != base.Volume || size != 0 {
		t.Errorf("%v became %v, for %d bytes", base.Volume, same.Volume, size)
	}
	w := s.NewWriter()
	defer w.Close()
	e := w.Edit(base.Volume)
	must(t, e.Zero(1, base.Pages()-1))
	if v, err := e.Finish(); err != nil || v.Root != 0 || w.Stored() != 0 {
		t.Errorf("zeroing a terabyte gave %v, %v, for %d bytes", v, err, w.Stored())
	}
}

func TestSmallChangesArePatchesOfBoundedDepth(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	im, _ := blank(1).commit(t, s, pages{0: noise(1)})
	history := []image{im}
	for i := 1; i < 3*maxPatchDepth; i++ {
		if i%5 == 0 { // the depth must be known from the pack too
			s = open(t, fsys)
		}
		var size int64
		im, size = im.commit(t, s, pages{0: touched(im.page(0), 100*i)})
		history = append(history, im)
		depth := 0
		for o := stored(t, s, im, 0); patchBase(o) != 0; depth++ {
			var err error
			o, err = s.readEncoded(patchBase(o))
			must(t, err)
		}
		if want := i % (maxPatchDepth + 1); depth != want || (depth > 0 && size > 128) {
			t.Fatalf("change %d took %d bytes at depth %d, want depth %d", i, size, depth, want)
		}
	}
	verifyStored(t, fsys, history...)
}

func TestPatchRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, data := noise(1), noise(1)
		for range rapid.IntRange(0, 12).Draw(t, "runs") {
			copy(data[rapid.IntRange(0, PageSize-1).Draw(t, "at"):], noise(2)[:rapid.IntRange(1, 600).Draw(t, "count")])
		}
		patch := makePatch(data, 1, &object{data: base})
		if patch == nil {
			return
		}
		must(t, applyPatch(base, patch[differenceHeaderSize:]))
		if !bytes.Equal(base, data) || len(patch) > maxPatchSize {
			t.Fatalf("a patch of %d bytes is wrong or too large", len(patch))
		}
	})
}

func TestMalformedObjectsAreDamage(t *testing.T) {
	s := open(t, vfstest.New())
	p, _, err := s.append([][]byte{append([]byte{encodingRaw}, noise(1)...)})
	must(t, err)
	patch := func(base int, runs ...byte) []byte {
		return append(le.AppendUint64([]byte{encodingPatch, 1}, uint64(makeRef(p.id, base))), runs...)
	}
	for i, encoded := range [][]byte{
		patch(1), // its own base
		patch(0, 0x80), patch(0, 0), patch(0, 0, 2, 'x'), patch(0, 0x81, 0x20, 0), patch(0, 0x80, 0x20, 1, 'x'), patch(999),
		{},
		{9},
		{encodingRaw, 1},
		{encodingZstd, 1},
		{encodingPatch},
		append([]byte{encodingDelta}, patch(0, 1)[1:]...),
		compressor.EncodeAll([]byte("short"), append([]byte{encodingDelta}, patch(0)[1:]...)),
		compressor.EncodeAll(make([]byte, 2*PageSize), []byte{encodingZstd}),
	} {
		_, position, err := s.append([][]byte{encoded})
		must(t, err)
		if _, err := s.load(s.pages, makeRef(p.id, position)); !errors.Is(err, seal.ErrDamaged) {
			t.Errorf("object %d (%x): %v", i, encoded, err)
		}
	}
}

func TestWriteAllAndUnalignedReadsOnDisk(t *testing.T) {
	s, err := Open(vfs.OS{}, t.TempDir(), testKey, NewCache(0))
	must(t, err)
	defer func() { must(t, s.Close()) }()
	w := s.NewWriter()
	defer w.Close()
	all := slices.Concat(noise(1), bytes.Repeat(prose(2), fanout-1), noise(3), noise(4))
	var v Volume
	for _, size := range []int{0, 1, PageSize, PageSize - 7, PageSize + 1, len(all), len(all) - 1, 0} {
		v, err = w.WriteAll(v, all[:size])
		must(t, err)
		if got, err := s.ReadAll(v); err != nil || !bytes.Equal(got, all[:size]) {
			t.Fatalf("%d bytes came back as %d others, %v", size, len(got), err)
		}
		off := max(0, size-3*PageSize)
		got := make([]byte, size-off)
		if err := s.ReadAt(v, got, int64(off)); err != nil || !bytes.Equal(got, all[off:size]) {
			t.Fatalf("the end of %d bytes is wrong: %v", size, err)
		}
	}
}

func TestAccessOutsideAVolumeIsRefused(t *testing.T) {
	s := open(t, vfstest.New())
	w := s.NewWriter()
	defer w.Close()
	v := blank(2).Volume
	e := w.Edit(v)
	for name, err := range map[string]error{
		"read before":   s.ReadAt(v, make([]byte, 1), -1),
		"read past":     s.ReadAt(v, make([]byte, 2), v.Size-1),
		"read far past": s.ReadAt(v, make([]byte, 1), math.MaxInt64),
		"put before":    e.PutRun(-1, noise(1)),
		"put past":      e.PutRun(2, noise(1)),
		"put a part":    e.PutRun(0, noise(1)[1:]),
		"zero before":   e.Zero(-1, 1),
		"zero past":     e.Zero(1, 2),
		"zero far past": e.Zero(1, math.MaxInt64),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
