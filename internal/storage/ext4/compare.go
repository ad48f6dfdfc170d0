package ext4

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// maxPath is the longest that Linux takes. Nothing is reported below it.
const maxPath = 4095

// Comparison says which two file systems to compare. Both must come from the same Pages.
type Comparison struct {
	Older, Newer *FS
	// Suspects are inodes that may have changed though their Stamp has not.
	Suspects []uint32
	// Within is a clean, absolute path that all reported ones are, or are under.
	Within string
	// Report is called for each path that is not Equal, with nil where it is missing.
	// A folder comes before what it holds.
	Report func(path string, before, after *Inode) error
}

type comparer struct {
	Comparison
	related  bool            // an inode's number can mean the same file in both
	suspects map[uint32]bool // Suspects, as a set
	marked   map[uint32]bool // the inodes that changed, and the folders above them; nil if any may have
	entered  map[[2]uint32]bool
	names    int // in memory
}

// Run reads the inodes that changed, and the folders that lead to them. If much has
// changed on the whole disk, a comparison within a folder reads all of that folder instead.
func (c Comparison) Run() error {
	w := &comparer{Comparison: c, related: c.Older.related(c.Newer), suspects: map[uint32]bool{}, entered: map[[2]uint32]bool{}}
	for _, number := range c.Suspects {
		w.suspects[number] = true
	}
	before, err := c.Older.Find(c.Within)
	if err != nil {
		return err
	}
	after, err := c.Newer.Find(c.Within)
	if err != nil {
		return err
	}
	if w.related && before.IsFolder() && after.IsFolder() && before.Number == after.Number {
		if w.marked, err = c.mark(); err != nil {
			return err
		}
	}
	return w.compare(c.Within, before, after)
}

// mark returns nil if only a part of the disk is compared, and the rest is too costly or is damaged.
func (c Comparison) mark() (map[uint32]bool, error) {
	if c.Within == "/" {
		return mark(c.Older, c.Newer, c.Suspects)
	}
	marked, err := mark(c.Older.limited(maxMarkReads), c.Newer.limited(maxMarkReads), c.Suspects)
	if errors.Is(err, ErrUnreadable) {
		return nil, nil
	}
	return marked, err
}

// Under reports whether a path is folder, or is inside it.
func Under(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(folder, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

func (c *comparer) suspect(number uint32) bool { return c.marked == nil || c.marked[number] }

// equal takes nil for a name that is missing.
func (c *comparer) equal(before, after *Inode) (bool, error) {
	switch {
	case before == nil || after == nil:
		return before == after, nil
	case c.related && before.Stamp == after.Stamp && !c.suspects[after.Number]:
		return true, nil
	}
	return before.Equal(after)
}

func (c *comparer) compare(path string, before, after *Inode) error {
	equal, err := c.equal(before, after)
	if !equal && err == nil {
		err = c.Report(path, before, after)
	}
	if err != nil || !before.IsFolder() && !after.IsFolder() {
		return err
	}
	names, err := c.differingNames(before, after)
	if err != nil {
		return err
	}
	defer func() { c.names -= len(names) }()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		child, numbers := strings.TrimSuffix(path, "/")+"/"+name, names[name]
		if numbers[0] == numbers[1] && !c.suspect(numbers[0]) || len(child) > maxPath {
			continue
		}
		before, err := c.Older.inode(numbers[0])
		after, otherErr := c.Newer.inode(numbers[1])
		if err = cmp.Or(err, otherErr); err == nil {
			err = c.compare(child, before, after)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// differingNames returns the inodes, before and after, of the names in two folders.
// Of the blocks that they share, it takes only the suspects.
func (c *comparer) differingNames(before, after *Inode) (map[string][2]uint32, error) {
	var layouts [2]*layout
	for side, in := range []*Inode{before, after} {
		if layouts[side] = new(layout); !in.IsFolder() {
			continue
		}
		key := [2]uint32{uint32(side), in.Number}
		if c.entered[key] {
			return nil, unreadable("a folder has two names")
		}
		c.entered[key] = true
		var err error
		if layouts[side], err = in.layout(); err != nil {
			return nil, err
		}
	}
	names := map[string][2]uint32{}
	for side, l := range layouts {
		block, shared := int64(-1), false
		if err := l.scan(func(logical int64, e entry) (err error) {
			if logical != block {
				block = logical
				shared, err = l.shares(layouts[1-side], logical)
			}
			if err != nil || e.isDots() || shared && !c.suspect(e.number) {
				return err
			}
			numbers, known := names[string(e.name)]
			if numbers[side] = e.number; !known {
				c.names++
			}
			names[string(e.name)] = numbers
			return checkCount(c.names + len(c.entered))
		}); err != nil {
			return nil, err
		}
	}
	return names, nil
}
