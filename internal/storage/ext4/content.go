package ext4

import (
	"bytes"
	"cmp"
	"slices"
)

// maxMapBlocks bounds the map of one file: enough for 5 million extents.
const maxMapBlocks = 1 << 14

// run is blocks that follow each other both in a file and on the disk.
type run struct{ logical, physical, count int64 }

// layout is a file's runs, in order. What they leave out is zeros.
type layout struct {
	fs     *FS
	runs   []run
	blocks int64 // of the file
	read   int
}

func (in *Inode) layout() (*layout, error) {
	const hasExtents, direct = 0x80000, 12
	l := &layout{fs: in.fs, blocks: (in.Size + blockSize - 1) / blockSize}
	if le.Uint32(in.raw[0x20:])&hasExtents != 0 {
		return l, l.addExtents(in.pointers(), 5)
	}
	err, next, span := l.addIndirect(in.pointers()[:4*direct], 0, 1), int64(direct), int64(1)
	for level := range 3 {
		span *= blockSize / 4
		err = cmp.Or(err, l.addIndirect(in.pointers()[4*(direct+level):][:4], next, span))
		next += span
	}
	return l, err
}

func (l *layout) add(r run) error {
	if r.count = min(r.count, l.blocks-r.logical); r.count <= 0 {
		return nil
	}
	if n := len(l.runs); n > 0 {
		switch last := &l.runs[n-1]; {
		case r.logical < last.logical+last.count:
			return unreadable("a file's blocks are out of order")
		case r.logical == last.logical+last.count && r.physical == last.physical+last.count:
			last.count += r.count
			return nil
		}
	}
	l.runs = append(l.runs, r)
	return nil
}

func (l *layout) mapBlock(n int64) ([]byte, error) {
	if l.read++; l.read > maxMapBlocks {
		return nil, unreadable("a file is in too many pieces")
	}
	return l.fs.block(n)
}

func (l *layout) addExtents(node []byte, maxDepth int) error {
	const magic, size, longest = 0xf30a, 12, 1 << 15 // a longer one is allocated, but unwritten
	count, depth := int(le.Uint16(node[2:])), int(le.Uint16(node[6:]))
	if le.Uint16(node) != magic || depth > maxDepth || size*(count+1) > len(node) {
		return unreadable("a file has a bad extent tree")
	}
	for e := range slices.Chunk(node[size:size*(count+1)], size) {
		var err error
		if depth > 0 {
			var child []byte
			if child, err = l.mapBlock(int64(le.Uint32(e[4:])) | int64(le.Uint16(e[8:]))<<32); err == nil {
				err = l.addExtents(child, depth-1)
			}
		} else if length := int64(le.Uint16(e[4:])); length <= longest {
			err = l.add(run{int64(le.Uint32(e)), int64(le.Uint16(e[6:]))<<32 | int64(le.Uint32(e[8:])), length})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addIndirect takes pointers of which each leads to span blocks.
func (l *layout) addIndirect(pointers []byte, logical, span int64) (err error) {
	for ; len(pointers) > 0 && logical < l.blocks && err == nil; pointers, logical = pointers[4:], logical+span {
		var child []byte
		if at := int64(le.Uint32(pointers)); at != 0 && span == 1 {
			err = l.add(run{logical, at, 1})
		} else if at != 0 {
			if child, err = l.mapBlock(at); err == nil {
				err = l.addIndirect(child, logical, span/(blockSize/4))
			}
		}
	}
	return err
}

// each yields the place in the file, and on the disk, of every block.
func (l *layout) each(yield func(logical, physical int64) bool) {
	for _, r := range l.runs {
		for i := range r.count {
			if !yield(r.logical+i, r.physical+i) {
				return
			}
		}
	}
}

// find reports false for a hole.
func (l *layout) find(logical int64) (physical int64, ok bool) {
	i, _ := slices.BinarySearchFunc(l.runs, logical+1, func(r run, end int64) int { return cmp.Compare(r.logical+r.count, end) })
	if i == len(l.runs) || l.runs[i].logical > logical {
		return 0, false
	}
	return l.runs[i].physical + logical - l.runs[i].logical, true
}

var zeros = make([]byte, blockSize)

func (l *layout) block(logical int64) ([]byte, error) {
	if physical, ok := l.find(logical); ok {
		return l.fs.block(physical)
	}
	return zeros, nil
}

// shares reports whether two files have one page at a place, without reading it.
func (l *layout) shares(other *layout, logical int64) (bool, error) {
	mine, ok := l.find(logical)
	theirs, alsoOK := other.find(logical)
	if !ok || !alsoOK {
		return false, nil
	}
	a, err := l.fs.refs(mine, 1)
	b, otherErr := other.fs.refs(theirs, 1)
	return slices.Equal(a, b), cmp.Or(err, otherErr)
}

// Read returns the first bytes of a file, up to limit.
func (in *Inode) Read(limit int64) ([]byte, error) {
	l, err := in.layout()
	data := make([]byte, min(in.Size, limit))
	for at := 0; at < len(data) && err == nil; at += blockSize {
		var block []byte
		block, err = l.block(int64(at / blockSize))
		copy(data[at:], block)
	}
	return data, err
}

// sameContent is for files of one size.
func sameContent(a, b *Inode) (bool, error) {
	first, err := a.layout()
	second, otherErr := b.layout()
	if err = cmp.Or(err, otherErr); err != nil {
		return false, err
	}
	for _, l := range []*layout{first, second} {
		for logical := range l.each {
			if _, seen := first.find(logical); seen && l == second {
				continue
			}
			if shared, err := first.shares(second, logical); err != nil {
				return false, err
			} else if shared {
				continue
			}
			x, err := first.block(logical)
			y, otherErr := second.block(logical)
			if err, n := cmp.Or(err, otherErr), min(blockSize, a.Size-logical*blockSize); err != nil || !bytes.Equal(x[:n], y[:n]) {
				return false, err
			}
		}
	}
	return true, nil
}
