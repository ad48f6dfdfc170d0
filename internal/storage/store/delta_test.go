package store

import (
	"encoding/json"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// heap is a page of a process whose addresses start at base.
func heap(base uint64) []byte {
	page, offsets := make([]byte, PageSize), noise(7)
	for at := 0; at < PageSize; at += 16 {
		le.PutUint64(page[at:], 0x7f12_0000_0000+base*0x1234_5000+uint64(le.Uint32(offsets[at:])>>4))
	}
	return page
}

// The fixture has a delta whose base no volume names.
func TestAPageIsADeltaOfALikeOneWhichCollectionKeeps(t *testing.T) {
	fsys := vfstest.Fixture(t, "testdata/v1-delta", func(fsys *vfstest.FS) {
		im, _ := likePages(t, fsys)
		encoded, err := json.Marshal(im.Volume)
		must(t, err)
		fsys.Put("/volume.json", append(encoded, '\n'))
	})
	im, size := likePages(t, vfstest.New())
	if size > 512 {
		t.Errorf("the second heap took %d bytes", size)
	}
	must(t, json.Unmarshal(fsys.Files()["/volume.json"], &im.Volume))
	verifyStored(t, fsys, im)
}

func likePages(t *testing.T, fsys *vfstest.FS) (im image, size int64) {
	s := open(t, fsys)
	im, _ = blank(2).commit(t, s, pages{0: noise(1), 1: noise(2)})
	im, _ = im.commit(t, s, pages{0: heap(1)})
	im, size = im.commit(t, s, pages{0: make([]byte, PageSize), 1: heap(2)})
	if encoding := stored(t, s, im, 1)[0]; encoding != encodingDelta {
		t.Errorf("it has the encoding %d", encoding)
	}
	collect(t, s, im)
	verifyStored(t, fsys, im)
	return im, size
}
