// Package ext4 reads a guest's file system from a volume, and finds what differs between two.
// The guest may have written any bytes at all, so none is trusted, and every walk is bounded or
// ends with its context. The journal must be empty, as it is after the file system was frozen.
//
// Start with Open and FS.Find, which read files, and with Comparison in compare.go. The offsets of
// fields in this package carry the names that the kernel's fs/ext4/ext4.h gives those fields.
package ext4

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Ramet makes every file system with this geometry, and Open refuses any other.
const (
	blockSize           = store.PageSize
	inodeSize           = 256
	descriptorSize      = 64
	inodesPerBlock      = blockSize / inodeSize
	descriptorsPerBlock = blockSize / descriptorSize
	blocksPerGroup      = 8 * blockSize
)

// These are the offsets of fields in the superblock, which itself starts at superblockOffset.
const (
	superblockOffset = 1024

	sInodesCount     = 0x0
	sLogBlockSize    = 0x18
	sBlocksPerGroup  = 0x20
	sInodesPerGroup  = 0x28
	sMagic           = 0x38
	sInodeSize       = 0x58
	sFeatureIncompat = 0x60
	sUUID            = 0x68
	sDescSize        = 0xfe
	sFirstMetaBG     = 0x104
)

// These are bits of sFeatureIncompat. A root file system has meta_bg so that it can grow, and a
// volume's does not.
const (
	featureRecover = 0x4
	featureMetaBG  = 0x10
)

// These are the offsets of fields in a group's descriptor.
const (
	bgBlockBitmapLo  = 0x0
	bgInodeTableLo   = 0x8
	bgFlags          = 0x12
	bgItableUnusedLo = 0x1c
	bgBlockBitmapHi  = 0x20
	bgInodeTableHi   = 0x28
)

var le = binary.LittleEndian

// ErrUnreadable marks a file system that is damaged, or is not laid out as an image's is.
var ErrUnreadable = errors.New("the file system cannot be read")

func unreadable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnreadable, fmt.Sprintf(format, args...))
}

// Pages is where volumes are read from. A *store.Store implements it.
type Pages interface {
	Page(v store.Volume, page int64) ([]byte, error)
	Refs(v store.Volume, first, count int64) ([]store.Ref, error)
}

// FS is one file system. It is not safe for concurrent use.
type FS struct {
	ctx    context.Context
	pages  Pages
	volume store.Volume
	// mountPoint starts every path of the file system. It is empty for a root file system.
	mountPoint string

	uuid           []byte
	groupCount     uint32
	inodesPerGroup uint32
	// firstMetaGroup is the first meta group that holds its own descriptors. A meta group is the
	// groups whose descriptors share one block.
	firstMetaGroup uint32
	// needsRecovery says that the journal may not be empty.
	needsRecovery bool
	// readsLeft is nil unless the number of reads is limited.
	readsLeft *int
}

// Open reads the superblock of the file system in v. Every later read fails once ctx has ended.
func Open(ctx context.Context, pages Pages, v store.Volume) (*FS, error) {
	fs := &FS{ctx: ctx, pages: pages, volume: v}
	block, err := fs.block(0)
	if err != nil {
		return nil, err
	}
	super := block[superblockOffset:]
	if !isSupported(super) {
		return nil, unreadable("it is not ext4 as Ramet makes it")
	}
	const uuidSize = 16
	fs.uuid = super[sUUID : sUUID+uuidSize]
	fs.inodesPerGroup = le.Uint32(super[sInodesPerGroup:])
	fs.firstMetaGroup = le.Uint32(super[sFirstMetaBG:])
	features := le.Uint32(super[sFeatureIncompat:])
	if features&featureMetaBG == 0 {
		fs.firstMetaGroup = math.MaxUint32
	}
	fs.needsRecovery = features&featureRecover != 0
	claimedGroups := int64(le.Uint32(super[sInodesCount:]) / fs.inodesPerGroup)
	groupsThatFit := v.Pages()/blocksPerGroup + 1
	fs.groupCount = uint32(min(claimedGroups, groupsThatFit))
	return fs, nil
}

