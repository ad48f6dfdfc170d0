package store

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Import returns a volume with the content of the file at path, whose length must be a whole
// number of pages. It skips the holes of a sparse file.
func (w *Writer) Import(ctx context.Context, path string) (Volume, error) {
	f, err := os.Open(path)
	if err != nil {
		return Volume{}, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return Volume{}, err
	}
	e := w.Edit(Volume{Size: size})
	buf := make([]byte, batchObjects*PageSize)
	for offset := int64(0); ; {
		dataAt, err := f.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			// The rest of the file is a hole, or nothing is left.
			return e.Finish()
		}
		if err != nil {
			return Volume{}, err
		}
		holeAt, err := f.Seek(dataAt, unix.SEEK_HOLE)
		if err != nil {
			return Volume{}, err
		}
		firstPage := dataAt / PageSize
		offset = firstPage * PageSize
		dataEnd := Volume{Size: holeAt}.Pages() * PageSize
		chunk := buf[:min(int64(len(buf)), min(dataEnd, size)-offset)]
		if _, err := f.ReadAt(chunk, offset); err != nil {
			return Volume{}, err
		}
		if err := e.PutRun(firstPage, chunk); err != nil {
			return Volume{}, err
		}
		if err := context.Cause(ctx); err != nil {
			return Volume{}, err
		}
		offset += int64(len(chunk))
	}
}
