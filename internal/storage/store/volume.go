package store

import (
	"context"
	"fmt"
)

// A volume is a radix tree. A node is a page of fanout references. The entries of a node at level 0
// name pages, and those of a node at a higher level name nodes one level down.
const (
	refSize    = 8
	fanoutBits = 9
	fanout     = 1 << fanoutBits
)

// Volume is an immutable run of bytes. Copying the value forks it. With a zero Root, it is all zeros.
type Volume struct {
	Root Ref   `json:"root,string"`
	Size int64 `json:"size"`
}

// Pages returns the number of pages in v, counting a partial one at its end.
func (v Volume) Pages() int64 { return (v.Size + PageSize - 1) / PageSize }

// height returns the number of levels of nodes in v's tree. It is at least 1.
func (v Volume) height() int {
	height := 1
	for pagesPerEntry(height) < v.Pages() {
		height++
	}
	return height
}

// subtree is a node with all that is below it. A single page counts as a subtree at level -1.
type subtree struct {
	ref   Ref
	level int
}

func (t subtree) isPage() bool { return t.level < 0 }

func (v Volume) tree() subtree { return subtree{ref: v.Root, level: v.height() - 1} }

// pagesPerEntry returns how many pages lie under one entry of a node at level.
func pagesPerEntry(level int) int64 { return 1 << (fanoutBits * level) }

// slot returns which entry of a node at level leads to page.
func slot(page int64, level int) int { return int(page>>(fanoutBits*level)) % fanout }

// entry returns the reference in a slot of a node.
func entry(node []byte, slot int) Ref { return Ref(le.Uint64(node[slot*refSize:])) }

// nodeAbove returns a node whose first entry is child, and whose other entries are zero.
func nodeAbove(child Ref) []byte {
	node := make([]byte, PageSize)
	le.PutUint64(node, uint64(child))
	return node
}

// forEachChild calls visit with the subtree in each slot of a node, until visit fails.
func (s *Store) forEachChild(parent subtree, visit func(child subtree) error) error {
	node, err := s.load(s.nodes, parent.ref)
	if err != nil {
		return err
	}
	for i := range fanout {
		if err := visit(subtree{ref: entry(node.data, i), level: parent.level - 1}); err != nil {
			return err
		}
	}
	return nil
}

// NonzeroBytes returns the size of v's pages that are not all zeros. It reads only nodes.
func (s *Store) NonzeroBytes(ctx context.Context, v Volume) (bytes int64, err error) {
	var count func(subtree) error
	count = func(tree subtree) error {
		switch {
		case tree.ref == 0:
			return nil
		case tree.isPage():
			bytes += PageSize
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		return s.forEachChild(tree, count)
	}
	err = count(v.tree())
	return bytes, err
}

// leaf returns the node at level 0 that names page.
func (s *Store) leaf(v Volume, page int64) ([]byte, error) {
	ref := v.Root
	for level := v.height() - 1; ; level-- {
		node, err := s.load(s.nodes, ref)
		if err != nil {
			return nil, err
		}
		if level == 0 {
			return node.data, nil
		}
		ref = entry(node.data, slot(page, level))
	}
}

// refCursor gives the references of a volume's pages, one after another. It walks down the tree
// only once for each leaf.
type refCursor struct {
	store  *Store
	volume Volume
	// page is the number of the page that is next. leaf is nil until the first call of next.
	page int64
	leaf []byte
}

func (c *refCursor) next() (Ref, error) {
	i := slot(c.page, 0)
	if c.leaf == nil || i == 0 {
		leaf, err := c.store.leaf(c.volume, c.page)
		if err != nil {
			return 0, err
		}
		c.leaf = leaf
	}
	c.page++
	return entry(c.leaf, i), nil
}

// ReadAt fills p from v, starting at off. It fails if v has too few bytes.
func (s *Store) ReadAt(v Volume, p []byte, off int64) error { return s.read(v, p, off, false) }

// ReadAndIndex is ReadAt for bytes that are likely to be written again, as a disk's bytes are when
// a guest reads them into its page cache. It adds their pages to the index, so that those are not
// stored a second time. v must be durable, and must stay held until the call returns.
func (s *Store) ReadAndIndex(v Volume, p []byte, off int64) error { return s.read(v, p, off, true) }

// ReadAll returns all the bytes of a small volume.
func (s *Store) ReadAll(v Volume) ([]byte, error) {
	data := make([]byte, v.Size)
	return data, s.ReadAt(v, data, 0)
}

func (s *Store) read(v Volume, p []byte, off int64, addToIndex bool) error {
	if off < 0 || off > v.Size-int64(len(p)) {
		return fmt.Errorf("read of %d bytes at %d is outside a volume of %d", len(p), off, v.Size)
	}
	refs := refCursor{store: s, volume: v, page: off / PageSize}
	// Only the first page can be read from its middle.
	for skip := off % PageSize; len(p) > 0; skip = 0 {
		ref, err := refs.next()
		if err != nil {
			return err
		}
		page, err := s.load(s.pages, ref)
		if err != nil {
			return err
		}
		if addToIndex && ref != 0 {
			known := s.currentIndex()
			known.add(known.digest(page.data), ref)
		}
		copied := copy(p, page.data[skip:])
		p = p[copied:]
	}
	return nil
}

// Page returns one page of v. The page is shared, so the caller must not change it.
func (s *Store) Page(v Volume, page int64) ([]byte, error) {
	refs, err := s.Refs(v, page, 1)
	if err != nil {
		return nil, err
	}
	o, err := s.load(s.pages, refs[0])
	if err != nil {
		return nil, err
	}
	return o.data, nil
}

// Refs returns the references of a run of pages, without reading the pages. Pages with the same
// Ref are equal, but equal pages need not have the same Ref.
func (s *Store) Refs(v Volume, first, count int64) ([]Ref, error) {
	if first < 0 || count < 0 || first > v.Pages()-count {
		return nil, fmt.Errorf("%d pages from page %d are outside a volume of %d", count, first, v.Pages())
	}
	cursor := refCursor{store: s, volume: v, page: first}
	refs := make([]Ref, count)
	for i := range refs {
		ref, err := cursor.next()
		if err != nil {
			return nil, err
		}
		refs[i] = ref
	}
	return refs, nil
}
