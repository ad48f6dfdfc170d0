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
	segmentSuffix = ".log"
	// A block's header has the length of its sealed bytes, and then the number of its frames.
	blockHeaderSize = 4 + 4
	// unsyncedTail is the most bytes that one sync covers, so a crash can tear only that much of a
	// log's end. It is part of the format.
	unsyncedTail = 4 << 20
)

// An encoded frame has its stream, its time, the length of its exec's id, that id, the length of
// its data, and that data.
const (
	frameTimeAt     = 1
	frameIDLengthAt = 9
	frameIDAt       = 10
	dataLengthSize  = 4

	streamStdout = 1
	streamStderr = 2
)

var (
	segmentFormat = seal.Format{Magic: "RAMETLOG", Version: 1}
	le            = binary.LittleEndian

	// The options are constant and valid, so neither call can fail.
	compressor, _ = zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(blockTargetSize))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(unsyncedTail))

	errMalformed = fmt.Errorf("%w: a block of output is malformed", seal.ErrDamaged)
)

// The compressor makes its channels on first use, which must not be inside a test's fake clock.
func init() { compressor.EncodeAll([]byte{0}, nil) }

// segment is one file of a log.
type segment struct {
	// first is the number of the segment's first frame. The file is named after it.
	first uint64
	// loaded says that cipher and blocks are set. A segment is read only when it is first needed.
	loaded bool
	cipher seal.Cipher
	blocks []block
}

// block is a run of frames that are compressed and sealed together.
type block struct {
	// first is the number of the block's first frame, and count is how many it has.
	first, count uint64
	// start and end are the offsets of the block's sealed bytes in the file.
	start, end int64
}

func (l *Log) path(s *segment) string {
	return filepath.Join(l.dir, fmt.Sprintf("%016x%s", s.first, segmentSuffix))
}

func (l *Log) purpose(s *segment) string { return fmt.Sprintf("output/%s/%016x", l.branch, s.first) }

// size returns the offset at which the segment's last block ends. The file may be longer.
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

// blockIndex returns the index of the last block that starts at or before a frame, or -1.
func (s *segment) blockIndex(seq uint64) int {
	return lastAtOrBefore(s.blocks, seq, func(b block) uint64 { return b.first })
}

// dropBlocksAfter forgets the blocks that start after a frame. It does not change the file.
func (s *segment) dropBlocksAfter(seq uint64) { s.blocks = s.blocks[:s.blockIndex(seq)+1] }

// lastAtOrBefore returns the index of the last item that starts at or before seq, or -1.
// first gives the start of an item, and items must be sorted by it.
func lastAtOrBefore[T any](items []T, seq uint64, first func(T) uint64) int {
	return sort.Search(len(items), func(i int) bool { return first(items[i]) > seq }) - 1
}

// frameSize returns the length of a frame's encoding.
func frameSize(f api.Frame) int { return frameIDAt + len(f.ExecID) + dataLengthSize + len(f.Data) }

func appendFrame(dst []byte, f api.Frame) []byte {
	stream := byte(streamStdout)
	if f.Stream == api.Stderr {
		stream = streamStderr
	}
	dst = append(dst, stream)
	dst = le.AppendUint64(dst, uint64(f.Time.UnixNano()))
	dst = append(dst, byte(len(f.ExecID)))
	dst = append(dst, f.ExecID...)
	dst = le.AppendUint32(dst, uint32(len(f.Data)))
	return append(dst, f.Data...)
}

// parseFrame decodes the frame at the start of encoded, but for its number. Its Data is part of encoded.
func parseFrame(encoded []byte) (api.Frame, error) {
	if len(encoded) < frameIDAt {
		return api.Frame{}, errMalformed
	}
	idEnd := frameIDAt + int(encoded[frameIDLengthAt])
	dataAt := idEnd + dataLengthSize
	if len(encoded) < dataAt {
		return api.Frame{}, errMalformed
	}
	end := dataAt + int(le.Uint32(encoded[idEnd:]))
	if len(encoded) < end {
		return api.Frame{}, errMalformed
	}
	f := api.Frame{
		Stream: api.Stdout,
		Time:   time.Unix(0, int64(le.Uint64(encoded[frameTimeAt:]))).UTC(),
		ExecID: string(encoded[frameIDAt:idEnd]),
		Data:   encoded[dataAt:end:end],
	}
	if encoded[0] == streamStderr {
		f.Stream = api.Stderr
	}
	return f, nil
}

