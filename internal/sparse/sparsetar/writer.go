// Package sparsetar adds holes to archive/tar, which cannot write a sparse file, and reads each hole as
// zeros. It writes version 0.1 of GNU's format for sparse files, which lists a file's extents in a PAX
// header. GNU tar, bsdtar, Python and Go all read that format.
package sparsetar

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/internal/sparse"
)

const (
	// blockSize is the unit of a tar file.
	blockSize = 512

	// These PAX records describe a sparse file.
	sizeRecord  = "GNU.sparse.size"
	countRecord = "GNU.sparse.numblocks"
	mapRecord   = "GNU.sparse.map"
	majorRecord = "GNU.sparse.major"
)

// ErrExtents means that a file's extents do not agree with its size or with its content.
var ErrExtents = errors.New("a sparse file does not match its extents")

// Writer is a tar.Writer that also writes sparse files.
type Writer struct {
	*tar.Writer
	to io.Writer
}

// NewWriter returns a Writer, which the caller must close.
func NewWriter(to io.Writer) *Writer { return &Writer{Writer: tar.NewWriter(to), to: to} }

// WriteSparse adds a regular file, whose header has its full size and the format PAX. The extents are as
// sparse.Extents returns them, and fill writes the whole content.
func (w *Writer) WriteSparse(header *tar.Header, extents []sparse.Extent, fill func(sparse.Writer) error) error {
	stored := *header
	var err error
	stored.Size, err = dataSize(extents, header.Size)
	if err != nil {
		return err
	}
	blocks, err := encodeHeader(&stored, sparseRecords(extents, header.Size))
	if err != nil {
		return err
	}
	// This pads the entry before. The tar.Writer then has no part in this entry.
	if err := w.Flush(); err != nil {
		return err
	}
	if _, err := w.to.Write(blocks); err != nil {
		return err
	}
	content := &extentWriter{to: sparse.FillHoles(w.to), extents: extents}
	if err := fill(content); err != nil {
		return err
	}
	if content.offset != header.Size {
		return ErrExtents
	}
	_, err = w.to.Write(padding(stored.Size))
	return err
}

// dataSize checks the extents of a file of the given size, and adds up their lengths.
func dataSize(extents []sparse.Extent, size int64) (int64, error) {
	var total, end int64
	for _, e := range extents {
		if e.Offset < end || e.Offset > size || e.Length < 0 || e.Length > size-e.Offset {
			return 0, ErrExtents
		}
		total += e.Length
		end = e.End()
	}
	if end != size || len(extents) > sparse.MaxExtents {
		return 0, ErrExtents
	}
	return total, nil
}

// padding returns the zeros that fill up the last block of size bytes.
func padding(size int64) []byte { return make([]byte, -size&(blockSize-1)) }

// sparseRecords returns the PAX records of a sparse file. GNU tar needs the count before the map.
func sparseRecords(extents []sparse.Extent, size int64) string {
	pairs := make([]string, len(extents))
	for i, e := range extents {
		pairs[i] = fmt.Sprintf("%d,%d", e.Offset, e.Length)
	}
	return record(sizeRecord, strconv.FormatInt(size, 10)) +
		record(countRecord, strconv.Itoa(len(extents))) +
		record(mapRecord, strings.Join(pairs, ","))
}

// record formats a PAX record. It starts with its own length, which counts the digits of that length.
func record(key, value string) string {
	rest := " " + key + "=" + value + "\n"
	length := len(rest)
	for length != len(strconv.Itoa(length))+len(rest) {
		length++
	}
	return strconv.Itoa(length) + rest
}

// encodeHeader returns the blocks that archive/tar writes for a header, with more PAX records. Given
// GNU's records in the header itself, archive/tar would drop them.
func encodeHeader(header *tar.Header, moreRecords string) ([]byte, error) {
	var plain bytes.Buffer
	if err := tar.NewWriter(&plain).WriteHeader(header); err != nil {
		return nil, err
	}
	// The last block is the file's own. Before it there may be the block of a PAX header, and its records.
	pax := plain.Next(plain.Len() - blockSize)
	var records []byte
	if len(pax) > 0 {
		records = bytes.TrimRight(pax[blockSize:], "\x00")
	}
	records = slices.Concat(records, []byte(moreRecords))
	return slices.Concat(paxBlock(len(records)), records, padding(int64(len(records))), plain.Bytes()), nil
}

// paxBlock returns the ustar block that announces size bytes of PAX records.
func paxBlock(size int) []byte {
	// These are the offsets of the fields that are not left empty.
	const nameAt, sizeAt, checksumAt, typeAt, magicAt = 0, 124, 148, 156, 257
	block := make([]byte, blockSize)
	copy(block[nameAt:], "PaxHeader")
	copy(block[sizeAt:], fmt.Sprintf("%011o", size))
	block[typeAt] = tar.TypeXHeader
	copy(block[magicAt:], "ustar\x0000")
	// The checksum counts its own field as spaces.
	copy(block[checksumAt:typeAt], "        ")
	checksum := 0
	for _, b := range block {
		checksum += int(b)
	}
	copy(block[checksumAt:], fmt.Sprintf("%06o\x00", checksum))
	return block
}

// extentWriter takes a file's whole content, and passes on what lies in its extents.
type extentWriter struct {
	to sparse.Writer
	// extents starts with the extent that offset is in or before.
	extents []sparse.Extent
	offset  int64
}

// advance moves on by at most length bytes, and stops where an extent starts or ends. It reports
// whether the bytes that it passed lie in an extent.
func (w *extentWriter) advance(length int64) (passed int64, inExtent bool, err error) {
	for len(w.extents) > 0 && w.offset == w.extents[0].End() {
		w.extents = w.extents[1:]
	}
	if len(w.extents) == 0 {
		return 0, false, ErrExtents
	}
	limit := w.extents[0].Offset
	inExtent = w.offset >= limit
	if inExtent {
		limit = w.extents[0].End()
	}
	passed = min(length, limit-w.offset)
	w.offset += passed
	return passed, inExtent, nil
}

func (w *extentWriter) Write(p []byte) (written int, err error) {
	for written < len(p) {
		passed, inExtent, err := w.advance(int64(len(p) - written))
		if err != nil || !inExtent {
			return written, ErrExtents
		}
		n, err := w.to.Write(p[written:][:passed])
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *extentWriter) Skip(length int64) error {
	for length > 0 {
		passed, inExtent, err := w.advance(length)
		if err == nil && inExtent {
			err = w.to.Skip(passed)
		}
		if err != nil {
			return err
		}
		length -= passed
	}
	return nil
}
