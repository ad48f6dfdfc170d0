package output

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sort"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

const (
	segmentSuffix   = ".log"
	blockHeaderSize = 4 + 4
	unsyncedTail    = 4 << 20 // part of the format: the most that one sync covers
)

var (
	segmentFormat = seal.Format{Magic: "RAMETLOG", Version: 1}
	le            = binary.LittleEndian

	// The options are constant and valid, so neither call can fail.
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(blockTargetSize))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(unsyncedTail))
)

// The compressor makes its channels on first use, which must not be inside a test's fake clock.
func init() { compressor.EncodeAll([]byte{0}, nil) }

// segment is one file of a log.
type segment struct {
	first  uint64
	loaded bool // cipher and blocks are set
	cipher seal.Cipher
	blocks []block
}

// block is a run of frames that are compressed and sealed together.
type block struct {
	first, count uint64
	start, end   int64 // of the sealed bytes
}

func (l *Log) path(s *segment) string {
	return filepath.Join(l.dir, fmt.Sprintf("%016x%s", s.first, segmentSuffix))
}

func (l *Log) purpose(s *segment) string { return fmt.Sprintf("output/%s/%016x", l.name, s.first) }

func (s *segment) size() int64 {
	if len(s.blocks) == 0 {
		return seal.HeaderSize
	}
	return s.blocks[len(s.blocks)-1].end
}

// next returns the number that follows the segment's last frame.
func (s *segment) next() uint64 {
	if len(s.blocks) == 0 {
		return s.first
	}
	last := s.blocks[len(s.blocks)-1]
	return last.first + last.count
}

// cutAfter forgets the blocks that start past a frame.
func (s *segment) cutAfter(keep uint64) {
	s.blocks = s.blocks[:lastAtOrBefore(s.blocks, keep, func(b block) uint64 { return b.first })+1]
}

// lastAtOrBefore returns the index of the last item that starts at or before
// seq, or -1.
func lastAtOrBefore[T any](items []T, seq uint64, first func(T) uint64) int {
	return sort.Search(len(items), func(i int) bool { return first(items[i]) > seq }) - 1
}

func frameSize(f api.Frame) int { return 1 + 8 + 1 + len(f.ExecID) + 4 + len(f.Data) }

// encode returns the bytes that add frames to the segment, and their blocks.
func (s *segment) encode(frames []api.Frame) (data []byte, blocks []block) {
	var plain, packed []byte
	b := block{first: frames[0].Seq}
	for i, f := range frames {
		stream := byte(1)
		if f.Stream == api.Stderr {
			stream = 2
		}
		plain = le.AppendUint64(append(plain, stream), uint64(f.Time.UnixNano()))
		plain = append(append(plain, byte(len(f.ExecID))), f.ExecID...)
		plain = append(le.AppendUint32(plain, uint32(len(f.Data))), f.Data...)
		if b.count++; len(plain) < blockTargetSize && i < len(frames)-1 {
			continue
		}
		packed = compressor.EncodeAll(plain, packed[:0])
		data = le.AppendUint32(le.AppendUint32(data, uint32(len(packed)+seal.Overhead)), uint32(b.count))
		b.start = s.size() + int64(len(data))
		data = s.cipher.Seal(data, b.first, packed)
		b.end = s.size() + int64(len(data))
		blocks = append(blocks, b)
		b, plain = block{first: f.Seq + 1}, plain[:0]
	}
	return data, blocks
}

var errMalformed = fmt.Errorf("%w: a block of output is malformed", seal.ErrDamaged)

// decode opens a block's sealed bytes in place.
func (s *segment) decode(b block, sealed []byte) ([]api.Frame, error) {
	packed, err := s.cipher.Open(b.first, sealed)
	if err != nil {
		return nil, err
	}
	plain, err := decompressor.DecodeAll(packed, nil)
	if err != nil {
		return nil, errMalformed
	}
	var frames []api.Frame
	for len(plain) > 0 {
		if len(plain) < 10 || len(plain) < 14+int(plain[9]) {
			return nil, errMalformed
		}
		idEnd := 10 + int(plain[9])
		end := idEnd + 4 + int(le.Uint32(plain[idEnd:]))
		if end > len(plain) {
			return nil, errMalformed
		}
		f := api.Frame{
			Seq: b.first + uint64(len(frames)), Stream: api.Stdout, Time: time.Unix(0, int64(le.Uint64(plain[1:]))).UTC(),
			ExecID: string(plain[10:idEnd]), Data: plain[idEnd+4 : end : end],
		}
		if plain[0] == 2 {
			f.Stream = api.Stderr
		}
		frames, plain = append(frames, f), plain[end:]
	}
	if uint64(len(frames)) != b.count {
		return nil, errMalformed
	}
	return frames, nil
}

// load finds a segment's blocks. In the last segment of a log, it leaves out
// what a crash tore, and syncs the rest before anyone reads it.
func (l *Log) load(s *segment, f vfs.File, isLast bool) error {
	size, err := vfs.Size(f)
	if err != nil {
		return err
	}
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil && size > 0 {
		return err
	}
	s.blocks = nil
	s.cipher, err = segmentFormat.Open(l.key, l.purpose(s), data)
	if isLast && size <= unsyncedTail && errors.Is(err, seal.ErrDamaged) {
		s.loaded = true // not even the header was synced
		return nil
	}
	if err != nil {
		return err
	}
	for at := s.size(); at+blockHeaderSize <= size; at = s.size() {
		b := block{first: s.next(), count: uint64(le.Uint32(data[at+4:])), start: at + blockHeaderSize}
		if b.end = b.start + int64(le.Uint32(data[at:])); b.end > size || b.count == 0 {
			break
		}
		if isLast && at >= size-unsyncedTail {
			if _, err := s.decode(b, data[b.start:b.end]); err != nil {
				break
			}
		}
		s.blocks = append(s.blocks, b)
	}
	if isLast {
		if err := f.Sync(); err != nil {
			return err
		}
	}
	s.loaded = true
	return nil
}

// withFile calls use with a segment's file open and its blocks known.
func (l *Log) withFile(s *segment, isLast bool, use func(vfs.File) error) error {
	err := l.withVersion(s, isLast, use)
	if errors.Is(err, vfs.ErrReplaced) { // by another host, which trimmed it
		return l.withVersion(s, isLast, use)
	}
	return err
}

func (l *Log) withVersion(s *segment, isLast bool, use func(vfs.File) error) error {
	f, err := l.fs.Open(l.path(s))
	if err != nil {
		return err
	}
	if !s.loaded {
		err = l.load(s, f, isLast)
	}
	if err == nil {
		err = use(f)
	}
	return errors.Join(err, f.Close())
}

// readBlock returns the block of frames that holds seq.
func (l *Log) readBlock(s *segment, seq uint64) (frames []api.Frame, err error) {
	err = l.withFile(s, false, func(f vfs.File) error {
		if seq >= s.next() {
			return fmt.Errorf("%w: frame %d is missing", seal.ErrDamaged, seq)
		}
		b := s.blocks[lastAtOrBefore(s.blocks, seq, func(b block) uint64 { return b.first })]
		sealed := make([]byte, b.end-b.start)
		if _, err := f.ReadAt(sealed, b.start); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		frames, err = s.decode(b, sealed)
		return err
	})
	return frames, err
}