// encode returns the bytes that would add frames to the segment's file, and the blocks in those bytes.
func (s *segment) encode(frames []api.Frame) (data []byte, blocks []block) {
	var plain, compressed []byte
	b := block{first: frames[0].Seq}
	for i, f := range frames {
		plain = appendFrame(plain, f)
		b.count++
		if len(plain) < blockTargetSize && i < len(frames)-1 {
			continue
		}
		compressed = compressor.EncodeAll(plain, compressed[:0])
		data = le.AppendUint32(data, uint32(len(compressed)+seal.Overhead))
		data = le.AppendUint32(data, uint32(b.count))
		b.start = s.size() + int64(len(data))
		data = s.cipher.Seal(data, b.first, compressed)
		b.end = s.size() + int64(len(data))
		blocks = append(blocks, b)

		b = block{first: f.Seq + 1}
		plain = plain[:0]
	}
	return data, blocks
}

// decode returns the frames in a block's sealed bytes, which it overwrites.
func (s *segment) decode(b block, sealed []byte) ([]api.Frame, error) {
	compressed, err := s.cipher.Open(b.first, sealed)
	if err != nil {
		return nil, err
	}
	plain, err := decompressor.DecodeAll(compressed, nil)
	if err != nil {
		return nil, errMalformed
	}
	var frames []api.Frame
	for len(plain) > 0 {
		f, err := parseFrame(plain)
		if err != nil {
			return nil, err
		}
		f.Seq = b.first + uint64(len(frames))
		frames = append(frames, f)
		plain = plain[frameSize(f):]
	}
	if uint64(len(frames)) != b.count {
		return nil, errMalformed
	}
	return frames, nil
}

// segmentEnd says what may be assumed about the end of a segment's file when it is loaded.
type segmentEnd int

const (
	// fullySynced is for a segment whose frames are known to be durable. A block of it that does
	// not open is damage.
	fullySynced segmentEnd = iota
	// mayBeTorn is for a log's last segment, at recovery. A crash may have torn its last
	// unsyncedTail bytes, and then the segment ends at the first block there that does not open.
	mayBeTorn
)

// loadSegment finds a segment's blocks. If the segment may be torn, it also syncs the file, so that
// no frame is read before it is durable.
func (l *Log) loadSegment(s *segment, f vfs.File, end segmentEnd) error {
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
	if end == mayBeTorn && size <= unsyncedTail && errors.Is(err, seal.ErrDamaged) {
		// Not even the header was synced, so the segment is empty.
		s.loaded = true
		return nil
	}
	if err != nil {
		return err
	}
	s.findBlocks(data, end)
	if end == mayBeTorn {
		if err := f.Sync(); err != nil {
			return err
		}
	}
	s.loaded = true
	return nil
}

// findBlocks follows the headers of the blocks in a segment's file, whose content it may overwrite.
func (s *segment) findBlocks(data []byte, end segmentEnd) {
	size := int64(len(data))
	for at := s.size(); at+blockHeaderSize <= size; at = s.size() {
		sealedLength := int64(le.Uint32(data[at:]))
		b := block{first: s.next(), count: uint64(le.Uint32(data[at+4:])), start: at + blockHeaderSize}
		b.end = b.start + sealedLength
		if b.end > size || b.count == 0 {
			return
		}
		if end == mayBeTorn && at >= size-unsyncedTail {
			if _, err := s.decode(b, data[b.start:b.end]); err != nil {
				return
			}
		}
		s.blocks = append(s.blocks, b)
	}
}

// withFile opens a segment's file, loads the segment if it is not loaded yet, and calls use,
// unless that is nil. It tries once more if another host has trimmed the file meanwhile.
func (l *Log) withFile(s *segment, end segmentEnd, use func(vfs.File) error) error {
	try := func() error {
		f, err := l.fs.Open(l.path(s))
		if err != nil {
			return err
		}
		if !s.loaded {
			err = l.loadSegment(s, f, end)
		}
		if err == nil && use != nil {
			err = use(f)
		}
		return errors.Join(err, f.Close())
	}
	err := try()
	if errors.Is(err, vfs.ErrReplaced) {
		return try()
	}
	return err
}

// readBlock returns all the frames of the block that holds the frame seq.
func (l *Log) readBlock(s *segment, seq uint64) (frames []api.Frame, err error) {
	err = l.withFile(s, fullySynced, func(f vfs.File) error {
		if seq >= s.next() {
			return fmt.Errorf("%w: frame %d is missing", seal.ErrDamaged, seq)
		}
		b := s.blocks[s.blockIndex(seq)]
		sealed := make([]byte, b.end-b.start)
		// If the file is cut short, the block fails to open below.
		if _, err := f.ReadAt(sealed, b.start); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		frames, err = s.decode(b, sealed)
		return err
	})
	return frames, err
}
