package ext4

import (
	"bytes"
	"errors"
	"strings"
)

// entry is a name in a folder. The name is part of a page.
type entry struct {
	name   []byte
	number uint32
	folder bool
}

func (e entry) isDots() bool { return string(e.name) == "." || string(e.name) == ".." }

// scan calls use with every name in a folder, and the place of its block. The
// nodes of a hashed folder's index look like blocks without names.
func (l *layout) scan(use func(logical int64, e entry) error) error {
	const header, folderType = 8, 2
	for logical, physical := range l.each {
		block, err := l.fs.block(physical)
		for err == nil && len(block) >= header {
			length, end := int(le.Uint16(block[4:])), header+int(block[6])
			if length < end || length > len(block) {
				return unreadable("block %d is not a folder's", physical)
			}
			if e := (entry{block[header:end], le.Uint32(block), block[7] == folderType}); e.number != 0 {
				if len(e.name) == 0 || bytes.IndexByte(e.name, '/') >= 0 || bytes.IndexByte(e.name, 0) >= 0 {
					return unreadable("a file is named %q", e.name)
				}
				err = use(logical, e)
			}
			block = block[length:]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *Inode) entries(use func(entry) error) error {
	l, err := in.layout()
	if err != nil {
		return err
	}
	return l.scan(func(_ int64, e entry) error { return use(e) })
}

var errFound = errors.New("found")

// Child returns what a name in a folder is, or nil. It does so for a nil folder too.
func (in *Inode) Child(name string) (*Inode, error) {
	if !in.IsFolder() {
		return nil, nil
	}
	var number uint32
	err := in.entries(func(e entry) error {
		if number = e.number; string(e.name) == name {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return in.fs.inode(number)
	}
	return nil, err
}

// Find returns what is at a clean, absolute path, or nil. It follows no symlink.
func (fs *FS) Find(path string) (*Inode, error) {
	in, err := fs.Root()
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && err == nil {
			in, err = in.Child(name)
		}
	}
	return in, err
}
