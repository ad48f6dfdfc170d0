package ext4

import (
	"bytes"
	"context"
	"io"
)

// Read returns the first bytes of a file, up to limit.
func (in *Inode) Read(limit int64) ([]byte, error) {
	content, err := in.Open()
	if err != nil {
		return nil, err
	}
	data := make([]byte, min(in.Size, limit))
	if _, err := io.ReadFull(content, data); err != nil {
		return nil, err
	}
	return data, nil
}

// Open returns a reader of a file's content.
func (in *Inode) Open() (io.Reader, error) {
	blocks, err := in.blockMap()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(blocks, 0, in.Size), nil
}

// ReadAt implements io.ReaderAt. A file's blocks do not say where it ends, so it never returns io.EOF.
func (m *blockMap) ReadAt(p []byte, off int64) (n int, err error) {
	// Holes are read without a block, and so without the check that comes with one.
	if err := context.Cause(m.fs.ctx); err != nil {
		return 0, err
	}
	for n < len(p) {
		at := off + int64(n)
		block, err := m.block(at / blockSize)
		if err != nil {
			return n, err
		}
		n += copy(p[n:], block[at%blockSize:])
	}
	return n, nil
}

// sameContent compares two files of the same size. It skips the holes that both have, so a sparse
// file costs only as much as its data.
func sameContent(a, b *Inode) (bool, error) {
	blocksOfA, err := a.blockMap()
	if err != nil {
		return false, err
	}
	blocksOfB, err := b.blockMap()
	if err != nil {
		return false, err
	}
	for logical := range blocksOfA.all {
		if same, err := sameBlock(blocksOfA, blocksOfB, logical, a.Size); !same {
			return false, err
		}
	}
	for logical := range blocksOfB.all {
		if _, compared := blocksOfA.find(logical); compared {
			continue
		}
		if same, err := sameBlock(blocksOfA, blocksOfB, logical, a.Size); !same {
			return false, err
		}
	}
	return true, nil
}

// sameBlock compares one block of two files, up to their end at fileSize. After an error it reports false.
func sameBlock(a, b *blockMap, logical, fileSize int64) (bool, error) {
	if shared, err := a.sharesBlock(b, logical); shared || err != nil {
		return shared, err
	}
	blockOfA, err := a.block(logical)
	if err != nil {
		return false, err
	}
	blockOfB, err := b.block(logical)
	if err != nil {
		return false, err
	}
	length := min(blockSize, fileSize-logical*blockSize)
	return bytes.Equal(blockOfA[:length], blockOfB[:length]), nil
}
