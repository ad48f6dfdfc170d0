package ext4

import "syscall"

// Stamp changes with every change of a file but a write through a mapping. Reading
// the file, or choosing its blocks, leaves it alone.
type Stamp struct {
	Number, Generation uint32
	Mode, UID, GID     uint32
	Size               int64
	Modified, Changed  int64 // in Unix nanoseconds
}

// Inode is a file of any type.
type Inode struct {
	Stamp
	fs    *FS
	links int
	raw   []byte
}

// IsFolder is false for nil.
func (in *Inode) IsFolder() bool { return in != nil && in.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// Root returns the folder /.
func (fs *FS) Root() (*Inode, error) {
	root, err := fs.inode(rootInode)
	if err == nil && !root.IsFolder() {
		err = unreadable("its root is no folder")
	}
	return root, err
}

// inode returns nil for a number that is not in use.
func (fs *FS) inode(number uint32) (*Inode, error) {
	if number < firstInode && number != rootInode {
		return nil, nil
	}
	index := (number - 1) % fs.inodesPerGroup
	first, used, err := fs.table((number - 1) / fs.inodesPerGroup)
	if err != nil || index >= used {
		return nil, err
	}
	block, err := fs.block(first + int64(index/inodesPerBlock))
	if err != nil {
		return nil, err
	}
	raw := block[index%inodesPerBlock*inodeSize:][:inodeSize]
	links := int(le.Uint16(raw[0x1a:]))
	if links == 0 {
		return nil, nil
	}
	halves := func(low, high int) uint32 { return uint32(le.Uint16(raw[low:])) | uint32(le.Uint16(raw[high:]))<<16 }
	when := func(seconds, extra int) int64 {
		more := int64(le.Uint32(raw[extra:]))
		return (int64(int32(le.Uint32(raw[seconds:])))+more&3<<32)*1e9 + more>>2
	}
	return &Inode{fs: fs, links: links, raw: raw, Stamp: Stamp{
		Number: number, Generation: le.Uint32(raw[0x64:]), Mode: uint32(le.Uint16(raw)), UID: halves(0x2, 0x78), GID: halves(0x18, 0x7a),
		Size: int64(le.Uint32(raw[0x4:])) | int64(le.Uint16(raw[0x6c:]))<<32, Modified: when(0x10, 0x88), Changed: when(0xc, 0x84),
	}}, nil
}

// pointers is where an inode keeps its blocks, a short target or a device's number.
func (in *Inode) pointers() []byte { return in.raw[0x28:0x64] }

// Target returns a symlink's, and "" for any other type.
func (in *Inode) Target() (string, error) {
	switch {
	case in.Mode&syscall.S_IFMT != syscall.S_IFLNK:
		return "", nil
	case in.Size < int64(len(in.pointers())):
		return string(in.pointers()[:in.Size]), nil
	}
	target, err := in.Read(blockSize)
	return string(target), err
}

// Equal reports whether two have the same type, mode, owner and, unless they are
// folders, content. Both must come from the same Pages.
func (in *Inode) Equal(other *Inode) (bool, error) {
	switch kind := in.Mode & syscall.S_IFMT; {
	case in.Mode != other.Mode || in.UID != other.UID || in.GID != other.GID:
		return false, nil
	case kind == syscall.S_IFDIR:
		return true, nil
	case in.Size != other.Size:
		return false, nil
	case kind == syscall.S_IFREG || kind == syscall.S_IFLNK && in.Size >= int64(len(in.pointers())):
		return sameContent(in, other)
	}
	return string(in.pointers()) == string(other.pointers()), nil
}
