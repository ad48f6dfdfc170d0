package vfstest

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"

	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// file is an open file of an FS.
type file struct {
	fs   *FS
	path string
	node *node
	// created says that the file came from Create, and so may be written.
	created bool
	closed  bool
}

// do is FS.do for an operation on an open file.
func (f *file) do(op string, act func(n *node, fault error) error) error {
	return f.fs.do(op, f.path, func(fault error) error {
		if f.closed {
			return fs.ErrClosed
		}
		return act(f.node, fault)
	})
}

func (f *file) ReadAt(p []byte, off int64) (read int, err error) {
	err = f.do("ReadAt", func(n *node, fault error) error {
		if fault == nil {
			read, _ = bytes.NewReader(n.data).ReadAt(p, off)
		}
		return fault
	})
	if err == nil && read < len(p) {
		err = io.EOF
	}
	return read, err
}

// Write stores half of p when it fails.
func (f *file) Write(p []byte) (written int, err error) {
	err = f.do("Write", func(n *node, fault error) error {
		if !f.created {
			return syscall.EBADF
		}
		written = len(p)
		if fault != nil {
			written /= 2
		}
		n.data = append(n.data, p[:written]...)
		return fault
	})
	return written, err
}

// Sync fails as it does on Linux: the bytes stay readable, but no later Sync
// writes them.
func (f *file) Sync() error {
	return f.do("Sync", func(n *node, fault error) error {
		unsynced := n.data[len(n.diskData):]
		if fault != nil {
			unsynced = make([]byte, len(unsynced))
		}
		n.diskData = append(n.diskData, unsynced...)
		return fault
	})
}

// Truncate only shortens, and reaches the disk at once.
func (f *file) Truncate(size int64) error {
	return f.do("Truncate", func(n *node, fault error) error {
		if fault == nil {
			n.data = n.data[:size]
			n.diskData = n.diskData[:min(int(size), len(n.diskData))]
		}
		return fault
	})
}

// Close closes the file even when it fails.
func (f *file) Close() error {
	return f.do("Close", func(_ *node, fault error) error {
		f.closed = true
		f.fs.openFiles--
		return fault
	})
}

func (f *file) Stat() (fs.FileInfo, error) {
	var size int64
	err := f.do("Stat", func(n *node, fault error) error {
		size = int64(len(n.data))
		return fault
	})
	return vfs.SizeInfo(size), err
}
