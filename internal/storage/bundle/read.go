package bundle

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// batchRecords are read before a Writer is opened for them, since a slow sender
	// must not hold up a collection.
	batchRecords = 4096
	maxVolume    = 1 << 50
)

// Reader reads one file, which it does not trust: its frames, and then its commits.
// Nothing in them may be relied on before Commits has returned.
type Reader struct {
	Header

	in     *zstd.Decoder
	sum    hash.Hash
	kind   byte // of the record that is next
	body   []byte
	text   int // the bytes of JSON so far
	frames uint64
	holds  []*store.Hold
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// NewReader reads a file's header. The caller must close the Reader.
func NewReader(in io.Reader) (*Reader, error) {
	start := make([]byte, len(magic)+4)
	if _, err := io.ReadFull(in, start); err != nil || !bytes.HasPrefix(start, []byte(magic)) {
		return nil, malformed("it does not start with %s", magic)
	}
	switch found := le.Uint32(start[len(magic):]); {
	case found > version:
		return nil, fmt.Errorf("the export was %w, in version %d", seal.ErrNewer, found)
	case found < version:
		return nil, malformed("it has version %d, which no release of Ramet wrote", found)
	}
	z, err := zstd.NewReader(in, zstd.WithDecoderMaxWindow(window), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	if err != nil {
		return nil, err
	}
	r := &Reader{in: z, sum: sha256.New()}
	if err = r.advance(); err == nil {
		err = r.takeJSON(kindHeader, &r.Header)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close stops keeping the volumes of its commits.
func (r *Reader) Close() {
	r.in.Close()
	for _, h := range r.holds {
		h.Release()
	}
}

func (r *Reader) advance() error {
	var head [5]byte
	_, err := io.ReadFull(r.in, head[:])
	if size := le.Uint32(head[1:]); err == nil && size > maxRecord {
		return malformed("a record has %d bytes", size)
	} else if err == nil {
		r.kind, r.body = head[0], make([]byte, size)
		_, err = io.ReadFull(r.in, r.body)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return malformed("it is cut short")
	} else if err != nil {
		return malformed("%v", err)
	}
	if r.kind != kindEnd {
		r.sum.Write(head[:])
		r.sum.Write(r.body)
	}
	return nil
}

func (r *Reader) takeJSON(kind byte, value any) error {
	if r.text += len(r.body) + 1024; r.kind != kind {
		return malformed("a record of kind %q is out of place", r.kind)
	} else if r.text > maxText {
		return malformed("its commits take more than %d MiB to describe", maxText>>20)
	}
	if err := json.Unmarshal(r.body, value); err != nil {
		return malformed("%v", err)
	}
	return r.advance()
}

// Frames calls each with every frame, which it may keep.
func (r *Reader) Frames(each func(api.Frame) error) (err error) {
	const idAt = 10
	for err == nil && r.kind == kindFrame {
		b := r.body
		if len(b) < idAt || len(b) < idAt+int(b[idAt-1]) || len(b) > maxFrame || b[0] != 1 && b[0] != 2 {
			return malformed("frame %d has no known form", r.frames+1)
		}
		r.frames++
		dataAt := idAt + int(b[idAt-1])
		f := api.Frame{Seq: r.frames, Stream: []api.Stream{1: api.Stdout, 2: api.Stderr}[b[0]], Time: time.Unix(0, int64(le.Uint64(b[1:]))), ExecID: string(b[idAt:dataAt]), Data: b[dataAt:]}
		if err = each(f); err == nil {
			err = r.advance()
		}
	}
	return err
}

// Commits stores every commit's pages durably, and reads the file's end. admit may
// refuse a commit, and is asked again before each batch of its pages.
func (r *Reader) Commits(into *store.Store, admit func(Commit) error) (line []Commit, err error) {
	var last volumeSet
	var seq uint64
	for r.kind != kindEnd {
		var c Commit
		if err := r.takeJSON(kindCommit, &c); err != nil {
			return nil, err
		}
		if c.OutputSeq < seq || c.OutputSeq > r.frames || c.AfterSeq > c.OutputSeq {
			return nil, malformed("commit %d names output that it cannot have", len(line))
		}
		if seq, err = c.OutputSeq, admit(c); err == nil && !c.Expired {
			last, err = r.readPages(into, last, c, admit)
		}
		if err != nil {
			return nil, err
		}
		if c.SetVolumes(last); c.Expired {
			c.SetVolumes(volumeSet{})
		}
		line = append(line, c)
	}
	switch more, err := r.in.Read(make([]byte, 1)); {
	case !bytes.Equal(r.body, r.sum.Sum(nil)) || more > 0 || !errors.Is(err, io.EOF):
		return nil, malformed("its checksum does not match")
	case len(line) == 0 || line[len(line)-1].Expired || seq != r.frames:
		return nil, malformed("it does not end in a commit that has all of its output")
	}
	return line, nil
}

// changes are a batch's for one volume. No two name the same page.
type changes struct {
	pages []store.Page
	zeros [][2]int64
}

func (r *Reader) readPages(into *store.Store, last volumeSet, c Commit, admit func(Commit) error) (volumes volumeSet, err error) {
	sizes := c.Volumes()
	for i, v := range sizes {
		if volumes[i] = baseFor(last[i], v.Size); v.Size < 0 || v.Size > maxVolume {
			return volumes, malformed("a volume has %d bytes", v.Size)
		}
		r.holds = append(r.holds, into.Hold(volumes[i]))
	}
	var next [catalog.CommitVolumes]int64
	for more := true; more && err == nil; more = r.kind == kindPage || r.kind == kindZeros {
		var batch [catalog.CommitVolumes]changes
		for n := 0; n < batchRecords && err == nil && (r.kind == kindPage || r.kind == kindZeros); n++ {
			err = r.takeChange(&batch, &next, sizes)
		}
		if err == nil {
			err = admit(c)
		}
		if err == nil {
			err = r.apply(into, &volumes, batch, sizes)
		}
	}
	return volumes, err
}

// takeChange needs the pages of each volume to come in order, from next on.
func (r *Reader) takeChange(batch *[catalog.CommitVolumes]changes, next *[catalog.CommitVolumes]int64, sizes []store.Volume) error {
	const dataAt = 9
	b := r.body
	if r.kind == kindPage && len(b) != dataAt+store.PageSize || r.kind == kindZeros && len(b) != dataAt+8 || int(b[0]) >= len(sizes) {
		return malformed("a page has no known form")
	}
	i, first, count := b[0], int64(le.Uint64(b[1:])), int64(1)
	if r.kind == kindZeros {
		count = int64(le.Uint64(b[dataAt:]))
		batch[i].zeros = append(batch[i].zeros, [2]int64{first, count})
	} else {
		batch[i].pages = append(batch[i].pages, store.Page{Number: first, Data: b[dataAt:]})
	}
	if first < next[i] || count < 1 || count > sizes[i].Pages()-first {
		return malformed("page %d is out of place", first)
	}
	next[i] = first + count
	return r.advance()
}

// apply moves the last holds to the volumes that it makes.
func (r *Reader) apply(into *store.Store, volumes *volumeSet, batch [catalog.CommitVolumes]changes, sizes []store.Volume) error {
	w := into.NewWriter()
	defer w.Close()
	for i, c := range batch {
		base, err := w.Grow(volumes[i], sizes[i].Size)
		e := w.Edit(base)
		for j := 0; j < len(c.zeros) && err == nil; j++ {
			err = e.Zero(c.zeros[j][0], c.zeros[j][1])
		}
		if err == nil {
			err = e.Put(c.pages)
		}
		if err == nil {
			volumes[i], err = e.Finish()
		}
		if err != nil {
			return err
		}
	}
	if err := w.Sync(); err != nil {
		return err
	}
	for i, h := range r.holds[len(r.holds)-len(volumes):] {
		h.Move(volumes[i])
	}
	return nil
}
