package bundle

import "github.com/ramet-vm/ramet/internal/storage/store"

const (
	// batchRecords is how many records of pages are read before they are stored. The store's Writer
	// is open only while it stores them, so a slow sender cannot hold up a collection.
	batchRecords  = 4096
	maxVolumeSize = 1 << 50
)

// volumeBuilder makes one volume of a commit from the records that follow the commit.
type volumeBuilder struct {
	// size is the size that the commit gives for the volume.
	size int64
	// volume has the changes that are stored so far, and hold keeps it from being collected.
	volume store.Volume
	hold   *store.Hold
	// nextPage is the lowest page that a record may name. Pages come in order, and none comes twice.
	nextPage int64
	// pages and zeros are the changes that are yet to be stored.
	pages []store.Page
	zeros []pageRange
}

type pageRange struct{ first, count int64 }

// readPages reads and stores the pages that follow a commit, and returns the commit's volumes.
// The pages are changes to previous.
func (r *Reader) readPages(into *store.Store, previous volumeSet, c Commit, admit func(Commit) error) (volumeSet, error) {
	builders := make([]*volumeBuilder, len(previous))
	for i, v := range c.Volumes() {
		if v.Size < 0 || v.Size > maxVolumeSize {
			return volumeSet{}, malformed("a volume has %d bytes", v.Size)
		}
		base := baseFor(previous[i], v.Size)
		builders[i] = &volumeBuilder{size: v.Size, volume: base, hold: into.Hold(base)}
		r.holds = append(r.holds, builders[i].hold)
	}
	// A commit without pages still needs one batch, which gives its volumes their sizes.
	for more := true; more; more = r.atPages() {
		for n := 0; n < batchRecords && r.atPages(); n++ {
			if err := r.takePages(builders); err != nil {
				return volumeSet{}, err
			}
		}
		if err := admit(c); err != nil {
			return volumeSet{}, err
		}
		if err := storeBatch(into, builders); err != nil {
			return volumeSet{}, err
		}
	}
	var volumes volumeSet
	for i, b := range builders {
		volumes[i] = b.volume
	}
	return volumes, nil
}

// atPages reports whether the next record is a page or a run of zeros.
func (r *Reader) atPages() bool { return r.next.kind == kindPage || r.next.kind == kindZeros }

// takePages gives the next record to the builder of its volume, and advances. The record has the
// index of the volume and the number of a page, and then either that page or a count of zero pages.
func (r *Reader) takePages(builders []*volumeBuilder) error {
	const pageNumberAt, dataAt, countSize = 1, 9, 8
	body := r.next.body
	wantSize := dataAt + store.PageSize
	if r.next.kind == kindZeros {
		wantSize = dataAt + countSize
	}
	if len(body) != wantSize || int(body[0]) >= len(builders) {
		return malformed("a page has no known form")
	}
	b := builders[body[0]]
	first := int64(le.Uint64(body[pageNumberAt:]))
	count := int64(1)
	if r.next.kind == kindZeros {
		count = int64(le.Uint64(body[dataAt:]))
		b.zeros = append(b.zeros, pageRange{first: first, count: count})
	} else {
		b.pages = append(b.pages, store.Page{Number: first, Data: body[dataAt:]})
	}
	pageCount := store.Volume{Size: b.size}.Pages()
	if first < b.nextPage || count < 1 || count > pageCount-first {
		return malformed("page %d is out of place", first)
	}
	b.nextPage = first + count
	return r.advance()
}

// storeBatch durably stores the changes that the builders have gathered, and moves their holds to
// the new volumes.
func storeBatch(into *store.Store, builders []*volumeBuilder) error {
	w := into.NewWriter()
	defer w.Close()
	for _, b := range builders {
		if err := b.write(w); err != nil {
			return err
		}
	}
	if err := w.Sync(); err != nil {
		return err
	}
	for _, b := range builders {
		b.hold.Move(b.volume)
	}
	return nil
}

func (b *volumeBuilder) write(w *store.Writer) error {
	grown, err := w.Grow(b.volume, b.size)
	if err != nil {
		return err
	}
	editor := w.Edit(grown)
	for _, run := range b.zeros {
		if err := editor.Zero(run.first, run.count); err != nil {
			return err
		}
	}
	if err := editor.Put(b.pages); err != nil {
		return err
	}
	b.pages = nil
	b.zeros = nil
	b.volume, err = editor.Finish()
	return err
}
