package store

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testDir = "/org/packs"

var testKey = seal.Key{1, 2, 3}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func open(t tester, fsys vfs.FS) *Store {
	t.Helper()
	s, err := Open(fsys, testDir, testKey, NewCache(0))
	must(t, err)
	s.maxOpenWeight = 2 * minPackWeight
	return s
}

// noise returns a page that does not compress.
func noise(seed uint64) []byte {
	page := make([]byte, PageSize)
	for i, r := 0, rand.NewPCG(seed, 0); i < PageSize; i += 8 {
		le.PutUint64(page[i:], r.Uint64())
	}
	return page
}

// prose returns a page that compresses well.
func prose(seed uint64) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "page %010d\n", seed), PageSize/16)
}

// touched returns page with one byte changed.
func touched(page []byte, at int) []byte {
	page = bytes.Clone(page)
	page[at]++
	return page
}

// pages is content by page number.
type pages map[int64][]byte

func (p pages) list() (list []Page) {
	for _, number := range slices.Sorted(maps.Keys(p)) {
		list = append(list, Page{number, p[number]})
	}
	return list
}

// image is a volume, and what it should hold. Other pages are zero.
type image struct {
	Volume
	pages pages
}

func blank(count int64) image { return image{Volume{Size: count * PageSize}, pages{}} }

func (im image) page(number int64) []byte {
	if page := im.pages[number]; page != nil {
		return page
	}
	return make([]byte, PageSize)
}

// write returns im with some pages changed.
func (im image) write(w *Writer, changes pages) (next image, err error) {
	next.pages = maps.Clone(im.pages)
	maps.Copy(next.pages, changes)
	e := w.Edit(im.Volume)
	if err = e.Put(changes.list()); err == nil {
		next.Volume, err = e.Finish()
	}
	return next, err
}

// commit is write with a Writer of its own. It also returns the bytes stored.
func (im image) commit(t tester, s *Store, changes pages) (image, int64) {
	t.Helper()
	w := s.NewWriter()
	defer w.Close()
	next, err := im.write(w, changes)
	must(t, err)
	must(t, w.Sync())
	return next, w.Stored()
}

// verify compares the pages that im names, and the first and last. A wrong
// page is an error that is not seal.ErrDamaged.
func (im image) verify(s *Store) error {
	got := make([]byte, PageSize)
	for _, number := range append(slices.Sorted(maps.Keys(im.pages)), 0, im.Pages()-1) {
		if err := s.ReadAndIndex(im.Volume, got, number*PageSize); err != nil {
			return err
		}
		if !bytes.Equal(got, im.page(number)) {
			return fmt.Errorf("page %d of %v is wrong", number, im.Volume)
		}
	}
	return nil
}

// verifyStored reads images from a second Store, whose caches are empty.
func verifyStored(t tester, fsys vfs.FS, images ...image) {
	t.Helper()
	s := open(t, fsys)
	for _, im := range images {
		must(t, im.verify(s))
	}
	must(t, s.Close())
}

func rootsOf(images ...image) func() ([]Volume, error) {
	return func() (volumes []Volume, _ error) {
		for _, im := range images {
			volumes = append(volumes, im.Volume)
		}
		return volumes, nil
	}
}

func collect(t tester, s *Store, roots ...image) int64 {
	t.Helper()
	freed, err := s.Collect(context.Background(), rootsOf(roots...))
	must(t, err)
	return freed
}

// stored returns the encoded object that holds a page.
func stored(t tester, s *Store, im image, number int64) []byte {
	t.Helper()
	leaf, err := s.leaf(im.Volume, number)
	must(t, err)
	encoded, err := s.readEncoded(entry(leaf, slot(number, 0)))
	must(t, err)
	return encoded
}
