package store

import (
	"bytes"
	"fmt"
	"slices"
)

// Page is new content for one page of a volume.
type Page struct {
	Number int64
	// Data has PageSize bytes.
	Data []byte
}

// Editor makes a new volume from an earlier one. Pages are stored as they come. The nodes above
// them are changed in memory, and Finish stores each of those once.
type Editor struct {
	writer *Writer
	base   Volume
	// top stands above the volume's root, so that the root can be replaced like any other node.
	// It has one entry, and is never stored.
	top draft
}

// draft is a copy of a node that is being changed.
type draft struct {
	data []byte
	// children has the drafts below it, by slot. Their entries in data are out of date until Finish.
	children map[int]*draft
}

// Edit starts a new version of base. Unless w made base, base must be durable, and must stay held
// until the new version is held or is a root.
func (w *Writer) Edit(base Volume) *Editor {
	return &Editor{writer: w, base: base, top: draft{data: le.AppendUint64(nil, uint64(base.Root))}}
}

// entry returns the bytes of the draft that hold the reference in a slot.
func (d *draft) entry(slot int) []byte { return d.data[slot*refSize : (slot+1)*refSize] }

// child returns the draft of the node in a slot of parent, and starts that draft if need be.
func (e *Editor) child(parent *draft, slot int) (*draft, error) {
	if child := parent.children[slot]; child != nil {
		return child, nil
	}
	s := e.writer.store
	node, err := s.load(s.nodes, entry(parent.data, slot))
	if err != nil {
		return nil, err
	}
	if parent.children == nil {
		parent.children = map[int]*draft{}
	}
	child := &draft{data: bytes.Clone(node.data)}
	parent.children[slot] = child
	return child, nil
}

// leaf returns the draft of the node at level 0 that names a page.
func (e *Editor) leaf(page int64) (*draft, error) {
	d := &e.top
	for level := e.base.height(); level > 0; level-- {
		var err error
		if d, err = e.child(d, slot(page, level)); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Put replaces pages. One call may name each page only once. It does not keep the pages' data.
func (e *Editor) Put(pages []Page) error {
	changes := make([]change, len(pages))
	for i, p := range pages {
		if p.Number < 0 || p.Number >= e.base.Pages() || len(p.Data) != PageSize {
			return fmt.Errorf("put of %d bytes at page %d does not fit a volume of %d pages", len(p.Data), p.Number, e.base.Pages())
		}
		leaf, err := e.leaf(p.Number)
		if err != nil {
			return err
		}
		changes[i] = change{data: p.Data, entry: leaf.entry(slot(p.Number, 0))}
	}
	return e.writer.put(changes, pageObject)
}

// PutRun replaces the pages from first on with data, which must be a whole number of pages.
func (e *Editor) PutRun(first int64, data []byte) error {
	pages := make([]Page, 0, len(data)/PageSize)
	for page := range slices.Chunk(data, PageSize) {
		pages = append(pages, Page{Number: first + int64(len(pages)), Data: page})
	}
	return e.Put(pages)
}

// Zero clears count pages from first on, at a cost that does not grow with count.
func (e *Editor) Zero(first, count int64) error {
	if first < 0 || count < 0 || count > e.base.Pages()-first {
		return fmt.Errorf("zeroing %d pages at %d does not fit a volume of %d pages", count, first, e.base.Pages())
	}
	return e.zero(&e.top, e.base.height(), first, first+count)
}

// zero clears the pages from from up to, but not including, to. They all lie under d, a node at level.
func (e *Editor) zero(d *draft, level int, from, to int64) error {
	span := pagesPerEntry(level)
	for from < to {
		i := slot(from, level)
		end := min(to, (from/span+1)*span)
		coversEntry := end-from == span
		if coversEntry {
			clear(d.entry(i))
			delete(d.children, i)
		} else if entry(d.data, i) != 0 || d.children[i] != nil {
			child, err := e.child(d, i)
			if err != nil {
				return err
			}
			if err := e.zero(child, level-1, from, end); err != nil {
				return err
			}
		}
		from = end
	}
	return nil
}

// Finish stores the changed nodes, and returns the new volume. That is durable after the Writer's next Sync.
func (e *Editor) Finish() (Volume, error) {
	var changesByLevel [][]change
	for drafts := []*draft{&e.top}; len(drafts) > 0; {
		var changes []change
		var below []*draft
		for _, d := range drafts {
			for slot, child := range d.children {
				changes = append(changes, change{data: child.data, entry: d.entry(slot)})
				below = append(below, child)
			}
		}
		changesByLevel = append(changesByLevel, changes)
		drafts = below
	}
	// The lowest level is stored first, because storing a node writes its new reference into its parent.
	for _, changes := range slices.Backward(changesByLevel) {
		if err := e.writer.put(changes, nodeObject); err != nil {
			return Volume{}, err
		}
	}
	return Volume{Root: entry(e.top.data, 0), Size: e.base.Size}, nil
}

// WriteAll stores data as a small volume. previous is an earlier version of that volume, or the
// zero Volume. If it has as many pages, only the difference is stored. It must be safe as Edit's base is.
func (w *Writer) WriteAll(previous Volume, data []byte) (Volume, error) {
	base := Volume{Size: int64(len(data))}
	if base.Pages() == previous.Pages() {
		base.Root = previous.Root
	}
	padded := make([]byte, base.Pages()*PageSize)
	copy(padded, data)
	e := w.Edit(base)
	if err := e.PutRun(0, padded); err != nil {
		return Volume{}, err
	}
	return e.Finish()
}

// Grow returns v lengthened with zeros to size. It stores no page, and only the nodes that a taller tree needs.
func (w *Writer) Grow(v Volume, size int64) (Volume, error) {
	if size < v.Size {
		return Volume{}, fmt.Errorf("a volume of %d bytes cannot grow to %d", v.Size, size)
	}
	grown := Volume{Root: v.Root, Size: size}
	for range grown.height() - v.height() {
		newRoot := change{data: nodeAbove(grown.Root), entry: make([]byte, refSize)}
		if err := w.put([]change{newRoot}, nodeObject); err != nil {
			return Volume{}, err
		}
		grown.Root = entry(newRoot.entry, 0)
	}
	return grown, nil
}
