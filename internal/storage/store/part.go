package store

import "fmt"

// A part is a range of a volume that is exactly one subtree: its size is what one node covers, and its
// offset is a multiple of that size. A part is taken out or put in without a read of its pages.

// partLevel returns the level of the node that covers exactly the size bytes of v from offset on.
// That node lies below v's root.
func (v Volume) partLevel(offset, size int64) (int, error) {
	level := Volume{Size: size}.height() - 1
	if size != pagesPerEntry(level+1)*PageSize || size >= v.Size || offset < 0 || offset%size != 0 || offset > v.Size-size {
		return 0, fmt.Errorf("%d bytes at %d are no part of a volume of %d", size, offset, v.Size)
	}
	return level, nil
}

// descend returns the node at a level that leads to one of v's pages.
func (s *Store) descend(v Volume, page int64, level int) (Ref, error) {
	ref := v.Root
	for above := v.height() - 1; above > level; above-- {
		node, err := s.load(s.nodes, ref)
		if err != nil {
			return 0, err
		}
		ref = entry(node.data, slot(page, above))
	}
	return ref, nil
}

// Part returns a part of v as a volume of its own, which is safe from collection for as long as v is.
func (s *Store) Part(v Volume, offset, size int64) (Volume, error) {
	level, err := v.partLevel(offset, size)
	if err != nil {
		return Volume{}, err
	}
	root, err := s.descend(v, offset/PageSize, level)
	return Volume{Root: root, Size: size}, err
}

// Graft replaces the part at offset with another volume, which must be safe as Edit's base is.
func (e *Editor) Graft(offset int64, part Volume) error {
	level, err := e.base.partLevel(offset, part.Size)
	if err != nil {
		return err
	}
	page := offset / PageSize
	parent := &e.top
	for above := e.base.height(); above > level+1; above-- {
		if parent, err = e.child(parent, slot(page, above)); err != nil {
			return err
		}
	}
	i := slot(page, level+1)
	le.PutUint64(parent.entry(i), uint64(part.Root))
	delete(parent.children, i)
	return nil
}

// Truncate returns the first size bytes of v, which must be a whole number of pages. It stores no page.
func (w *Writer) Truncate(v Volume, size int64) (Volume, error) {
	short := Volume{Size: size}
	e := w.Edit(v)
	if err := e.Zero(short.Pages(), v.Pages()-short.Pages()); err != nil {
		return Volume{}, err
	}
	cleared, err := e.Finish()
	if err != nil {
		return Volume{}, err
	}
	short.Root, err = w.store.descend(cleared, 0, short.height()-1)
	return short, err
}
