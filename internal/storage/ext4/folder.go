package ext4

import (
	"bytes"
	"errors"
	"strings"
)

// entry is a name in a folder.
type entry struct {
	// name is part of a page, so it must not be changed.
	name     []byte
	inode    uint32
	isFolder bool
}

// isDots reports whether the entry is "." or "..".
func (e entry) isDots() bool { return string(e.name) == "." || string(e.name) == ".." }

// forEachEntry takes the file for a folder, and calls visit with every entry and the logical number
// of the block that holds it. It needs no special case for a folder with a hashed index, because
// the index's nodes look like blocks without entries.
func (m *blockMap) forEachEntry(visit func(logical int64, e entry) error) error {
	const (
		recordLengthAt, nameLengthAt, fileTypeAt, nameAt = 4, 6, 7, 8
		fileTypeFolder                                   = 2
	)
	for logical, physical := range m.all {
		rest, err := m.fs.block(physical)
		if err != nil {
			return err
		}
		for len(rest) >= nameAt {
			recordLength := int(le.Uint16(rest[recordLengthAt:]))
			nameEnd := nameAt + int(rest[nameLengthAt])
			if recordLength < nameEnd || recordLength > len(rest) {
				return unreadable("block %d is not a folder's", physical)
			}
			e := entry{name: rest[nameAt:nameEnd], inode: le.Uint32(rest), isFolder: rest[fileTypeAt] == fileTypeFolder}
			rest = rest[recordLength:]
			if e.inode == 0 {
				// The record is free space.
				continue
			}
			if len(e.name) == 0 || bytes.IndexByte(e.name, '/') >= 0 || bytes.IndexByte(e.name, 0) >= 0 {
				return unreadable("a file is named %q", e.name)
			}
			if err := visit(logical, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// errStop is what a visitor returns to end Inode.forEachEntry early, without a failure.
var errStop = errors.New("stop")

// forEachEntry calls visit with every entry of a folder, until visit returns an error or errStop.
func (in *Inode) forEachEntry(visit func(entry) error) error {
	blocks, err := in.blockMap()
	if err != nil {
		return err
	}
	err = blocks.forEachEntry(func(_ int64, e entry) error { return visit(e) })
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// Child returns the file with a name in a folder. It returns nil if there is none, and also if the
// receiver is nil or is not a folder.
func (in *Inode) Child(name string) (*Inode, error) {
	if !in.IsFolder() {
		return nil, nil
	}
	var found uint32
	err := in.forEachEntry(func(e entry) error {
		if string(e.name) != name {
			return nil
		}
		found = e.inode
		return errStop
	})
	if err != nil || found == 0 {
		return nil, err
	}
	return in.fs.inode(found)
}

// EachChild calls visit with every file in a folder, in no order.
func (in *Inode) EachChild(visit func(name string, child *Inode) error) error {
	return in.forEachEntry(func(e entry) error {
		if e.isDots() {
			return nil
		}
		child, err := in.fs.inode(e.inode)
		if err != nil || child == nil {
			return err
		}
		return visit(string(e.name), child)
	})
}

// Find returns the file at a clean, absolute path, or nil if there is none. It follows no symlink.
// The path must be under the file system's mount point.
func (fs *FS) Find(path string) (*Inode, error) {
	in, err := fs.Root()
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(path, fs.mountPoint), "/") {
		if name == "" {
			continue
		}
		if in, err = in.Child(name); err != nil {
			return nil, err
		}
	}
	return in, nil
}
