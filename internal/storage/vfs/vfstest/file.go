package vfstest

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"
)

type file struct {
	fs              *FS
	path            string
	node            *node
	created, closed bool
}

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
		if written = len(p); fault != nil {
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
		fresh := n.data[len(n.diskData):]
		if fault != nil {
			fresh = make([]byte, len(fresh))
		}
		n.diskData = append(n.diskData, fresh...)
		return fault
	})
}

// Truncate only shortens, and reaches the disk at once.
func (f *file) Truncate(size int64) error {
	return f.do("Truncate", func(n *node, fault error) error {
		if fault == nil {
			n.data, n.diskData = n.data[:size], n.diskData[:min(int(size), len(n.diskData))]
		}
		return fault
	})
}

// Close closes the file even when it fails.
func (f *file) Close() error {
	return f.do("Close", func(_ *node, fault error) error {
		f.closed = true
		f.fs.open--
		return fault
	})
}

// info knows only its size.
type info struct {
	fs.FileInfo
	size int64
}

func (i info) Size() int64 { return i.size }

func (f *file) Stat() (fs.FileInfo, error) {
	var i info
	err := f.do("Stat", func(n *node, fault error) error {
		i.size = int64(len(n.data))
		return fault
	})
	return i, err
}
