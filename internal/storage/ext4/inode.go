package ext4

import (
	"bytes"
	"syscall"
)

const (
	rootInode = 2
	// firstInode is the lowest number of an ordinary file. Those below it, but for the root, are
	// the file system's own.
	firstInode = 11
)

// These are the offsets of fields in an inode.
const (
	iMode       = 0x0
	iUID        = 0x2
	iSizeLo     = 0x4
	iCtime      = 0xc
	iMtime      = 0x10
	iGID        = 0x18
	iLinksCount = 0x1a
	iFlags      = 0x20
	iBlock      = 0x28
	iGeneration = 0x64
	iSizeHigh   = 0x6c
	iUIDHigh    = 0x78
	iGIDHigh    = 0x7a
	iCtimeExtra = 0x84
	iMtimeExtra = 0x88
)

// Stamp is the part of an inode that changes whenever its file does, except by a write through
// a memory mapping. Reading the file, or allocating its blocks, leaves the Stamp as it is.
type Stamp struct {
	Number, Generation uint32
	Mode, UID, GID     uint32
	Size               int64
	// Modified and Changed are the mtime and the ctime, in Unix nanoseconds.
	Modified, Changed int64
}

// Inode is a file of any type.
type Inode struct {
	Stamp
	fs *FS
	// links is the number of names that the file has.
	links int
	// raw is the inode as it is on the disk. It is part of a page, so it must not be changed.
	raw []byte
}

func (in *Inode) fileType() uint32 { return in.Mode & syscall.S_IFMT }

// IsFolder reports whether the inode is a folder. It is false for nil.
func (in *Inode) IsFolder() bool { return in != nil && in.fileType() == syscall.S_IFDIR }

// Root returns the folder /.
func (fs *FS) Root() (*Inode, error) {
	root, err := fs.inode(rootInode)
	if err == nil && !root.IsFolder() {
		err = unreadable("its root is no folder")
	}
	return root, err
}

// inode reads the inode with a number. It returns nil if no file has that number.
func (fs *FS) inode(number uint32) (*Inode, error) {
	if number < firstInode && number != rootInode {
		return nil, nil
	}
	// Inodes are numbered from 1.
	group := (number - 1) / fs.inodesPerGroup
	index := (number - 1) % fs.inodesPerGroup
	table, err := fs.inodeTable(group)
	if err != nil || index >= table.used {
		return nil, err
	}
	block, err := fs.block(table.firstBlock + int64(index/inodesPerBlock))
	if err != nil {
		return nil, err
	}
	raw := block[index%inodesPerBlock*inodeSize:][:inodeSize]
	links := int(le.Uint16(raw[iLinksCount:]))
	if links == 0 {
		return nil, nil
	}
	return &Inode{Stamp: parseStamp(number, raw), fs: fs, links: links, raw: raw}, nil
}

// inodePair reads an inode from each of two file systems. Either result may be nil.
func inodePair(older, newer *FS, olderNumber, newerNumber uint32) (before, after *Inode, err error) {
	if before, err = older.inode(olderNumber); err != nil {
		return nil, nil, err
	}
	if after, err = newer.inode(newerNumber); err != nil {
		return nil, nil, err
	}
	return before, after, nil
}

func parseStamp(number uint32, raw []byte) Stamp {
	id := func(highAt, lowAt int) uint32 {
		return uint32(le.Uint16(raw[highAt:]))<<16 | uint32(le.Uint16(raw[lowAt:]))
	}
	// A time has signed seconds in one field. In its extra field, the low two bits extend those
	// seconds, and the other bits are the nanoseconds.
	unixNanos := func(secondsAt, extraAt int) int64 {
		extra := int64(le.Uint32(raw[extraAt:]))
		seconds := int64(int32(le.Uint32(raw[secondsAt:]))) + (extra&3)<<32
		return seconds*1e9 + extra>>2
	}
	return Stamp{
		Number:     number,
		Generation: le.Uint32(raw[iGeneration:]),
		Mode:       uint32(le.Uint16(raw[iMode:])),
		UID:        id(iUIDHigh, iUID),
		GID:        id(iGIDHigh, iGID),
		Size:       join48(le.Uint16(raw[iSizeHigh:]), le.Uint32(raw[iSizeLo:])),
		Modified:   unixNanos(iMtime, iMtimeExtra),
		Changed:    unixNanos(iCtime, iCtimeExtra),
	}
}

// blockField returns the field that says where the file's blocks are. A short symlink keeps its
// target there instead, and a device keeps its number.
func (in *Inode) blockField() []byte { return in.raw[iBlock:iGeneration] }

// isShortSymlink reports whether the inode is a symlink whose target is in its blockField.
func (in *Inode) isShortSymlink() bool {
	return in.fileType() == syscall.S_IFLNK && in.Size < int64(len(in.blockField()))
}

// Target returns the target of a symlink, and "" for any other type of file.
func (in *Inode) Target() (string, error) {
	switch {
	case in.fileType() != syscall.S_IFLNK:
		return "", nil
	case in.isShortSymlink():
		return string(in.blockField()[:in.Size]), nil
	}
	target, err := in.Read(blockSize)
	return string(target), err
}

// Equal reports whether two files have the same type, mode and owner and, unless they are folders,
// the same content. Both must come from the same Pages.
func (in *Inode) Equal(other *Inode) (bool, error) {
	switch {
	case in.Mode != other.Mode || in.UID != other.UID || in.GID != other.GID:
		return false, nil
	case in.IsFolder():
		return true, nil
	case in.Size != other.Size:
		return false, nil
	case in.fileType() == syscall.S_IFREG, in.fileType() == syscall.S_IFLNK && !in.isShortSymlink():
		return sameContent(in, other)
	}
	return bytes.Equal(in.blockField(), other.blockField()), nil
}