// isSupported reports whether a superblock has Ramet's geometry, and no feature that would change
// how the file system must be read.
func isSupported(super []byte) bool {
	const (
		magic = 0xef53
		// The size of a block is 1024 << logBlockSize.
		logBlockSize = 2
		// The required features are filetype and 64bit.
		required = 0x2 | 0x80
		// The other optional ones are extent, flex_bg, ea_inode, csum_seed, large_dir and encrypt.
		optional = featureRecover | featureMetaBG | 0x40 | 0x200 | 0x400 | 0x2000 | 0x4000 | 0x1_0000
	)
	inodesPerGroup := le.Uint32(super[sInodesPerGroup:])
	return le.Uint16(super[sMagic:]) == magic &&
		le.Uint32(super[sLogBlockSize:]) == logBlockSize &&
		le.Uint32(super[sBlocksPerGroup:]) == blocksPerGroup &&
		le.Uint16(super[sInodeSize:]) == inodeSize &&
		le.Uint16(super[sDescSize:]) == descriptorSize &&
		le.Uint32(super[sFeatureIncompat:])&^optional == required &&
		inodesPerGroup > 0 && inodesPerGroup <= blocksPerGroup && inodesPerGroup%inodesPerBlock == 0
}

// MountedAt returns a view of the file system in which its root has a clean, absolute path other than /.
func (fs *FS) MountedAt(path string) *FS {
	mounted := *fs
	mounted.mountPoint = path
	return &mounted
}

// withReadLimit returns a view of the file system that becomes unreadable after a number of reads.
func (fs *FS) withReadLimit(reads int) *FS {
	limited := *fs
	limited.readsLeft = &reads
	return &limited
}

// admitRead counts a read of some blocks against the limit, and checks that they are on the disk
// and that the context has not ended.
func (fs *FS) admitRead(first, count int64) error {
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

// block returns a block of the disk. The caller must not change it.
func (fs *FS) block(number int64) ([]byte, error) {
	if err := fs.admitRead(number, 1); err != nil {
		return nil, err
	}
	return fs.pages.Page(fs.volume, number)
}

// refs returns the store's references for a run of blocks, without reading the blocks.
// Blocks with the same reference are equal.
func (fs *FS) refs(first, count int64) ([]store.Ref, error) {
	if err := fs.admitRead(first, count); err != nil {
		return nil, err
	}
	return fs.pages.Refs(fs.volume, first, count)
}

// isRelatedTo reports whether two file systems descend from the same one, so that an inode's
// number can mean the same file in both.
func (fs *FS) isRelatedTo(other *FS) bool {
	return bytes.Equal(fs.uuid, other.uuid) && fs.inodesPerGroup == other.inodesPerGroup
}

// inodeTable says where a group keeps its inodes.
type inodeTable struct {
	firstBlock int64
	// used is how many inodes, from the table's start, have ever been in use. The rest may hold anything.
	used uint32
}

func (t inodeTable) usedBlocks() int64 { return int64((t.used + inodesPerBlock - 1) / inodesPerBlock) }

// inodeTable reads a group's descriptor. For a group that does not exist, it returns an empty table.
func (fs *FS) inodeTable(group uint32) (inodeTable, error) {
	const inodesUninitialised = 0x1
	if group >= fs.groupCount {
		return inodeTable{}, nil
	}
	descriptor, err := fs.descriptor(group)
	if err != nil {
		return inodeTable{}, err
	}
	table := inodeTable{firstBlock: join48(le.Uint16(descriptor[bgInodeTableHi:]), le.Uint32(descriptor[bgInodeTableLo:]))}
	if le.Uint16(descriptor[bgFlags:])&inodesUninitialised == 0 {
		unused := uint32(le.Uint16(descriptor[bgItableUnusedLo:]))
		table.used = fs.inodesPerGroup - min(unused, fs.inodesPerGroup)
	}
	return table, nil
}

func (fs *FS) descriptor(group uint32) ([]byte, error) {
	block, err := fs.block(fs.descriptorBlock(group))
	if err != nil {
		return nil, err
	}
	return block[group%descriptorsPerBlock*descriptorSize:], nil
}

// descriptorBlock returns the number of the block that has a group's descriptor.
func (fs *FS) descriptorBlock(group uint32) int64 {
	metaGroup := group / descriptorsPerBlock
	if metaGroup == 0 || metaGroup < fs.firstMetaGroup {
		// These descriptors follow the superblock.
		return int64(metaGroup) + 1
	}
	// The others are in the first block of their meta group's first group. That group has an even
	// number, so no copy of the superblock comes before them.
	return int64(metaGroup*descriptorsPerBlock) * blocksPerGroup
}

// join48 returns a number of 48 bits that is stored in two fields.
func join48(high uint16, low uint32) int64 { return int64(high)<<32 | int64(low) }
