package sparsetar

import (
	"archive/tar"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/internal/sparse"
)

// Reader reads a tar file as a tar.Reader does, but gives each file's content to a sparse.Writer.
type Reader struct {
	from    io.Reader
	entries *tar.Reader
	// header is that of the current entry.
	header *tar.Header
	buf    []byte
}

// NewReader returns a Reader. It reads no further in from than a tar.Reader would.
func NewReader(from io.Reader) *Reader {
	return &Reader{from: from, entries: tar.NewReader(from), buf: make([]byte, 64<<10)}
}

// Next moves to the next entry, and returns io.EOF if there is none.
func (r *Reader) Next() (*tar.Header, error) {
	var err error
	r.header, err = r.entries.Next()
	return r.header, err
}

// CopyContent writes the current file's content to w. It may be called once for each entry. The holes of
// a sparse file in another format than Writer's come as zeros, which sparse.SkipZeros can find.
func (r *Reader) CopyContent(w sparse.Writer) error {
	extents := listedExtents(r.header)
	stored, err := dataSize(extents, r.header.Size)
	if extents == nil || err != nil {
		// The tar.Reader reads, or refuses, all that Writer would not have written.
		_, err := io.CopyBuffer(w, r.entries, r.buf)
		return err
	}
	// The tar.Reader would take as long over a hole as over data, so the data is read behind its back.
	// A new tar.Reader then carries on at the next entry.
	r.entries = tar.NewReader(r.from)
	if err := sparse.Expand(w, extents, func(sparse.Extent) io.Reader { return r.from }); err != nil {
		return err
	}
	_, err = io.ReadFull(r.from, padding(stored))
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// listedExtents returns the extents in a header's PAX records, or nil if it has no such list.
func listedExtents(header *tar.Header) []sparse.Extent {
	numbers := strings.Split(header.PAXRecords[mapRecord], ",")
	major := header.PAXRecords[majorRecord]
	if header.Typeflag != tar.TypeReg || major != "" && major != "0" {
		return nil
	}
	var extents []sparse.Extent
	for ; len(numbers) >= 2; numbers = numbers[2:] {
		offset, offsetErr := strconv.ParseInt(numbers[0], 10, 64)
		length, lengthErr := strconv.ParseInt(numbers[1], 10, 64)
		if offsetErr != nil || lengthErr != nil {
			return nil
		}
		extents = append(extents, sparse.Extent{Offset: offset, Length: length})
	}
	return extents
}
