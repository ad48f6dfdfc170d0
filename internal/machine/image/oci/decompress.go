package oci

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// decoder reads one kind of compression.
type decoder func(io.Reader) (io.ReadCloser, error)

// maxWindow is the most memory that a stream may ask its decoder for. No preset of xz or zstd comes near it.
const maxWindow = 512 << 20

// magicLength is how many bytes decoderFor needs.
const magicLength = 10

// decoderFor returns the decoder of a stream that begins with the given bytes, or nil if it is not compressed.
func decoderFor(start []byte) decoder {
	has := func(offset int, magic string) bool {
		return bytes.HasPrefix(start[min(offset, len(start)):], []byte(magic))
	}
	switch {
	case has(0, "\x1f\x8b\x08"):
		return func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }
	case has(0, "\x28\xb5\x2f\xfd"), has(1, "\x2a\x4d\x18"):
		// The second form is a frame to skip, with which pzstd begins.
		return func(r io.Reader) (io.ReadCloser, error) {
			d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
			if err != nil {
				return nil, err
			}
			return d.IOReadCloser(), nil
		}
	case has(0, "\xfd7zXZ\x00"):
		return func(r io.Reader) (io.ReadCloser, error) {
			d, err := xz.NewReader(r, maxWindow)
			return io.NopCloser(d), err
		}
	case has(0, "BZh") && has(4, "1AY&SY"):
		return func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }
	}
	return nil
}

// Decompress returns what r holds, whether that is plain or is compressed with gzip, zstd, xz or bzip2.
// Data that cannot be decompressed gives an *api.Error. Closing the result does not close r.
func Decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(magicLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	decode := decoderFor(start)
	if decode == nil {
		return io.NopCloser(buffered), nil
	}
	plain, err := decode(buffered)
	if err != nil {
		return nil, damaged(err)
	}
	return explainingReader{plain}, nil
}

// IsCompressed reports whether Decompress would change a file.
func IsCompressed(file io.ReaderAt) bool {
	start := make([]byte, magicLength)
	// A file that is too short, or cannot be read, matches nothing.
	_, _ = file.ReadAt(start, 0)
	return decoderFor(start) != nil
}

// explainingReader words a decoder's errors for the user.
type explainingReader struct{ io.ReadCloser }

func (r explainingReader) Read(buf []byte) (int, error) {
	n, err := r.ReadCloser.Read(buf)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}
