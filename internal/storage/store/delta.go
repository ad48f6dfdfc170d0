package store

import (
	"math/bits"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

// A patch stores the bytes in which a page differs from what the same place held before. But most
// pages that a command leaves changed were another process's before, so their old content is a poor
// base. An earlier process usually had a page just like each of them, with its pointers all moved
// by one amount. A delta stores how much each 64-bit word has gained over such a page, which
// compresses well. This file makes deltas, and finds the similar pages to base them on.

const wordSize = 8

// deltaCompressor does no entropy coding, which would cost a third of the time to save a hundredth of the bytes.
var deltaCompressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
	zstd.WithEncoderCRC(false), zstd.WithWindowSize(PageSize), zstd.WithNoEntropyCompression(true))

// makeDelta appends to dst the encoding of data as a delta from base.
func makeDelta(dst, data []byte, baseRef Ref, base *object) []byte {
	gains := scratchPool.Get().(*scratch)
	defer scratchPool.Put(gains)
	for at := 0; at < PageSize; at += wordSize {
		le.PutUint64(gains[at:], le.Uint64(data[at:])-le.Uint64(base.data[at:]))
	}
	return deltaCompressor.EncodeAll(gains[:PageSize], appendDifferenceHeader(dst, encodingDelta, baseRef, base))
}

// applyDelta turns a copy of a delta's base into the delta's page. compressed is the delta without its header.
func applyDelta(page, compressed []byte) error {
	buf := scratchPool.Get().(*scratch)
	defer scratchPool.Put(buf)
	gains, err := decompressor.DecodeAll(compressed, buf[:0])
	if err != nil || len(gains) != PageSize {
		return errMalformed
	}
	for at := 0; at < PageSize; at += wordSize {
		le.PutUint64(page[at:], le.Uint64(page[at:])+le.Uint64(gains[at:]))
	}
	return nil
}

// differingWords counts the words in which two pages differ.
func differingWords(a, b []byte) (count int) {
	pageA, pageB := (*[PageSize]byte)(a), (*[PageSize]byte)(b)
	for at := 0; at < PageSize; at += wordSize {
		if le.Uint64(pageA[at:]) != le.Uint64(pageB[at:]) {
			count++
		}
	}
	return count
}

// sketch has a hash of each eighth of a page. The hash treats all numbers of more than 32 bits as
// equal, so pages that differ only in their pointers have the same sketch. It is 0 for a part that
// says little about the page: one that is nearly empty, or has only such large numbers.
type sketch [8]uint16

func sketchOf(page []byte) (s sketch) {
	const (
		partSize     = PageSize / len(s)
		wordsPerPart = partSize / wordSize
		minNonZero   = 4
		anyLargeWord = 1 << 32
		// multiplier is 2^64 divided by the golden ratio, as in Fibonacci hashing.
		multiplier = 0x9e3779b97f4a7c15
	)
	for part := range s {
		hash := uint64(part)
		var zeroWords, largeWords int
		for at := part * partSize; at < (part+1)*partSize; at += wordSize {
			word := le.Uint64(page[at:])
			if word >= anyLargeWord {
				word = anyLargeWord
				largeWords++
			} else if word == 0 {
				zeroWords++
			}
			hash = (bits.RotateLeft64(hash, 5) + word) * multiplier
		}
		if zeroWords <= wordsPerPart-minNonZero && largeWords < wordsPerPart {
			s[part] = uint16(hash >> 48)
		}
	}
	return s
}

// similarPages has, for each hash in a sketch, the Ref of the last page with that hash that was
// stored whole, and not as a difference. It is safe for concurrent use.
type similarPages [1 << 16]atomic.Uint64

func (pages *similarPages) add(s sketch, ref Ref) {
	for _, hash := range s {
		if hash != 0 {
			pages[hash].Store(uint64(ref))
		}
	}
}

// nearest returns the page that is most like data, among those that share a hash with data's sketch
// and are in the cache. It returns nil if there is none.
func (pages *similarPages) nearest(s sketch, data []byte, cache *objectCache) (bestRef Ref, best *object) {
	fewestWords := PageSize
	for _, hash := range s {
		ref := Ref(pages[hash].Load())
		if ref == 0 || ref == bestRef {
			continue
		}
		candidate, ok := cache.Get(ref)
		if !ok {
			continue
		}
		if words := differingWords(data, candidate.data); words < fewestWords {
			bestRef, best = ref, candidate
			fewestWords = words
		}
	}
	return bestRef, best
}
