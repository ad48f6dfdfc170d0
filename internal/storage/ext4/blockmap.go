package ext4

import (
	"slices"
	"sort"
)

const (
	// maxMapBlocks bounds the blocks of extents or pointers that are read for one file. It is enough
	// for 5 million extents.
	maxMapBlocks = 1 << 14
	// maxExtentDepth is the depth of the deepest tree of extents that ext4 allows.
	maxExtentDepth = 5

	// A file without extents has direct pointers to its first blocks, and then one pointer each for
	// a single, a double and a triple indirect block.
	directPointers   = 12
	indirectLevels   = 3
	pointerSize      = 4
	pointersPerBlock = blockSize / pointerSize
)

// extent is a run of blocks that follow each other both in a file and on the disk. Here and below,
// a logical number counts blocks in the file, and a physical number counts them on the disk.
type extent struct{ logical, physical, count int64 }

// blockMap says where a file's blocks are on the disk. The zero blockMap is that of an empty file.
type blockMap struct {
	fs *FS
	// extents are in the order of the file. The blocks that they leave out are holes, which read as zeros.
	extents []extent
	// fileBlocks is the length of the file. Blocks past it are ignored.
	fileBlocks int64
	// mapBlocksRead is counted against maxMapBlocks.
	mapBlocksRead int
}

// blockMap reads the file's tree of extents, or its pointers if it has no such tree.
func (in *Inode) blockMap() (*blockMap, error) {
	const usesExtents = 0x80000
	m := &blockMap{fs: in.fs, fileBlocks: (in.Size + blockSize - 1) / blockSize}
	field := in.blockField()
	if le.Uint32(in.raw[iFlags:])&usesExtents != 0 {
		return m, m.addExtentNode(field, maxExtentDepth)
	}
	if err := m.addPointers(field[:directPointers*pointerSize], 0, 1); err != nil {
		return nil, err
	}
	logical := int64(directPointers)
	span := int64(1)
	for level := range indirectLevels {
		span *= pointersPerBlock
		pointer := field[(directPointers+level)*pointerSize:][:pointerSize]
		if err := m.addPointers(pointer, logical, span); err != nil {
			return nil, err
		}
		logical += span
	}
	return m, nil
}

// add appends an extent, and merges it with the last one if it continues that.
func (m *blockMap) add(e extent) error {
	e.count = min(e.count, m.fileBlocks-e.logical)
	if e.count <= 0 {
		return nil
	}
	if len(m.extents) > 0 {
		last := &m.extents[len(m.extents)-1]
		if e.logical < last.logical+last.count {
			return unreadable("a file's blocks are out of order")
		}
		if e.logical == last.logical+last.count && e.physical == last.physical+last.count {
			last.count += e.count
			return nil
		}
	}
	m.extents = append(m.extents, e)
	return nil
}

// readMapBlock reads a block of extents or pointers.
func (m *blockMap) readMapBlock(physical int64) ([]byte, error) {
	m.mapBlocksRead++
	if m.mapBlocksRead > maxMapBlocks {
		return nil, unreadable("a file is in too many pieces")
	}
	return m.fs.block(physical)
}

// addExtentNode adds the extents under a node of an extent tree. The node has a header and then its
// entries, which are extents at depth 0, and otherwise point to the nodes below.
func (m *blockMap) addExtentNode(node []byte, maxDepth int) error {
	const (
		magic = 0xf30a
		// The header has the size of an entry.
		entrySize          = 12
		ehEntries, ehDepth = 2, 6
	)
	count := int(le.Uint16(node[ehEntries:]))
	depth := int(le.Uint16(node[ehDepth:]))
	end := entrySize * (1 + count)
	if le.Uint16(node) != magic || depth > maxDepth || end > len(node) {
		return unreadable("a file has a bad extent tree")
	}
	for entry := range slices.Chunk(node[entrySize:end], entrySize) {
		var err error
		if depth == 0 {
			err = m.addExtentEntry(entry)
		} else {
			err = m.addIndexEntry(entry, depth-1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *blockMap) addIndexEntry(entry []byte, maxDepth int) error {
	const eiLeafLo, eiLeafHi = 4, 8
	child, err := m.readMapBlock(join48(le.Uint16(entry[eiLeafHi:]), le.Uint32(entry[eiLeafLo:])))
	if err != nil {
		return err
	}
	return m.addExtentNode(child, maxDepth)
}

func (m *blockMap) addExtentEntry(entry []byte) error {
	const (
		eeBlock, eeLen, eeStartHi, eeStartLo = 0, 4, 6, 8
		maxWrittenLength                     = 1 << 15
	)
	length := int64(le.Uint16(entry[eeLen:]))
	if length > maxWrittenLength {
		// A greater length marks blocks that are allocated but unwritten. They read as zeros.
		return nil
	}
	return m.add(extent{
		logical:  int64(le.Uint32(entry[eeBlock:])),
		physical: join48(le.Uint16(entry[eeStartHi:]), le.Uint32(entry[eeStartLo:])),
		count:    length,
	})
}

// addPointers adds the blocks under a list of pointers, which starts at the file's block logical.
// Each pointer leads to span blocks of the file: directly if span is 1, and otherwise through a
// block of further pointers. A pointer of zero is a hole.
func (m *blockMap) addPointers(pointers []byte, logical, span int64) error {
	for pointer := range slices.Chunk(pointers, pointerSize) {
		if logical >= m.fileBlocks {
			break
		}
		if physical := int64(le.Uint32(pointer)); physical != 0 {
			if err := m.addPointer(physical, logical, span); err != nil {
				return err
			}
		}
		logical += span
	}
	return nil
}

func (m *blockMap) addPointer(physical, logical, span int64) error {
	if span == 1 {
		return m.add(extent{logical: logical, physical: physical, count: 1})
	}
	pointers, err := m.readMapBlock(physical)
	if err != nil {
		return err
	}
	return m.addPointers(pointers, logical, span/pointersPerBlock)
}

// all yields the logical and the physical number of every block that is not a hole, in order.
func (m *blockMap) all(yield func(logical, physical int64) bool) {
	for _, e := range m.extents {
		for i := range e.count {
			if !yield(e.logical+i, e.physical+i) {
				return
			}
		}
	}
}

// find returns where a block of the file is on the disk. It reports false for a hole.
func (m *blockMap) find(logical int64) (physical int64, ok bool) {
	i := sort.Search(len(m.extents), func(i int) bool { return m.extents[i].logical+m.extents[i].count > logical })
	if i == len(m.extents) || m.extents[i].logical > logical {
		return 0, false
	}
	return m.extents[i].physical + logical - m.extents[i].logical, true
}

var zeroBlock = make([]byte, blockSize)

// block returns a block of the file. The caller must not change it.
func (m *blockMap) block(logical int64) ([]byte, error) {
	if physical, ok := m.find(logical); ok {
		return m.fs.block(physical)
	}
	return zeroBlock, nil
}

// sharesBlock reports whether two files have the same page of the store at a logical block, which
// proves that the blocks are equal without reading them. Blocks that are not shared may still be equal.
func (m *blockMap) sharesBlock(other *blockMap, logical int64) (bool, error) {
	physical, ok := m.find(logical)
	otherPhysical, otherOK := other.find(logical)
	if !ok || !otherOK {
		return false, nil
	}
	refs, err := m.fs.refs(physical, 1)
	if err != nil {
		return false, err
	}
	otherRefs, err := other.fs.refs(otherPhysical, 1)
	if err != nil {
		return false, err
	}
	return slices.Equal(refs, otherRefs), nil
}
