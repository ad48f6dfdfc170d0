package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// The encodings of an object.
const (
	encodingRaw   = 0
	encodingZstd  = 1
	encodingPatch = 2
	encodingDelta = 3
)

const (
	patchHeaderSize = 1 + 1 + 8
	maxPatchSize    = 1024 // part of the format: collection opens no larger object
	maxPatchDepth   = 12
	smallPatchSize  = 256 // a patch this small is taken without trying anything else
	smallDeltaSize  = 400 // and a delta this small without trying zstd
)

var (
	// The options are constant and valid, so neither call can fail.
	compressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(PageSize), zstd.WithAllLitEntropyCompression(true))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(PageSize), zstd.WithDecoderConcurrency(0))

	zeroObject = &object{data: make([]byte, PageSize)}
)

// object is a decoded page or node. It is shared, so nobody may change it.
type object struct {
	data  []byte
	depth uint8 // how many patches lead to it
}

// encode returns the smallest encoding of data, and its depth. old is what the
// same place held before. like, unless it is nil, may find another base.
func encode(data []byte, oldRef Ref, old *object, like func() (Ref, *object)) (best []byte, depth uint8) {
	if oldRef != 0 && old.depth < maxPatchDepth && differingWords(data, old.data) <= maxPatchSize/3 {
		best, depth = makePatch(data, oldRef, old), old.depth+1
	}
	if best != nil && len(best) <= smallPatchSize {
		return best, depth
	}
	if best == nil && looksRandom(data) {
		return append(append(make([]byte, 0, 1+PageSize), encodingRaw), data...), 0
	}
	scratch := scratches.Get().(*[2 * PageSize]byte)
	defer scratches.Put(scratch)
	if like != nil {
		if ref, base := like(); base != nil {
			if delta := makeDelta(scratch[:0], data, ref, base); len(delta) <= maxPatchSize && (best == nil || len(delta) < len(best)) {
				best, depth = bytes.Clone(delta), base.depth+1
			}
			if best != nil && len(best) <= smallDeltaSize {
				return best, depth
			}
		}
	}
	whole := compressor.EncodeAll(data, append(scratch[:0], encodingZstd))
	switch {
	case best != nil && len(best) < len(whole):
		return best, depth
	case len(whole) > PageSize:
		whole = append(append(whole[:0], encodingRaw), data...)
	}
	return bytes.Clone(whole), 0
}

var scratches = sync.Pool{New: func() any { return new([2 * PageSize]byte) }}

// looksRandom spares zstd what is already compressed. Of 256 random bytes about
// 162 differ, and of text or machine code far fewer.
func looksRandom(page []byte) bool {
	var seen [4]uint64
	for at := 0; at < PageSize; at += PageSize / 16 {
		for _, b := range page[at : at+16] {
			seen[b>>6] |= 1 << (b & 63)
		}
	}
	return bits.OnesCount64(seen[0])+bits.OnesCount64(seen[1])+bits.OnesCount64(seen[2])+bits.OnesCount64(seen[3]) >= 145
}

// makePatch returns data as a difference from base, or nil if that is too large.
func makePatch(data []byte, baseRef Ref, base *object) []byte {
	const bridge = 2 // equal bytes that cost less to repeat than to start a new run
	patch := le.AppendUint64(append(make([]byte, 0, smallPatchSize), encodingPatch, base.depth+1), uint64(baseRef))
	old := base.data
	for done := 0; ; {
		start := done
		for start+8 <= PageSize && le.Uint64(data[start:]) == le.Uint64(old[start:]) {
			start += 8
		}
		for start < PageSize && data[start] == old[start] {
			start++
		}
		if start == PageSize {
			return patch
		}
		end := start + 1
		for i := end; i < PageSize && i <= end+bridge; i++ {
			if data[i] != old[i] {
				end = i + 1
			}
		}
		patch = binary.AppendUvarint(patch, uint64(start-done))
		patch = binary.AppendUvarint(patch, uint64(end-start))
		if len(patch)+end-start > maxPatchSize {
			return nil
		}
		patch = append(patch, data[start:end]...)
		done = end
	}
}

// patchBase returns the base of an encoded object, or 0 if it is no patch or delta.
func patchBase(encoded []byte) Ref {
	if len(encoded) < patchHeaderSize || encoded[0] != encodingPatch && encoded[0] != encodingDelta {
		return 0
	}
	return Ref(le.Uint64(encoded[2:]))
}

var errMalformed = fmt.Errorf("%w: its encoding is malformed", seal.ErrDamaged)

func applyPatch(page, runs []byte) error {
	for len(runs) > 0 {
		skip, n := binary.Uvarint(runs)
		count, m := binary.Uvarint(runs[max(n, 0):])
		if n <= 0 || m <= 0 || skip > uint64(len(page)) {
			return errMalformed
		}
		page, runs = page[skip:], runs[n+m:]
		if count > uint64(min(len(page), len(runs))) {
			return errMalformed
		}
		copy(page, runs[:count])
		page, runs = page[count:], runs[count:]
	}
	return nil
}

// readEncoded returns an object as it is stored.
func (s *Store) readEncoded(ref Ref) ([]byte, error) {
	p, err := s.usePack(ref.pack())
	if err != nil {
		return nil, err
	}
	defer s.leave(p)
	encoded, err := p.read(ref.position())
	if errors.Is(err, vfs.ErrReplaced) {
		if err = s.reopen(p); err == nil {
			encoded, err = p.read(ref.position())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read object %d of pack %s: %w", ref.position(), p.id, err)
	}
	return encoded, nil
}

// load returns an object, through cache.
func (s *Store) load(cache *objectCache, ref Ref) (*object, error) {
	if ref == 0 {
		return zeroObject, nil
	}
	if o, ok := cache.Get(ref); ok {
		return o, nil
	}
	o, err := s.decode(cache, ref, 1<<8)
	if err == nil {
		cache.Add(ref, o)
	}
	return o, err
}

// decode returns a new copy of an object, whose depth must be less than limit.
func (s *Store) decode(cache *objectCache, ref Ref, limit int) (*object, error) {
	if o, ok := cache.Peek(ref); ok {
		return &object{data: bytes.Clone(o.data), depth: o.depth}, nil
	}
	encoded, err := s.readEncoded(ref)
	if err != nil {
		return nil, err
	}
	o := &object{}
	switch base := patchBase(encoded); {
	case len(encoded) == 0:
	case encoded[0] == encodingRaw:
		o.data = encoded[1:]
	case encoded[0] == encodingZstd:
		o.data, err = decompressor.DecodeAll(encoded[1:], make([]byte, 0, PageSize))
	case base != 0 && int(encoded[1]) < limit:
		if o, err = s.decode(cache, base, int(encoded[1])); err != nil {
			return nil, err
		}
		if o.depth = encoded[1]; encoded[0] == encodingPatch {
			err = applyPatch(o.data, encoded[patchHeaderSize:])
		} else {
			err = applyDelta(o.data, encoded[patchHeaderSize:])
		}
	}
	if err != nil || len(o.data) != PageSize {
		return nil, fmt.Errorf("decode object %d of pack %s: %w", ref.position(), ref.pack(), errMalformed)
	}
	return o, nil
}

// The compressors make their channels on first use, which must not be inside a test's fake clock.
func init() {
	compressor.EncodeAll([]byte{0}, nil)
	deltaCompressor.EncodeAll([]byte{0}, nil)
}
