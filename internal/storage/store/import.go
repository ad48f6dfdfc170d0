package store

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Import returns a volume with the content of the sparse file at path, whose
// length is a whole number of pages.
func (w *Writer) Import(ctx context.Context, path string) (Volume, error) {
	f, err := os.Open(path)
	if err != nil {
		return Volume{}, err
	}
	defer f.Close()
	length, err := f.Seek(0, io.SeekEnd)
	e := w.Edit(Volume{Size: length})
	buf := make([]byte, 512*PageSize)
	for off, n := int64(0), 0; err == nil; off += int64(n) {
		if off, err = f.Seek(off, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return e.Finish()
		} else if err != nil {
			break
		}
		off &^= PageSize - 1
		if n, err = f.ReadAt(buf[:min(int64(len(buf)), length-off)], off); err == nil {
			err = errors.Join(e.PutRun(off/PageSize, buf[:n]), context.Cause(ctx))
		}
	}
	return Volume{}, err
}
