package store

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// onePack returns a finished pack with every encoding in it, and its two volumes.
func onePack(t tester) (path string, data []byte, images []image) {
	fsys := vfstest.New()
	s := open(t, fsys)
	first, _ := blank(600).commit(t, s, pages{0: prose(1), 513: noise(2)})
	second, _ := first.commit(t, s, pages{513: touched(noise(2), 9), 1: prose(3)})
	must(t, s.Close())
	for path, data = range fsys.Files() {
	}
	return path, data, []image{first, second}
}

// inspect checks that an Inspector names exactly the volumes that cannot be read, and
// that no read is wrong. It reports whether anything was found.
func inspect(t *testing.T, path string, data []byte, images []image) (found bool) {
	fsys := vfstest.New()
	fsys.Put(path, data)
	s := open(t, fsys)
	in := s.Inspect()
	_, damage, err := in.ReadPacks(t.Context())
	must(t, err)
	for i, im := range images {
		var unreadable error
		for number, want := range im.pages {
			page := make([]byte, PageSize)
			if err := s.ReadAt(im.Volume, page, number*PageSize); errors.Is(err, seal.ErrDamaged) || errors.Is(err, seal.ErrNewer) {
				unreadable = err
			} else if err != nil || !bytes.Equal(page, want) {
				t.Fatalf("page %d of volume %d is wrong: %v", number, i, err)
			}
		}
		fault := in.Volume(t.Context(), im.Volume)
		found = found || fault != nil
		if (fault == nil) != (unreadable == nil) {
			t.Fatalf("volume %d: the check says %v, and a read %v", i, fault, unreadable)
		}
	}
	must(t, errors.Join(in.Close(), s.Close()))
	return found || len(damage) > 0
}

func TestACheckFindsEveryFlippedBit(t *testing.T) {
	path, data, images := onePack(t)
	if inspect(t, path, data, images) {
		t.Fatal("a whole pack has damage")
	}
	for at := range data {
		if at > 200 && at < len(data)-800 && at%61 != 0 { // the middle is one page
			continue
		}
		changed := bytes.Clone(data)
		changed[at] ^= 1 << (at % 8)
		if !inspect(t, path, changed, images) {
			t.Errorf("byte %d of %d changed unnoticed", at, len(data))
		}
	}
}

func FuzzPack(f *testing.F) {
	path, data, images := onePack(f)
	f.Add(uint16(seal.HeaderSize), uint16(0), []byte{0xff, 0xff})
	f.Add(uint16(len(data)-30), uint16(30), []byte{})
	f.Fuzz(func(t *testing.T, at, drop uint16, put []byte) {
		from := int(at) % len(data)
		inspect(t, path, slices.Concat(data[:from], put, data[min(from+int(drop), len(data)):]), images)
	})
}

// FuzzObject is for what a pack holds once it is opened.
func FuzzObject(f *testing.F) {
	for _, page := range [][]byte{prose(1), noise(1), touched(prose(2), 5)} {
		encoded, _ := encode(page, 1<<16, &object{data: prose(2)}, nil)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		s := open(t, vfstest.New())
		defer s.Close()
		p, first, err := s.append([][]byte{encoded[:min(len(encoded), PageSize+1)]})
		must(t, err)
		s.releasePack(p)
		if o, err := s.load(s.pages, makeRef(p.id, first)); err == nil && len(o.data) != PageSize || err != nil && !errors.Is(err, seal.ErrDamaged) && !errors.Is(err, seal.ErrNewer) {
			t.Fatalf("got %v, %v", o, err)
		}
	})
}
