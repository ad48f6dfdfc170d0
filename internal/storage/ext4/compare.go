package ext4

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// maxPathLength is the length of the longest path that Linux takes. No longer path is reported.
const maxPathLength = 4095

// Comparison says which two file systems to compare. Both must come from the same Pages.
type Comparison struct {
	Older, Newer *FS
	// Suspects are the numbers of inodes that may have changed although their Stamp has not,
	// such as those of files that a process has mapped.
	Suspects []uint32
	// Within is a clean, absolute path. Only that path and the paths under it are compared.
	Within string
	// Report is called for each path whose files are not Equal. before or after is nil where the
	// path is missing. A folder is reported before the paths in it.
	Report func(path string, before, after *Inode) error
}

// These index what a comparison keeps for each of its two file systems.
const (
	olderSide = 0
	newerSide = 1
)

// comparer is the state of one Run.
type comparer struct {
	Comparison
	// related says that an inode's number can mean the same file in both file systems.
	related   bool
	isSuspect map[uint32]bool
	// marked has the inodes that changed, and the folders above them. It is nil if those are not
	// known, so that any inode may have changed.
	marked map[uint32]bool
	// entered has the folders that were read. It catches the loops of a damaged file system.
	entered map[folderKey]bool
	// namesHeld counts the names that the walk has in memory, in all the folders that it is inside.
	namesHeld int
}

type folderKey struct {
	side  int
	inode uint32
}

// Run compares the file systems. It first finds the inodes that changed, and then walks only the
// folders that lead to them. If it compares just one folder and much has changed on the rest of the
// disk, it walks all of that folder instead.
func (c Comparison) Run() error {
	walk := &comparer{
		Comparison: c,
		related:    c.Older.isRelatedTo(c.Newer),
		isSuspect:  map[uint32]bool{},
		entered:    map[folderKey]bool{},
	}
	for _, number := range c.Suspects {
		walk.isSuspect[number] = true
	}
	before, err := c.Older.Find(c.Within)
	if err != nil {
		return err
	}
	after, err := c.Newer.Find(c.Within)
	if err != nil {
		return err
	}
	if walk.related && before.IsFolder() && after.IsFolder() && before.Number == after.Number {
		if walk.marked, err = c.markChanges(); err != nil {
			return err
		}
	}
	return walk.compare(c.Within, before, after)
}

// markChanges returns the inodes that changed, and the folders above them. If only a part of the
// disk is compared, it gives up where the rest is too costly or is damaged, and then returns nil.
func (c Comparison) markChanges() (map[uint32]bool, error) {
	if c.Within == "/" || c.Within == c.Newer.mountPoint {
		return markChanges(c.Older, c.Newer, c.Suspects)
	}
	marked, err := markChanges(c.Older.withReadLimit(maxMarkReads), c.Newer.withReadLimit(maxMarkReads), c.Suspects)
	if errors.Is(err, ErrUnreadable) {
		return nil, nil
	}
	return marked, err
}

// Under reports whether a path is folder itself, or is inside folder.
func Under(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(folder, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// mayHaveChanged reports whether an inode, or anything under it, may differ between the two sides.
func (c *comparer) mayHaveChanged(inode uint32) bool { return c.marked == nil || c.marked[inode] }

// equal compares the files at one path. Either may be nil, for a path that is missing.
func (c *comparer) equal(before, after *Inode) (bool, error) {
	switch {
	case before == nil || after == nil:
		return before == after, nil
	case c.related && before.Stamp == after.Stamp && !c.isSuspect[after.Number]:
		return true, nil
	}
	return before.Equal(after)
}

// compare reports a path if it differs, and then compares what is under it.
func (c *comparer) compare(path string, before, after *Inode) error {
	equal, err := c.equal(before, after)
	if err != nil {
		return err
	}
	if !equal {
		if err := c.Report(path, before, after); err != nil {
			return err
		}
	}
	if !before.IsFolder() && !after.IsFolder() {
		return nil
	}
	names, err := c.namesToCompare(before, after)
	if err != nil {
		return err
	}
	defer func() { c.namesHeld -= len(names) }()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		childPath := strings.TrimSuffix(path, "/") + "/" + name
		inodes := names[name]
		unchanged := inodes[olderSide] == inodes[newerSide] && !c.mayHaveChanged(inodes[olderSide])
		if unchanged || len(childPath) > maxPathLength {
			continue
		}
		childBefore, childAfter, err := inodePair(c.Older, c.Newer, inodes[olderSide], inodes[newerSide])
		if err != nil {
			return err
		}
		if err := c.compare(childPath, childBefore, childAfter); err != nil {
			return err
		}
	}
	return nil
}

// namesToCompare lists two versions of a folder, of which one may be missing or be no folder.
// It returns each name's inode on both sides, with 0 for a side that lacks the name. From the
// blocks that the two share, it takes only the names whose inodes may have changed.
func (c *comparer) namesToCompare(before, after *Inode) (map[string][2]uint32, error) {
	olderBlocks, err := c.enter(olderSide, before)
	if err != nil {
		return nil, err
	}
	newerBlocks, err := c.enter(newerSide, after)
	if err != nil {
		return nil, err
	}
	names := map[string][2]uint32{}
	if err := c.addNames(names, olderSide, olderBlocks, newerBlocks); err != nil {
		return nil, err
	}
	if err := c.addNames(names, newerSide, newerBlocks, olderBlocks); err != nil {
		return nil, err
	}
	return names, nil
}

// enter returns the blocks of a folder that has not been entered before. For anything but a folder
// it returns an empty map.
func (c *comparer) enter(side int, folder *Inode) (*blockMap, error) {
	if !folder.IsFolder() {
		return &blockMap{}, nil
	}
	key := folderKey{side: side, inode: folder.Number}
	if c.entered[key] {
		return nil, unreadable("a folder has two names")
	}
	c.entered[key] = true
	return folder.blockMap()
}

// addNames adds the entries of one side's folder to names. other is the folder on the other side.
func (c *comparer) addNames(names map[string][2]uint32, side int, folder, other *blockMap) error {
	currentBlock := int64(-1)
	blockIsShared := false
	return folder.forEachEntry(func(logical int64, e entry) error {
		if logical != currentBlock {
			shared, err := folder.sharesBlock(other, logical)
			if err != nil {
				return err
			}
			currentBlock = logical
			blockIsShared = shared
		}
		if e.isDots() || blockIsShared && !c.mayHaveChanged(e.inode) {
			return nil
		}
		inodes, known := names[string(e.name)]
		if !known {
			c.namesHeld++
		}
		inodes[side] = e.inode
		names[string(e.name)] = inodes
		return checkInodeCount(c.namesHeld + len(c.entered))
	})
}
