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

// Writer writes one export. Call Frame for each frame in order, then Commit for each commit from
// the root on, and then End.
type Writer struct {
	out *zstd.Encoder
	// checksum covers every record that was written.
	checksum hash.Hash
	// record is a buffer that each record reuses.
	record []byte
	// previous has the volumes of the last commit that had not expired.
	previous volumeSet
}

// NewWriter starts an export with its header.
func NewWriter(out io.Writer, h Header) (*Writer, error) {
	if _, err := out.Write(le.AppendUint32([]byte(magic), version)); err != nil {
		return nil, err
	}
	// Without concurrency the encoder writes only during calls, so it needs no closing after a failure.
	encoder, err := zstd.NewWriter(out, zstd.WithWindowSize(windowSize), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	w := &Writer{out: encoder, checksum: sha256.New()}
	return w, w.writeJSON(kindHeader, h)
}

// writeRecord writes a record whose body is head followed by rest.
func (w *Writer) writeRecord(kind byte, head, rest []byte) error {
	w.record = append(w.record[:0], kind)
	w.record = le.AppendUint32(w.record, uint32(len(head)+len(rest)))
	w.record = append(w.record, head...)
	w.record = append(w.record, rest...)
	w.checksum.Write(w.record)
	_, err := w.out.Write(w.record)
	return err
}

func (w *Writer) writeJSON(kind byte, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.writeRecord(kind, text, nil)
}

// Frame writes the next frame of output. Its number is not stored, and follows from its position.
func (w *Writer) Frame(f api.Frame) error {
	head := []byte{streamStdout}
	if f.Stream == api.Stderr {
		head[0] = streamStderr
	}
	head = le.AppendUint64(head, uint64(f.Time.UnixNano()))
	head = append(head, byte(len(f.ExecID)))
	head = append(head, f.ExecID...)
	return w.writeRecord(kindFrame, head, f.Data)
}

// Commit writes the next commit, with the pages in which it differs from the last commit that had
// not expired. The caller must keep the volumes of both from being collected.
func (w *Writer) Commit(ctx context.Context, from *store.Store, c Commit) error {
	volumes := volumeSet(c.Volumes())
	var sizesOnly volumeSet
	for i, v := range volumes {
		sizesOnly[i].Size = v.Size
	}
	c.SetVolumes(sizesOnly)
	if err := w.writeJSON(kindCommit, c); err != nil {
		return err
	}
	if c.Expired {
		return nil
	}
	for i, v := range volumes {
		err := from.Diff(ctx, baseFor(w.previous[i], v.Size), v, func(first, count int64, data []byte) error {
			head := le.AppendUint64([]byte{byte(i)}, uint64(first))
			if data == nil {
				return w.writeRecord(kindZeros, le.AppendUint64(head, uint64(count)), nil)
			}
			return w.writeRecord(kindPage, head, data)
		})
		if err != nil {
			return err
		}
	}
	w.previous = volumes
	return nil
}

// End writes the checksum, and flushes the export. A Reader refuses an export that lacks its end.
func (w *Writer) End() error {
	if err := w.writeRecord(kindEnd, w.checksum.Sum(nil), nil); err != nil {
		return err
	}
	return w.out.Close()
}
