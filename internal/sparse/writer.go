package sparse

import (
	"bytes"
	"io"
	"os"
)

// Writer takes a file's content from its start to its end.
type Writer interface {
	io.Writer
	// Skip adds a hole, which reads as that many zeros.
	Skip(length int64) error
}

// zeros is never written to.
var zeros [64 << 10]byte

// FillHoles returns a Writer that writes each hole to w as zeros.
func FillHoles(w io.Writer) Writer { return holeFiller{w} }

type holeFiller struct{ io.Writer }

func (w holeFiller) Skip(length int64) error {
	for length > 0 {
		n, err := w.Write(zeros[:min(length, int64(len(zeros)))])
		if err != nil {
			return err
		}
		length -= int64(n)
	}
	return nil
}

// blockSize is the smallest hole that the usual file systems have.
const blockSize = 4096

// SkipZeros returns a Writer that passes blocks of zeros to w as holes. That recovers the holes of
// content that came as plain bytes.
func SkipZeros(w Writer) Writer { return &zeroSkipper{to: w} }

type zeroSkipper struct {
	to     Writer
	offset int64
}

func (w *zeroSkipper) Skip(length int64) error {
	w.offset += length
	return w.to.Skip(length)
}

func (w *zeroSkipper) Write(p []byte) (written int, err error) {
	for written < len(p) {
		run, isZeros := w.firstRun(p[written:])
		if isZeros {
			err = w.to.Skip(int64(len(run)))
		} else {
			_, err = w.to.Write(run)
		}
		if err != nil {
			return written, err
		}
		written += len(run)
		w.offset += int64(len(run))
	}
	return written, nil
}

// firstRun returns the longest start of p whose blocks either all hold only zeros, or all hold data.
// The first and the last block may be partial.
func (w *zeroSkipper) firstRun(p []byte) (run []byte, isZeros bool) {
	allZeros := func(block []byte) bool { return bytes.Equal(block, zeros[:len(block)]) }
	end := min(len(p), blockSize-int(w.offset%blockSize))
	isZeros = allZeros(p[:end])
	for end < len(p) {
		next := min(len(p), end+blockSize)
		if allZeros(p[end:next]) != isZeros {
			break
		}
		end = next
	}
	return p[:end], isZeros
}

// WriteFile gives an empty regular file the content that fill writes.
func WriteFile(f *os.File, fill func(Writer) error) error {
	w := &fileWriter{file: f}
	if err := fill(w); err != nil {
		return err
	}
	if w.offset == w.size {
		return nil
	}
	return f.Truncate(w.offset)
}

type fileWriter struct {
	file *os.File
	// offset is beyond size for as long as the content ends in a hole.
	offset, size int64
}

func (w *fileWriter) Skip(length int64) error {
	w.offset += length
	return nil
}

func (w *fileWriter) Write(p []byte) (int, error) {
	n, err := w.file.WriteAt(p, w.offset)
	if n > 0 {
		w.offset += int64(n)
		w.size = w.offset
	}
	return n, err
}
