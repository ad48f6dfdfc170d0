package scrub

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	// decodeSize is more than any decoder yields in one step. So a read that does not fill this much
	// has all that the decoder can make of the input that it has taken.
	decodeSize = 129 << 10
	// maxUnchecked is how much input a decoder may take without yielding anything.
	maxUnchecked = 4 << 20
	// maxZstdWindow is the most that RFC 9659 lets a server use.
	maxZstdWindow = 8 << 20
)

// ErrCompressedValue ends a compressed body at the place where it holds a value.
var ErrCompressedValue = errors.New("the reply holds a secret's value deep in compressed data")

// source is what a decoder reads. With ReadByte, a decoder takes no more input than it needs.
type source interface {
	io.Reader
	io.ByteReader
	Peek(n int) ([]byte, error)
}

type decoderMaker func(source) (io.Reader, error)

// decoders has a decoder for each Content-Encoding that can be searched. None needs to be closed.
var decoders = map[string]decoderMaker{
	"gzip":    decodeGzip,
	"x-gzip":  decodeGzip,
	"deflate": decodeDeflate,
	"br":      func(r source) (io.Reader, error) { return brotli.NewReader(r), nil },
	"zstd": func(r source) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	},
}

func decodeGzip(r source) (io.Reader, error) { return gzip.NewReader(r) }

// decodeDeflate takes the data with or without zlib's wrapping, as HTTP clients do.
func decodeDeflate(r source) (io.Reader, error) {
	const zlibMethod = 8
	if first, err := r.Peek(1); err == nil && first[0]&0x0f != zlibMethod {
		return flate.NewReader(r), nil
	}
	return zlib.NewReader(r)
}

// compressed gives the bytes of a compressed body unchanged, but each only after it has been decoded
// and found to hold no value.
type compressed struct {
	// ctx ends the decoding, which can take long for a few bytes.
	ctx        context.Context
	input      recorder
	swaps      Swaps
	newDecoder decoderMaker
	// decoder is nil before the first step.
	decoder io.Reader
	// decoded starts with the last decoded bytes, if those may be the start of a value.
	decoded []byte
	// checked is how many bytes at the start of input.taken may be shown.
	checked int
	// finished is true once nothing more can be decoded. What follows the compressed data, or a body
	// that was not compressed after all, is then passed as it is.
	finished bool
}

func newCompressed(ctx context.Context, body io.Reader, swaps Swaps, newDecoder decoderMaker) *compressed {
	return &compressed{ctx: ctx, input: recorder{Reader: bufio.NewReaderSize(body, readSize)}, swaps: swaps, newDecoder: newDecoder}
}

func (c *compressed) Read(p []byte) (int, error) {
	if err := c.check(); err != nil {
		return 0, err
	}
	if c.checked == 0 {
		return c.input.readUnrecorded(p)
	}
	n := copy(p, c.input.taken.Next(min(len(p), c.checked)))
	c.checked -= n
	return n, nil
}

// check decodes until some bytes may be shown, or nothing is left to decode.
func (c *compressed) check() error {
	for c.checked == 0 && !c.finished {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		n, err := c.decode()
		if c.swaps.foundIn(c.decoded) {
			return ErrCompressedValue
		}
		if errors.Is(c.input.err, errNoOutput) {
			return errNoOutput
		}
		undecided := c.swaps.undecided(c.decoded)
		c.decoded = c.decoded[:copy(c.decoded, c.decoded[len(c.decoded)-undecided:])]
		c.finished = err != nil
		if c.finished || n > 0 && n < decodeSize && undecided <= harmless {
			c.checked = c.input.taken.Len()
		}
	}
	return nil
}

// decode adds the decoder's next n bytes to decoded.
func (c *compressed) decode() (n int, err error) {
	if c.decoder == nil {
		if c.decoder, err = c.newDecoder(&c.input); err != nil {
			return 0, err
		}
	}
	start := len(c.decoded)
	c.decoded = slices.Grow(c.decoded, decodeSize)
	n, err = c.decoder.Read(c.decoded[start : start+decodeSize])
	c.decoded = c.decoded[:start+n]
	return n, err
}

// fromStart returns the whole body decoded. Nothing may have been read from c.
func (c *compressed) fromStart() (io.Reader, error) {
	return c.newDecoder(bufio.NewReader(io.MultiReader(&c.input.taken, c.input.Reader)))
}

var errNoOutput = errors.New("the reply's compressed data cannot be searched for secrets")

// recorder keeps the bytes that a decoder takes.
type recorder struct {
	*bufio.Reader
	taken bytes.Buffer
	// err is the error that ended the input, or nil.
	err error
}

func (r *recorder) Read(p []byte) (int, error) {
	if r.taken.Len() > maxUnchecked {
		r.err = errNoOutput
	}
	n, err := r.readUnrecorded(p)
	r.taken.Write(p[:n])
	return n, err
}

func (r *recorder) ReadByte() (byte, error) {
	if r.Buffered() == 0 || r.err != nil {
		var one [1]byte
		_, err := io.ReadFull(r, one[:])
		return one[0], err
	}
	// A buffered byte can always be read.
	b, _ := r.Reader.ReadByte()
	return b, r.taken.WriteByte(b)
}

func (r *recorder) readUnrecorded(p []byte) (n int, _ error) {
	if r.err == nil {
		n, r.err = r.Reader.Read(p)
	}
	return n, r.err
}
