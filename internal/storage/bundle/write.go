package bundle

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"hash"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Writer writes one file: its frames in order, its commits from the root on, and its end.
type Writer struct {
	out    *zstd.Encoder
	sum    hash.Hash
	record []byte
	last   volumeSet
}

// NewWriter starts a file.
func NewWriter(out io.Writer, h Header) (*Writer, error) {
	if _, err := out.Write(le.AppendUint32([]byte(magic), version)); err != nil {
		return nil, err
	}
	// With one goroutine it writes only within calls, and needs no closing after a failure.
	z, err := zstd.NewWriter(out, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	w := &Writer{out: z, sum: sha256.New()}
	return w, w.writeJSON(kindHeader, h)
}

func (w *Writer) write(kind byte, head, rest []byte) error {
	w.record = append(append(le.AppendUint32(append(w.record[:0], kind), uint32(len(head)+len(rest))), head...), rest...)
	w.sum.Write(w.record)
	_, err := w.out.Write(w.record)
	return err
}

func (w *Writer) writeJSON(kind byte, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.write(kind, text, nil)
}

// Frame writes the next frame of output.
func (w *Writer) Frame(f api.Frame) error {
	head := []byte{1}
	if f.Stream == api.Stderr {
		head[0] = 2
	}
	head = append(le.AppendUint64(head, uint64(f.Time.UnixNano())), byte(len(f.ExecID)))
	return w.write(kindFrame, append(head, f.ExecID...), f.Data)
}

// Commit writes the next commit, with the pages in which it differs from the last.
// The volumes of both must be held.
func (w *Writer) Commit(ctx context.Context, from *store.Store, c Commit) error {
	volumes := volumeSet(c.Volumes())
	var sizes volumeSet
	for i, v := range volumes {
		sizes[i].Size = v.Size
	}
	c.SetVolumes(sizes)
	if err := w.writeJSON(kindCommit, c); err != nil || c.Expired {
		return err
	}
	for i, v := range volumes {
		if err := from.Diff(ctx, baseFor(w.last[i], v.Size), v, func(first, count int64, data []byte) error {
			head := le.AppendUint64([]byte{byte(i)}, uint64(first))
			if data == nil {
				return w.write(kindZeros, le.AppendUint64(head, uint64(count)), nil)
			}
			return w.write(kindPage, head, data)
		}); err != nil {
			return err
		}
	}
	w.last = volumes
	return nil
}

// baseFor returns what a volume is written as a difference from: zeros, if it has shrunk.
func baseFor(last store.Volume, size int64) store.Volume {
	if size < last.Size {
		return store.Volume{}
	}
	return last
}

// End ends the file, which no reader takes without that.
func (w *Writer) End() error {
	if err := w.write(kindEnd, w.sum.Sum(nil), nil); err != nil {
		return err
	}
	return w.out.Close()
}
