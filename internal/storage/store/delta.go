package store

import (
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

// A code table would cost a third of the time, for a hundredth of the bytes.
var deltaCompressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
	zstd.WithEncoderCRC(false), zstd.WithWindowSize(PageSize), zstd.WithNoEntropyCompression(true))

// Most pages that a command leaves changed were another's before, so their old
// content is a poor base. But an earlier process had a page just like each, with
// its pointers moved by one amount. A delta stores what each word gained.

func makeDelta(dst, data []byte, baseRef Ref, base *object) []byte {
	gains := scratches.Get().(*[2 * PageSize]byte)
	defer scratches.Put(gains)
	for at := 0; at < PageSize; at += 8 {
		le.PutUint64(gains[at:], le.Uint64(data[at:])-le.Uint64(base.data[at:]))
	}
	return deltaCompressor.EncodeAll(gains[:PageSize], le.AppendUint64(append(dst, encodingDelta, base.depth+1), uint64(baseRef)))
}

func applyDelta(page, frame []byte) error {
	scratch := scratches.Get().(*[2 * PageSize]byte)
	defer scratches.Put(scratch)
	gains, err := decompressor.DecodeAll(frame, scratch[:0])
	if err != nil || len(gains) != PageSize {
		return errMalformed
	}
	for at := 0; at < PageSize; at += 8 {
		le.PutUint64(page[at:], le.Uint64(page[at:])+le.Uint64(gains[at:]))
	}
	return nil
}

func differingWords(a, b []byte) (n int) {
	x, y := (*[PageSize]byte)(a), (*[PageSize]byte)(b)
	for at := 0; at < PageSize; at += 8 {
		if le.Uint64(x[at:]) != le.Uint64(y[at:]) {
			n++
		}
	}
	return n
}

// sketch has a hash for each part of a page, to which all large numbers are alike.
// It is 0 for a part that says little: one that is empty, or has only large numbers.
type sketch [8]uint16

func sketchOf(page []byte) (s sketch) {
	const part, words = PageSize / len(s), PageSize / len(s) / 8
	for i := range s {
		hash, zeros, large := uint64(i), 0, 0
		for at := i * part; at < (i+1)*part; at += 8 {
			word := le.Uint64(page[at:])
			if word>>32 != 0 {
				word, large = 1<<32, large+1
			} else if word == 0 {
				zeros++
			}
			hash = (hash<<5 | hash>>59 + word) * 0x9e3779b97f4a7c15
		}
		if zeros <= words-4 && large < words {
			s[i] = uint16(hash >> 48)
		}
	}
	return s
}

// likenesses names, for each hash of a sketch, the last whole page that had it.
type likenesses [1 << 16]atomic.Uint64

func (l *likenesses) add(s sketch, ref Ref) {
	for _, hash := range s {
		if hash != 0 {
			l[hash].Store(uint64(ref))
		}
	}
}

// nearest returns the cached page that is most like data, or nil.
func (l *likenesses) nearest(s sketch, data []byte, cache *objectCache) (ref Ref, best *object) {
	least := PageSize
	for _, hash := range s {
		other := Ref(l[hash].Load())
		if other == 0 || other == ref {
			continue
		}
		if o, ok := cache.Get(other); ok {
			if n := differingWords(data, o.data); n < least {
				ref, best, least = other, o, n
			}
		}
	}
	return ref, best
}
