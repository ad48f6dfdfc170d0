package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// The first byte of a stored object is its encoding. Patches and deltas are both differences
// from another object, which is called their base.
const (
	encodingRaw   = 0
	encodingZstd  = 1
	encodingPatch = 2
	encodingDelta = 3
)

// A difference has a header with its encoding, its depth, and the reference of its base.
const (
	depthAt              = 1
	baseAt               = 2
	differenceHeaderSize = baseAt + refSize
)

const (
	// maxPatchSize is the size of the largest difference, patch or delta. It is part of the format,
	// because a collection looks for a base in no larger object.
	maxPatchSize = 1024
	// maxPatchDepth bounds a chain of patches, so that a read costs the same at any point of a history.
	maxPatchDepth = 12
	// A patch of at most smallPatchSize is taken without trying anything else. A difference of at
	// most smallDeltaSize is taken without trying zstd.
	smallPatchSize = 256
	smallDeltaSize = 400
)

var (
	// The options are constant and valid, so neither call can fail.
	compressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(PageSize), zstd.WithAllLitEntropyCompression(true))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(PageSize), zstd.WithDecoderConcurrency(0))

	zeroObject = &object{data: make([]byte, PageSize)}

	errMalformed = fmt.Errorf("%w: its encoding is malformed", seal.ErrDamaged)
)

// The compressors make their channels on first use, which must not be inside a test's fake clock.
func init() {
	compressor.EncodeAll([]byte{0}, nil)
	deltaCompressor.EncodeAll([]byte{0}, nil)
}

// scratch is a buffer with room for any encoding of a page, even one that is larger than the page.
type scratch = [2 * PageSize]byte

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// object is a decoded page or node. It is shared through the cache, so nobody may change it.
type object struct {
	data []byte
	// depth is the number of differences that are applied to read the object. It is 0 if the object is stored whole.
	depth uint8
}

// encode returns the smallest encoding of data that it finds, and the depth of that. old is the
// object that the same place held before, and is the base for a patch. findSimilar may be nil.
// Otherwise it is asked for the base of a delta, unless the patch is good enough.
func encode(data []byte, oldRef Ref, old *object, findSimilar func() (Ref, *object)) (best []byte, depth uint8) {
	// A run of a patch takes at least three bytes, so a page with more changed words is unlikely to fit.
	const maxPatchedWords = maxPatchSize / 3
	if oldRef != 0 && old.depth < maxPatchDepth && differingWords(data, old.data) <= maxPatchedWords {
		best = makePatch(data, oldRef, old)
		depth = old.depth + 1
	}
	if best != nil && len(best) <= smallPatchSize {
		return best, depth
	}
	if best == nil && looksRandom(data) {
		return encodeRaw(data), 0
	}

	buf := scratchPool.Get().(*scratch)
	defer scratchPool.Put(buf)
	if findSimilar != nil {
		if baseRef, base := findSimilar(); base != nil {
			delta := makeDelta(buf[:0], data, baseRef, base)
			if len(delta) <= maxPatchSize && (best == nil || len(delta) < len(best)) {
				best = bytes.Clone(delta)
				depth = base.depth + 1
			}
			if best != nil && len(best) <= smallDeltaSize {
				return best, depth
			}
		}
	}

	compressed := compressor.EncodeAll(data, append(buf[:0], encodingZstd))
	switch {
	case best != nil && len(best) < len(compressed):
		return best, depth
	case len(compressed) > PageSize:
		return encodeRaw(data), 0
	}
	return bytes.Clone(compressed), 0
}

func encodeRaw(data []byte) []byte { return slices.Concat([]byte{encodingRaw}, data) }

// looksRandom reports whether a page seems to be compressed or encrypted already, so that zstd need
// not try it. It samples 256 bytes. Random ones have about 162 distinct values, and text or machine
// code has far fewer.
func looksRandom(page []byte) bool {
	const samples, sampleSize, minDistinctValues = 16, 16, 145
	var seen [256 / 64]uint64
	for at := 0; at < PageSize; at += PageSize / samples {
		for _, b := range page[at : at+sampleSize] {
			seen[b/64] |= 1 << (b % 64)
		}
	}
	distinct := 0
	for _, word := range seen {
		distinct += bits.OnesCount64(word)
	}
	return distinct >= minDistinctValues
}

func appendDifferenceHeader(dst []byte, encoding byte, baseRef Ref, base *object) []byte {
	dst = append(dst, encoding, base.depth+1)
	return le.AppendUint64(dst, uint64(baseRef))
}

