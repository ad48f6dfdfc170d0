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
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// commitOverhead is counted against maxJSONSize for each record of JSON, beside its text, so that
// the limit also bounds the number of commits.
const commitOverhead = 1024

// Reader reads one export, which it does not trust. Call Frames, and then Commits. The checksum
// comes last, so nothing that was read may be relied on until Commits has succeeded.
type Reader struct {
	Header

	in *zstd.Decoder
	// checksum covers every record that was read, but for the end.
	checksum hash.Hash
	// next is the record that has been read and is yet to be handled.
	next       record
	jsonBytes  int
	frameCount uint64
	// holds keep the volumes of the commits from being collected, until Close.
	holds []*store.Hold
}

type record struct {
	kind byte
	body []byte
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// NewReader reads an export's header. It fails with seal.ErrNewer for an export from a later
// release. The caller must close the Reader.
func NewReader(in io.Reader) (*Reader, error) {
	if err := readVersion(in); err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(in,
		zstd.WithDecoderMaxWindow(windowSize), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	if err != nil {
		return nil, err
	}
	r := &Reader{in: decoder, checksum: sha256.New()}
	err = r.advance()
	if err == nil {
		err = r.takeJSON(kindHeader, &r.Header)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// readVersion reads the start of the file, which is not compressed, and checks the version in it.
func readVersion(in io.Reader) error {
	start := make([]byte, len(magic)+4)
	if _, err := io.ReadFull(in, start); err != nil || !bytes.HasPrefix(start, []byte(magic)) {
		return malformed("it does not start with %s", magic)
	}
	switch found := le.Uint32(start[len(magic):]); {
	case found > version:
		return fmt.Errorf("the export was %w, in version %d", seal.ErrNewer, found)
	case found < version:
		return malformed("it has version %d, which no release of Ramet wrote", found)
	}
	return nil
}

// Close frees the Reader. From then on, the volumes that Commits returned can be collected unless
// the caller has recorded or holds them.
func (r *Reader) Close() {
	r.in.Close()
	for _, h := range r.holds {
		h.Release()
	}
}

// advance reads a record into r.next.
func (r *Reader) advance() error {
	var header [recordHeaderSize]byte
	if err := r.readFull(header[:]); err != nil {
		return err
	}
	size := le.Uint32(header[1:])
	if size > maxRecordSize {
		return malformed("a record has %d bytes", size)
	}
	r.next = record{kind: header[0], body: make([]byte, size)}
	if err := r.readFull(r.next.body); err != nil {
		return err
	}
	if r.next.kind != kindEnd {
		r.checksum.Write(header[:])
		r.checksum.Write(r.next.body)
	}
	return nil
}

func (r *Reader) readFull(p []byte) error {
	_, err := io.ReadFull(r.in, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return malformed("it is cut short")
	}
	if err != nil {
		return malformed("%v", err)
	}
	return nil
}

// takeJSON decodes the next record, which must be of the given kind, and advances.
func (r *Reader) takeJSON(kind byte, value any) error {
	if r.next.kind != kind {
		return malformed("a record of kind %q is out of place", r.next.kind)
	}
	r.jsonBytes += len(r.next.body) + commitOverhead
	if r.jsonBytes > maxJSONSize {
		return malformed("its commits take more than %d MiB to describe", maxJSONSize>>20)
	}
	if err := json.Unmarshal(r.next.body, value); err != nil {
		return malformed("%v", err)
	}
	return r.advance()
}

// Frames calls each with every frame of output, in order. each may keep the frame's data.
func (r *Reader) Frames(each func(api.Frame) error) error {
	for r.next.kind == kindFrame {
		f, ok := parseFrame(r.next.body)
		if !ok {
			return malformed("frame %d has no known form", r.frameCount+1)
		}
		r.frameCount++
		f.Seq = r.frameCount
		if err := each(f); err != nil {
			return err
		}
		if err := r.advance(); err != nil {
			return err
		}
	}
	return nil
}

// parseFrame decodes the body of a frame's record: the stream, the time, the length of the exec's
// id, that id, and the data.
func parseFrame(body []byte) (f api.Frame, ok bool) {
	const timeAt, idLengthAt, idAt = 1, 9, 10
	if len(body) < idAt || len(body) > maxFrameSize {
		return f, false
	}
	dataAt := idAt + int(body[idLengthAt])
	if len(body) < dataAt {
		return f, false
	}
	switch body[0] {
	case streamStdout:
		f.Stream = api.Stdout
	case streamStderr:
		f.Stream = api.Stderr
	default:
		return f, false
	}
	f.Time = time.Unix(0, int64(le.Uint64(body[timeAt:])))
	f.ExecID = string(body[idAt:dataAt])
	f.Data = body[dataAt:]
	return f, true
}

// Commits reads the rest of the export, and returns its commits from the root on. It stores their
// pages durably in a store, and keeps them from being collected until Close. admit may refuse
// a commit by returning an error, and is asked again before each batch of the commit's pages.
func (r *Reader) Commits(into *store.Store, admit func(Commit) error) ([]Commit, error) {
	var commits []Commit
	var previous volumeSet
	var previousSeq uint64
	for r.next.kind != kindEnd {
		var c Commit
		if err := r.takeJSON(kindCommit, &c); err != nil {
			return nil, err
		}
		if c.OutputSeq < previousSeq || c.OutputSeq > r.frameCount || c.AfterSeq > c.OutputSeq {
			return nil, malformed("commit %d names output that it cannot have", len(commits))
		}
		previousSeq = c.OutputSeq
		if err := admit(c); err != nil {
			return nil, err
		}
		if c.Expired {
			c.SetVolumes(volumeSet{})
		} else {
			volumes, err := r.readPages(into, previous, c, admit)
			if err != nil {
				return nil, err
			}
			c.SetVolumes(volumes)
			previous = volumes
		}
		commits = append(commits, c)
	}
	if err := r.checkEnd(); err != nil {
		return nil, err
	}
	if len(commits) == 0 || commits[len(commits)-1].Expired || previousSeq != r.frameCount {
		return nil, malformed("it does not end in a commit that has all of its output")
	}
	return commits, nil
}

// checkEnd checks that the last record has the checksum of the others, and that nothing follows it.
func (r *Reader) checkEnd() error {
	extra, err := r.in.Read(make([]byte, 1))
	if !bytes.Equal(r.next.body, r.checksum.Sum(nil)) || extra > 0 || !errors.Is(err, io.EOF) {
		return malformed("its checksum does not match")
	}
	return nil
}
