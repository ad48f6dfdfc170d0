package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// onlyFile returns the one pack in fsys.
func onlyFile(t *testing.T, fsys *vfstest.FS) (path string, data []byte) {
	t.Helper()
	files := fsys.Files()
	if len(files) != 1 {
		t.Fatalf("there are %d files, want 1", len(files))
	}
	for path, data = range files {
	}
	return path, data
}

func TestNoPlaintextIsStored(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	marker := noise(9)[:24] // no compressor hides this
	marked := func(page []byte) []byte { return slices.Concat(marker, page[len(marker):]) }
	base, _ := blank(3).commit(t, s, pages{2: noise(2)})
	im, _ := base.commit(t, s, pages{0: marked(noise(1)), 1: marked(make([]byte, PageSize)), 2: marked(noise(2))})
	for encoding := range byte(3) {
		if got := stored(t, s, im, int64(encoding)); got[0] != encoding || !bytes.Contains(got, marker) {
			t.Fatalf("page %d does not show the marker in encoding %d before it is sealed", encoding, encoding)
		}
	}
	must(t, s.Close())
	if _, data := onlyFile(t, fsys); bytes.Contains(data, marker) || bytes.Contains(data, testKey[:]) {
		t.Error("the pack shows the marker or the key")
	}
	stranger, err := Open(fsys, testDir, seal.NewKey(), NewCache(0))
	must(t, err)
	if err := im.verify(stranger); !errors.Is(err, seal.ErrDamaged) {
		t.Errorf("reading with another key: %v", err)
	}
}

func TestDamageNeverGivesAWrongPage(t *testing.T) {
	for _, finished := range []bool{false, true} {
		fsys := vfstest.New()
		s := open(t, fsys)
		base, _ := blank(2).commit(t, s, pages{0: prose(1), 1: prose(2)})
		next, _ := base.commit(t, s, pages{1: touched(prose(2), 9)})
		records := int(fsys.Size())
		if finished {
			must(t, s.Close())
		}
		path, whole := onlyFile(t, fsys)
		read := func(data []byte) error {
			fsys.Put(path, data)
			s := open(t, fsys)
			if err := base.verify(s); err != nil {
				return err
			}
			return next.verify(s)
		}
		for at := range whole {
			want := seal.ErrDamaged
			if at >= records { // the index is only a short cut
				want = nil
			}
			if err := read(whole[:at]); !errors.Is(err, want) {
				t.Fatalf("cut at %d of %d: got %v, want %v", at, len(whole), err, want)
			}
			flipped := bytes.Clone(whole)
			flipped[at] ^= 1 << (at % 8)
			switch {
			case at > 8 && at < 12:
				want = seal.ErrNewer
			case finished && slices.ContainsFunc(walkRecords(whole), func(o uint32) bool { return uint32(at)-o < lengthSize }):
				want = nil // the index repeats this length
			}
			if err := read(flipped); !errors.Is(err, want) {
				t.Fatalf("bit flipped at %d of %d: got %v, want %v", at, len(whole), err, want)
			}
		}
		must(t, fsys.Remove(path))
		if err := next.verify(open(t, fsys)); !errors.Is(err, seal.ErrDamaged) {
			t.Errorf("with the pack missing: %v", err)
		}
	}
}

func TestAFullPackIsFollowedByAnother(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	_, _, err := s.append(make([][]byte, maxPackObjects-2))
	must(t, err)
	last, _ := blank(1).commit(t, s, pages{0: noise(1)})
	next, _ := last.commit(t, s, pages{0: touched(noise(1), 0)})
	if last.Root.position() != maxPackObjects-1 || next.Root.pack() == last.Root.pack() {
		t.Fatalf("the roots are %x and %x", last.Root, next.Root)
	}
	verifyStored(t, fsys, last, next)
	collect(t, s, next)
	verifyStored(t, fsys, next)
}

// The fixture has each encoding, a tree of height 3, patches across packs, a
// pack with collected objects and one with no index.
func TestReadsVersion1(t *testing.T) {
	const size = fanout*fanout + 2
	steps := []pages{
		{0: noise(1), 1: prose(1), 2: prose(2), fanout: prose(1), size - 1: prose(3)},
		{0: touched(noise(1), 7), 2: prose(4)},
		{0: touched(touched(noise(1), 7), PageSize-1), 1: make([]byte, PageSize)},
	}
	fsys := vfstest.Fixture(t, "testdata/v1", func(fsys *vfstest.FS) {
		s, im := open(t, fsys), blank(size)
		for i, changes := range steps {
			im, _ = im.commit(t, s, changes)
			if i == 1 {
				collect(t, s, im)
			}
		}
		encoded, err := json.Marshal(im.Volume)
		must(t, err)
		fsys.Put("/volume.json", append(encoded, '\n'))
	})
	im := blank(0)
	must(t, json.Unmarshal(fsys.Files()["/volume.json"], &im.Volume))
	for _, changes := range steps {
		for _, p := range changes.list() {
			im.pages[p.Number] = p.Data
		}
	}
	verifyStored(t, fsys, im)

	s := open(t, fsys)
	next, _ := im.commit(t, s, pages{2: touched(im.page(2), 0)})
	collect(t, s, next)
	verifyStored(t, fsys, next)
}

func TestFewPacksStayOpen(t *testing.T) {
	fsys := vfstest.New()
	s, im := open(t, fsys), blank(20)
	unsynced := s.NewWriter()
	defer unsynced.Close()
	first, err := im.write(unsynced, pages{0: prose(0)})
	must(t, err)
	for number := range im.Pages() {
		s.finishActive()
		im, _ = im.commit(t, s, pages{number: noise(uint64(number))})
	}
	s.pages.Purge()
	must(t, im.verify(s))
	if n := fsys.OpenFiles(); n > 3 {
		t.Errorf("%d packs are open", n)
	}
	must(t, unsynced.Sync())
	verifyStored(t, fsys.PowerLoss(0), im, first)
}

func TestStoresThatShareACacheStayApart(t *testing.T) {
	owner := open(t, vfstest.New())
	im, _ := blank(1).commit(t, owner, pages{0: noise(1)})
	must(t, im.verify(owner))
	other, err := Open(vfstest.New(), testDir, testKey, &Cache{owner.pages.shared, owner.nodes.shared})
	must(t, err)
	if err := im.verify(other); !errors.Is(err, seal.ErrDamaged) {
		t.Errorf("a read of another store's volume: %v", err)
	}
}
