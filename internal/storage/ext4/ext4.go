// Package ext4 reads a guest's file system, and finds what differs between two.
// The guest may have written any bytes at all, so none is trusted, and every walk
// is bounded or ends with its context. The journal must be empty, as a freeze leaves it.
package ext4

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	blockSize      = store.PageSize
	inodeSize      = 256
	descriptorSize = 64
	inodesPerBlock = blockSize / inodeSize
	groupsPerBlock = blockSize / descriptorSize
	blocksPerGroup = 8 * blockSize
	rootInode      = 2
	firstInode     = 11 // those before it, but for the root, are the file system's own
)

var le = binary.LittleEndian

// ErrUnreadable marks a file system that is damaged, or is not laid out as an image's is.
var ErrUnreadable = errors.New("the file system cannot be read")

func unreadable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnreadable, fmt.Sprintf(format, args...))
}

// Pages is where volumes are read from: a *store.Store.
type Pages interface {
	Page(v store.Volume, page int64) ([]byte, error)
	Refs(v store.Volume, first, count int64) ([]store.Ref, error)
}

// FS is one file system, for one goroutine.
type FS struct {
	ctx            context.Context
	pages          Pages
	volume         store.Volume
	uuid           []byte
	groups         uint32
	inodesPerGroup uint32
	firstMetaGroup uint32
	readsLeft      *int // nil if there is no limit
}

// Open reads a superblock. Every later read fails once ctx has ended.
func Open(ctx context.Context, pages Pages, v store.Volume) (*FS, error) {
	const (
		magic       = 0xef53
		needed      = 0x2 | 0x10 | 0x80             // filetype, meta_bg and 64bit
		harmless    = 0x4 | 0x40 | 0x200 | 0x1_6400 // recover, extent, flex_bg, encrypt, large_dir, csum_seed, ea_inode
		superOffset = 1024
	)
	fs := &FS{ctx: ctx, pages: pages, volume: v}
	block, err := fs.block(0)
	if err != nil {
		return nil, err
	}
	s := block[superOffset:]
	fs.uuid, fs.inodesPerGroup, fs.firstMetaGroup = s[0x68:0x78], le.Uint32(s[0x28:]), le.Uint32(s[0x104:])
	if le.Uint16(s[0x38:]) != magic || le.Uint32(s[0x18:]) != 2 || le.Uint32(s[0x20:]) != blocksPerGroup || le.Uint16(s[0x58:]) != inodeSize ||
		le.Uint16(s[0xfe:]) != descriptorSize || le.Uint32(s[0x60:])&^harmless != needed ||
		fs.inodesPerGroup == 0 || fs.inodesPerGroup > blocksPerGroup || fs.inodesPerGroup%inodesPerBlock != 0 {
		return nil, unreadable("it is not ext4 as Ramet makes it")
	}
	fs.groups = uint32(min(int64(le.Uint32(s)/fs.inodesPerGroup), v.Pages()/blocksPerGroup+1))
	return fs, nil
}

// limited returns the same file system, which becomes unreadable after a number of reads.
func (fs *FS) limited(reads int) *FS {
	other := *fs
	other.readsLeft = &reads
	return &other
}

func (fs *FS) check(first, count int64) error {
	if fs.readsLeft != nil {
		if *fs.readsLeft == 0 {
			return unreadable("it takes too many reads")
		}
		*fs.readsLeft--
	}
	if first < 0 || first > fs.volume.Pages()-count {
		return unreadable("block %d is outside the disk", first)
	}
	return context.Cause(fs.ctx)
}

func (fs *FS) block(n int64) ([]byte, error) {
	if err := fs.check(n, 1); err != nil {
		return nil, err
	}
	return fs.pages.Page(fs.volume, n)
}

func (fs *FS) refs(first, count int64) ([]store.Ref, error) {
	if err := fs.check(first, count); err != nil {
		return nil, err
	}
	return fs.pages.Refs(fs.volume, first, count)
}

// related reports whether an inode's number can mean the same file in both.
func (fs *FS) related(other *FS) bool {
	return bytes.Equal(fs.uuid, other.uuid) && fs.inodesPerGroup == other.inodesPerGroup
}

// table returns where a group's inodes start, and how many have ever been used.
func (fs *FS) table(group uint32) (first int64, used uint32, err error) {
	const uninitialised = 1
	if group >= fs.groups {
		return 0, 0, nil
	}
	meta := group / groupsPerBlock
	at := int64(meta) + 1
	if leader := meta * groupsPerBlock; meta >= fs.firstMetaGroup && meta > 0 {
		at = int64(leader) * blocksPerGroup // an even group has no copy of the superblock
	}
	block, err := fs.block(at)
	if err != nil {
		return 0, 0, err
	}
	d := block[group%groupsPerBlock*descriptorSize:]
	if le.Uint16(d[0x12:])&uninitialised == 0 {
		used = fs.inodesPerGroup - min(uint32(le.Uint16(d[0x1c:])), fs.inodesPerGroup)
	}
	return int64(le.Uint32(d[0x8:])) | int64(le.Uint16(d[0x28:]))<<32, used, nil
}
