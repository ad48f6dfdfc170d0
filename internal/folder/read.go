package folder

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file has the operations that only read.

func (l *Lender) list(path string) ([]Entry, error) {
	// A listing must show the folder that has the path now.
	l.leave()
	defer l.leave()
	dir, err := l.enter(path)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	names, err := dir.file.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		e, err := dir.describe(name, now)
		if err == nil && e.Type == Symlink {
			e.Target, err = dir.Readlink(name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// describe returns the entry of a name in the folder, without a link's target.
func (f *openFolder) describe(name string, now time.Time) (Entry, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(int(f.file.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return Entry{}, err
	}
	e := Entry{
		Name:     name,
		Type:     Other,
		Mode:     uint32(stat.Mode) & 0o7777,
		Size:     stat.Size,
		Modified: stat.Mtim.Nano(),
		Age:      time.Duration(now.UnixNano() - stat.Ctim.Nano()),
	}
	var space [64]byte
	stamp := space[:0]
	for _, number := range [...]uint64{stat.Ino, uint64(e.Size), uint64(e.Modified), uint64(stat.Ctim.Nano())} {
		stamp = append(strconv.AppendUint(stamp, number, 32), ':')
	}
	e.Stamp = string(stamp)
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.Type = File
	case unix.S_IFLNK:
		e.Type = Symlink
	case unix.S_IFDIR:
		e.Type = Folder
		e.Stamp = FolderStamp
	}
	return e, nil
}

func (l *Lender) summarize(paths []string) string {
	sum := sha256.New()
	for _, path := range paths {
		entries, err := l.list(path)
		// Writing to a hash never fails.
		_, _ = fmt.Fprintln(sum, path, err)
		slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
		for _, e := range entries {
			_, _ = fmt.Fprintln(sum, e.Name, e.Mode, e.Stamp)
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// openFile opens a regular file, and returns its size.
func openFile(parent *openFolder, name string) (*os.File, int64, error) {
	info, err := parent.Lstat(name)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, errors.New("not a regular file")
	}
	// Without O_NONBLOCK, a pipe that has just taken the file's place would block.
	file, err := parent.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return file, info.Size(), err
}

func (l *Lender) readBuffer() []byte {
	if l.buffer == nil {
		l.buffer = make([]byte, MaxPiece)
	}
	return l.buffer
}

func (l *Lender) digest(parent *openFolder, name string) (string, error) {
	file, size, err := openFile(parent, name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.CopyBuffer(sum, io.LimitReader(file, size), l.readBuffer())
	return hex.EncodeToString(sum.Sum(nil)), err
}

// read sends a file's pieces up to the size that it had at the start, so that a growing file ends.
func (l *Lender) read(parent *openFolder, name string, send func(Piece) error) (size int64, err error) {
	file, size, err := openFile(parent, name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for offset := int64(0); offset < size; {
		next, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || next >= size {
			// The rest of the file is a hole.
			break
		}
		// A file system that cannot find holes is read in full.
		if err == nil {
			offset = next
		}
		data := l.readBuffer()[:min(MaxPiece, size-offset)]
		if _, err := file.ReadAt(data, offset); errors.Is(err, io.EOF) {
			return 0, errChanged
		} else if err != nil {
			return 0, err
		}
		for piece := range (Piece{offset, data}).WithoutZeros() {
			if err := send(piece); err != nil {
				return 0, err
			}
		}
		offset += int64(len(data))
	}
	return size, nil
}

// blockSize is the size of the smallest hole.
const blockSize = 4096

var zeroBlock [blockSize]byte

// WithoutZeros yields the parts of a piece that lie between its blocks of zeros.
func (p Piece) WithoutZeros() iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		start := 0
		for at := 0; at < len(p.Data); at += blockSize {
			block := p.Data[at:min(at+blockSize, len(p.Data))]
			if !bytes.Equal(block, zeroBlock[:len(block)]) {
				continue
			}
			if start < at && !yield(Piece{p.Offset + int64(start), p.Data[start:at]}) {
				return
			}
			start = at + len(block)
		}
		if start < len(p.Data) {
			yield(Piece{p.Offset + int64(start), p.Data[start:]})
		}
	}
}
