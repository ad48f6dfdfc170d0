package ext4

import (
	"cmp"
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
	marked  map[uint32]bool // nil if the two are unrelated, and any inode may differ
	entered map[[2]uint32]bool
	names   int // in memory
}

// Run reads the inodes that changed, and the folders that lead to them.
func (c Comparison) Run() error {
	w := &comparer{Comparison: c, entered: map[[2]uint32]bool{}}
	before, err := c.Older.Root()
	after, otherErr := c.Newer.Root()
	if err = cmp.Or(err, otherErr); err == nil && c.Older.related(c.Newer) {
		w.marked, err = mark(c.Older, c.Newer, c.Suspects)
	}
	if err != nil {
		return err
	}
	return w.compare("/", before, after)
}

// Under reports whether a path is folder, or is inside it.
func Under(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(folder, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

func (c *comparer) suspect(number uint32) bool { return c.marked == nil || c.marked[number] }

func (c *comparer) compare(path string, before, after *Inode) (err error) {
	equal := before == after || !Under(path, c.Within)
	if !equal && before != nil && after != nil {
		equal, err = before.Equal(after)
	}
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
		if numbers[0] == numbers[1] && !c.suspect(numbers[0]) || len(child) > maxPath || !Under(child, c.Within) && !Under(c.Within, child) {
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
