package ext4

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

const (
	// nearby is how far before a file its folder is looked for. ext4 gives a new file
	// the first free inode in its folder's group.
	nearby = 512
	// maxInodes bounds what a comparison keeps in memory.
	maxInodes = 4 << 20
	// maxMarkReads bounds the search for changes on the whole disk when only a part of it is compared.
	maxMarkReads = 10_000
)

// marks are the inodes of the newer file system that changed, and the folders above them.
type marks struct {
	older, newer *FS
	marked       map[uint32]bool
	folders      []uint32       // marked, while those above them may not be
	unplaced     map[uint32]int // files that changed under their old names, and how many of those are not found
	searched     map[uint32]bool
}

func mark(older, newer *FS, suspects []uint32) (map[uint32]bool, error) {
	m := &marks{older: older, newer: newer, marked: map[uint32]bool{}, unplaced: map[uint32]int{}, searched: map[uint32]bool{}}
	var err error
	for group := uint32(0); group < newer.groups && err == nil; group++ {
		err = m.compareTables(group)
	}
	for _, number := range suspects {
		err = cmp.Or(err, m.compareInodes(number, true))
	}
	if err == nil {
		err = m.place()
	}
	for i := 0; i < len(m.folders) && err == nil; i++ {
		var in *Inode
		if in, err = newer.inode(m.folders[i]); err == nil {
			in, err = in.Child("..")
		}
		if in != nil {
			err = m.markFolder(in.Number)
		}
	}
	return m.marked, err
}

func (m *marks) markFolder(number uint32) error {
	if !m.marked[number] {
		m.marked[number], m.folders = true, append(m.folders, number)
	}
	return checkCount(len(m.marked))
}

func checkCount(n int) error {
	if n > maxInodes {
		return unreadable("over %d files would have to be looked at", maxInodes)
	}
	return nil
}

// compareTables reads only the pages of a group's inodes that the two do not share.
func (m *marks) compareTables(group uint32) error {
	oldFirst, oldUsed, err := m.older.table(group)
	newFirst, newUsed, otherErr := m.newer.table(group)
	if err = cmp.Or(err, otherErr); err != nil || newUsed == 0 {
		return err
	}
	before, err := m.older.refs(oldFirst, int64((oldUsed+inodesPerBlock-1)/inodesPerBlock))
	after, otherErr := m.newer.refs(newFirst, int64((newUsed+inodesPerBlock-1)/inodesPerBlock))
	err = cmp.Or(err, otherErr)
	for i, ref := range after {
		if i < len(before) && before[i] == ref {
			continue
		}
		for j := 0; j < inodesPerBlock && err == nil; j++ {
			err = m.compareInodes(group*m.newer.inodesPerGroup+uint32(i*inodesPerBlock+j+1), false)
		}
	}
	return err
}

func (m *marks) compareInodes(number uint32, suspect bool) error {
	before, err := m.older.inode(number)
	after, otherErr := m.newer.inode(number)
	switch err = cmp.Or(err, otherErr); {
	case err != nil || after == nil || m.marked[number] || before != nil && before.Stamp == after.Stamp && !suspect:
		return err
	case after.IsFolder():
		return m.markFolder(number)
	case before != nil && before.Generation == after.Generation: // any other is new, so its folders changed
		if equal, err := before.Equal(after); equal || err != nil {
			return err
		}
		m.unplaced[number] = after.links
	}
	m.marked[number] = true
	return checkCount(len(m.marked))
}

// place marks the folders of the unplaced files, which no inode names. It tries the
// folders that changed, then those nearby, and only then reads all, from the top.
func (m *marks) place() error {
	likely := slices.Clone(m.folders)
	if len(m.unplaced) <= nearby/inodesPerBlock { // for more, reading all folders is no slower
		for _, file := range slices.Sorted(maps.Keys(m.unplaced)) {
			for number := file - 1; number > 0 && file-number <= nearby; number-- {
				likely = append(likely, number)
			}
		}
	}
	for _, number := range likely {
		if m.searched[number] || len(m.unplaced) == 0 {
			continue
		}
		if _, err := m.search(number); err != nil {
			return err
		}
	}
	seen := map[uint32]bool{rootInode: true}
	for queue := []uint32{rootInode}; len(queue) > 0 && len(m.unplaced) > 0; queue = queue[1:] {
		inside, err := m.search(queue[0])
		for _, number := range inside {
			if !seen[number] {
				seen[number], queue = true, append(queue, number)
			}
		}
		if err = cmp.Or(err, checkCount(len(seen))); err != nil {
			return err
		}
	}
	return nil
}

// search looks for unplaced files in an inode that may be a folder, and returns the folders in it.
func (m *marks) search(number uint32) (folders []uint32, err error) {
	in, err := m.newer.inode(number)
	if err != nil || !in.IsFolder() {
		return nil, err
	}
	again := m.searched[number]
	m.searched[number] = true
	err = in.entries(func(e entry) error {
		if e.folder && !e.isDots() {
			folders = append(folders, e.number)
			return checkCount(len(folders))
		}
		if again || m.unplaced[e.number] == 0 {
			return nil
		}
		if m.unplaced[e.number]--; m.unplaced[e.number] == 0 {
			delete(m.unplaced, e.number)
		}
		if err := m.markFolder(number); err != nil || len(m.unplaced) > 0 {
			return err
		}
		return errFound
	})
	if errors.Is(err, errFound) {
		err = nil
	}
	return folders, err
}
