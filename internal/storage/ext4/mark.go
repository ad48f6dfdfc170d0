package ext4

import (
	"maps"
	"slices"
)

const (
	// nearbyInodes is how many inodes before a file's own are searched for the file's folder.
	// ext4 gives a new file the first free inode in its folder's group.
	nearbyInodes = 512
	// maxInodes bounds the inodes and names that a comparison keeps in memory.
	maxInodes = 4 << 20
	// maxMarkReads bounds the search for changes on the whole disk when only a part of it is compared.
	maxMarkReads = 10_000
)

func checkInodeCount(count int) error {
	if count > maxInodes {
		return unreadable("over %d files would have to be looked at", maxInodes)
	}
	return nil
}

// marker is the state of one call of markChanges.
type marker struct {
	older, newer *FS
	marked       map[uint32]bool
	// folders lists the marked folders, in the order in which they were marked.
	folders []uint32
	// unplaced has the files that changed in place, and for each the number of its names that are
	// yet to be found. Such a change does not touch the file's folders, and no inode names them.
	unplaced map[uint32]int
	// searched has the folders whose names were already counted against unplaced.
	searched map[uint32]bool
}

// markChanges returns the inodes of newer that differ from those of older, and all the folders
// above them. It reads only the parts of the inode tables that the two do not share.
func markChanges(older, newer *FS, suspects []uint32) (map[uint32]bool, error) {
	m := &marker{
		older:    older,
		newer:    newer,
		marked:   map[uint32]bool{},
		unplaced: map[uint32]int{},
		searched: map[uint32]bool{},
	}
	for group := range newer.groupCount {
		if err := m.compareInodeTables(group); err != nil {
			return nil, err
		}
	}
	for _, number := range suspects {
		if err := m.compareInode(number, true); err != nil {
			return nil, err
		}
	}
	if err := m.searchLikelyFolders(); err != nil {
		return nil, err
	}
	if err := m.searchAllFolders(); err != nil {
		return nil, err
	}
	if err := m.markAncestors(); err != nil {
		return nil, err
	}
	return m.marked, nil
}

func (m *marker) markFolder(number uint32) error {
	if !m.marked[number] {
		m.marked[number] = true
		m.folders = append(m.folders, number)
	}
	return checkInodeCount(len(m.marked))
}

// compareInodeTables compares the inodes of one group, in the blocks that the two do not share.
func (m *marker) compareInodeTables(group uint32) error {
	olderTable, err := m.older.inodeTable(group)
	if err != nil {
		return err
	}
	newerTable, err := m.newer.inodeTable(group)
	if err != nil || newerTable.used == 0 {
		return err
	}
	olderRefs, err := m.older.refs(olderTable.firstBlock, olderTable.usedBlocks())
	if err != nil {
		return err
	}
	newerRefs, err := m.newer.refs(newerTable.firstBlock, newerTable.usedBlocks())
	if err != nil {
		return err
	}
	for block, ref := range newerRefs {
		if block < len(olderRefs) && olderRefs[block] == ref {
			continue
		}
		first := 1 + group*m.newer.inodesPerGroup + uint32(block*inodesPerBlock)
		for i := range uint32(inodesPerBlock) {
			if err := m.compareInode(first+i, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareInode marks an inode if it has changed. A suspect is compared even if its Stamp is the same.
func (m *marker) compareInode(number uint32, suspect bool) error {
	before, after, err := inodePair(m.older, m.newer, number, number)
	if err != nil || after == nil || m.marked[number] {
		return err
	}
	if before != nil && before.Stamp == after.Stamp && !suspect {
		return nil
	}
	if after.IsFolder() {
		return m.markFolder(number)
	}
	// A new file has changed its folders, so those get marked anyway. The folders of a file that was
	// there before must be searched for.
	if before != nil && before.Generation == after.Generation {
		if equal, err := before.Equal(after); equal || err != nil {
			return err
		}
		m.unplaced[number] = after.links
	}
	m.marked[number] = true
	return checkInodeCount(len(m.marked))
}

// searchLikelyFolders looks for the unplaced files in the folders that changed, and then in the
// folders whose inodes come just before the files' own.
func (m *marker) searchLikelyFolders() error {
	likely := slices.Clone(m.folders)
	// With more files than this, reading all folders is no slower than searching near each file.
	if len(m.unplaced) <= nearbyInodes/inodesPerBlock {
		for _, file := range slices.Sorted(maps.Keys(m.unplaced)) {
			for number := file - 1; number > 0 && file-number <= nearbyInodes; number-- {
				likely = append(likely, number)
			}
		}
	}
	for _, number := range likely {
		if m.searched[number] || len(m.unplaced) == 0 {
			continue
		}
		if _, err := m.searchFolder(number); err != nil {
			return err
		}
	}
	return nil
}

// searchAllFolders goes through the whole tree breadth first, until no file is unplaced.
func (m *marker) searchAllFolders() error {
	queued := map[uint32]bool{rootInode: true}
	for queue := []uint32{rootInode}; len(queue) > 0 && len(m.unplaced) > 0; queue = queue[1:] {
		subfolders, err := m.searchFolder(queue[0])
		if err != nil {
			return err
		}
		for _, number := range subfolders {
			if !queued[number] {
				queued[number] = true
				queue = append(queue, number)
			}
		}
		if err := checkInodeCount(len(queued)); err != nil {
			return err
		}
	}
	return nil
}

// searchFolder marks a folder if it has a name of an unplaced file, and returns its subfolders.
// It does nothing for an inode that is not a folder, and stops as soon as no file is unplaced.
func (m *marker) searchFolder(number uint32) (subfolders []uint32, err error) {
	folder, err := m.newer.inode(number)
	if err != nil || !folder.IsFolder() {
		return nil, err
	}
	alreadyCounted := m.searched[number]
	m.searched[number] = true
	err = folder.forEachEntry(func(e entry) error {
		if e.isFolder && !e.isDots() {
			subfolders = append(subfolders, e.inode)
			return checkInodeCount(len(subfolders))
		}
		if alreadyCounted || m.unplaced[e.inode] == 0 {
			return nil
		}
		m.unplaced[e.inode]--
		if m.unplaced[e.inode] == 0 {
			delete(m.unplaced, e.inode)
		}
		if err := m.markFolder(number); err != nil {
			return err
		}
		if len(m.unplaced) == 0 {
			return errStop
		}
		return nil
	})
	return subfolders, err
}

// markAncestors marks every folder above a marked folder.
func (m *marker) markAncestors() error {
	// The list grows during the loop, as parents are marked.
	for i := 0; i < len(m.folders); i++ {
		folder, err := m.newer.inode(m.folders[i])
		if err != nil {
			return err
		}
		parent, err := folder.Child("..")
		if err != nil {
			return err
		}
		if parent == nil {
			continue
		}
		if err := m.markFolder(parent.Number); err != nil {
			return err
		}
	}
	return nil
}