// makePatch returns data as a patch on base, or nil if that would be larger than maxPatchSize.
// A patch is a list of runs. Each has a number of bytes to skip, a length, and that many new bytes.
func makePatch(data []byte, baseRef Ref, base *object) []byte {
	// Up to this many equal bytes cost less to repeat than a new run would.
	const maxGap = 2
	patch := appendDifferenceHeader(make([]byte, 0, smallPatchSize), encodingPatch, baseRef, base)
	old := base.data
	for done := 0; ; {
		start := done
		for start+wordSize <= PageSize && le.Uint64(data[start:]) == le.Uint64(old[start:]) {
			start += wordSize
		}
		for start < PageSize && data[start] == old[start] {
			start++
		}
		if start == PageSize {
			return patch
		}
		end := start + 1
		for i := end; i < PageSize && i <= end+maxGap; i++ {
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

// applyPatch turns a copy of a patch's base into the patch's page. runs is the patch without its header.
func applyPatch(page, runs []byte) error {
	for len(runs) > 0 {
		skip, n := binary.Uvarint(runs)
		if n <= 0 || skip > uint64(len(page)) {
			return errMalformed
		}
		runs = runs[n:]
		page = page[skip:]

		length, n := binary.Uvarint(runs)
		if n <= 0 || length > uint64(min(len(page), len(runs)-n)) {
			return errMalformed
		}
		runs = runs[n:]
		copy(page, runs[:length])
		runs = runs[length:]
		page = page[length:]
	}
	return nil
}

// patchBase returns the base of an encoded object, or 0 if that is neither a patch nor a delta.
func patchBase(encoded []byte) Ref {
	if len(encoded) < differenceHeaderSize || encoded[0] != encodingPatch && encoded[0] != encodingDelta {
		return 0
	}
	return Ref(le.Uint64(encoded[baseAt:]))
}

// readEncoded returns an object as it is stored, decrypted but not decoded.
func (s *Store) readEncoded(ref Ref) ([]byte, error) {
	p, err := s.acquirePack(ref.pack())
	if err != nil {
		return nil, err
	}
	defer s.releasePack(p)
	encoded, err := p.read(ref.position())
	if errors.Is(err, vfs.ErrReplaced) {
		if err = s.reopenPack(p); err == nil {
			encoded, err = p.read(ref.position())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read object %d of pack %s: %w", ref.position(), p.id, err)
	}
	return encoded, nil
}

// load returns an object from a cache, and first reads it into the cache if need be.
func (s *Store) load(cache *objectCache, ref Ref) (*object, error) {
	const anyDepth = math.MaxUint8 + 1
	if ref == 0 {
		return zeroObject, nil
	}
	if o, ok := cache.Get(ref); ok {
		return o, nil
	}
	o, err := s.decode(cache, ref, anyDepth)
	if err != nil {
		return nil, err
	}
	cache.Add(ref, o)
	return o, nil
}

// decode returns a copy of an object that the caller may change. If the object is a difference, its
// depth must be less than depthLimit. The limit falls with each base, so no chain of bases is endless.
func (s *Store) decode(cache *objectCache, ref Ref, depthLimit int) (*object, error) {
	if o, ok := cache.Peek(ref); ok {
		return &object{data: bytes.Clone(o.data), depth: o.depth}, nil
	}
	encoded, err := s.readEncoded(ref)
	if err != nil {
		return nil, err
	}
	var o *object
	if base := patchBase(encoded); base != 0 && int(encoded[depthAt]) < depthLimit {
		if o, err = s.decode(cache, base, int(encoded[depthAt])); err != nil {
			return nil, err
		}
		err = o.applyDifference(encoded)
	} else {
		o, err = decodeWhole(encoded)
	}
	if err != nil {
		return nil, fmt.Errorf("decode object %d of pack %s: %w", ref.position(), ref.pack(), err)
	}
	return o, nil
}

// applyDifference changes a private copy of an object by a patch or a delta that is based on it.
func (o *object) applyDifference(encoded []byte) error {
	o.depth = encoded[depthAt]
	if encoded[0] == encodingPatch {
		return applyPatch(o.data, encoded[differenceHeaderSize:])
	}
	return applyDelta(o.data, encoded[differenceHeaderSize:])
}

// decodeWhole decodes an object that is raw or compressed. It fails with errMalformed for any other.
func decodeWhole(encoded []byte) (*object, error) {
	if len(encoded) == 0 {
		return nil, errMalformed
	}
	var data []byte
	var err error
	switch encoded[0] {
	case encodingRaw:
		data = encoded[1:]
	case encodingZstd:
		data, err = decompressor.DecodeAll(encoded[1:], make([]byte, 0, PageSize))
	}
	if err != nil || len(data) != PageSize {
		return nil, errMalformed
	}
	return &object{data: data}, nil
}
