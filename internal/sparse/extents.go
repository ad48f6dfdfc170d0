// Package sparse copies the content of files without filling in their holes. The side that reads a
// file finds its data with Extents, and the side that writes takes data and holes through a Writer.
package sparse

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Extent is a range of a file that holds data. The extents of a file are in order and do not overlap,
// and all that lies outside them is a hole.
type Extent struct{ Offset, Length int64 }

// End returns the offset that follows the extent.
func (e Extent) End() int64 { return e.Offset + e.Length }

// MaxExtents bounds a list of extents, so that it fits in a message and in a tar file's header.
const MaxExtents = 16 << 10

// Extents returns where a file that was just opened has data. It returns nil for a file that has no
// holes, or whose file system cannot tell. Otherwise the last extent ends where the file does, and is
// empty if the file ends in a hole.
//
// A file with more than MaxExtents has its shortest holes counted as data.
func Extents(f *os.File) []Extent {
	// st_blocks counts in this unit on every file system.
	const statBlock = 512
	info, err := f.Stat()
	if err != nil {
		return nil
	}
	size := info.Size()
	if !info.Mode().IsRegular() || info.Sys().(*syscall.Stat_t).Blocks*statBlock >= size {
		return nil
	}
	// A file that cannot seek is still at its start.
	defer func() { _, _ = f.Seek(0, io.SeekStart) }()
	list := extentList{shortestHole: 1}
	for offset := int64(0); offset < size; {
		start, err := f.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			list.add(Extent{Offset: size})
			break
		}
		if err != nil {
			return nil
		}
		offset, err = f.Seek(start, unix.SEEK_HOLE)
		if err != nil || offset <= start {
			return nil
		}
		list.add(Extent{Offset: start, Length: min(offset, size) - start})
	}
	if list.extents[0].Length == size {
		return nil
	}
	return list.extents
}

// Size returns the size of the file that has the extents.
func Size(extents []Extent) int64 { return extents[len(extents)-1].End() }

// extentList collects extents in order, and keeps at most MaxExtents.
type extentList struct {
	extents []Extent
	// shortestHole is the length below which the extents on both sides of a hole are joined.
	shortestHole int64
}

func (l *extentList) add(e Extent) {
	l.join(e)
	for len(l.extents) > MaxExtents {
		l.shortestHole *= 2
		all := l.extents
		l.extents = nil
		for _, e := range all {
			l.join(e)
		}
	}
}

// join appends an extent, or makes it a part of the last extent if the hole between them is short.
func (l *extentList) join(e Extent) {
	if last := len(l.extents) - 1; last >= 0 && e.Offset-l.extents[last].End() < l.shortestHole {
		l.extents[last].Length = e.End() - l.extents[last].Offset
		return
	}
	l.extents = append(l.extents, e)
}

// CopyExtents writes the extents that it reads from a file to w, with the holes between them. It fails
// with io.ErrUnexpectedEOF if the file has shrunk.
func CopyExtents(w Writer, f io.ReaderAt, extents []Extent) error {
	return Expand(w, extents, func(e Extent) io.Reader { return io.NewSectionReader(f, e.Offset, e.Length) })
}

// Expand is CopyExtents for data that dataOf supplies, which it calls for each extent in turn.
func Expand(w Writer, extents []Extent, dataOf func(Extent) io.Reader) error {
	buf := make([]byte, len(zeros))
	var offset int64
	for _, e := range extents {
		if err := w.Skip(e.Offset - offset); err != nil {
			return err
		}
		copied, err := io.CopyBuffer(w, io.LimitReader(dataOf(e), e.Length), buf)
		if err != nil {
			return err
		}
		if copied < e.Length {
			return io.ErrUnexpectedEOF
		}
		offset = e.End()
	}
	return nil
}
