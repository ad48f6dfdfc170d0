package store

import (
	"bytes"
	"fmt"
	"slices"
)

// Page is new content for one page of a volume.
type Page struct {
	Number int64
	Data   []byte // PageSize bytes
}

// Editor makes a volume from an earlier one. Pages are stored as they come, and
// the nodes above them once, by Finish.
type Editor struct {
	writer *Writer
	base   Volume
	top    draft // above the root, which its first entry names
}

// draft is a node that is being changed.
type draft struct {
	data     []byte
	children map[int]*draft
}

// Edit starts a new version of base. Unless w made base, it must be durable, and
// held until the new version is held or a root.
func (w *Writer) Edit(base Volume) *Editor {
	return &Editor{writer: w, base: base, top: draft{data: le.AppendUint64(nil, uint64(base.Root))}}
}

func (d *draft) entry(slot int) []byte { return d.data[8*slot : 8*slot+8] }

func (e *Editor) child(d *draft, slot int) (*draft, error) {
	if c := d.children[slot]; c != nil {
		return c, nil
	}
	o, err := e.writer.store.load(e.writer.store.nodes, entry(d.data, slot))
	if err != nil {
		return nil, err
	}
	if d.children == nil {
		d.children = map[int]*draft{}
	}
	d.children[slot] = &draft{data: bytes.Clone(o.data)}
	return d.children[slot], nil
}

// Put replaces pages, each of which it may name only once. It does not keep
// their data.
func (e *Editor) Put(pages []Page) error {
	changes := make([]change, len(pages))
	for i, p := range pages {
		if p.Number < 0 || p.Number >= e.base.Pages() || len(p.Data) != PageSize {
			return fmt.Errorf("put of %d bytes at page %d does not fit a volume of %d pages", len(p.Data), p.Number, e.base.Pages())
		}
		d := &e.top
		for level := e.base.height(); level > 0; level-- {
			var err error
			if d, err = e.child(d, slot(p.Number, level)); err != nil {
				return err
			}
		}
		changes[i] = change{data: p.Data, entry: d.entry(slot(p.Number, 0))}
	}
	return e.writer.put(changes, true)
}

// PutRun replaces the pages from first on with data, a whole number of them.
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

// zero clears the pages [from, to), which all lie under d, a node at level.
func (e *Editor) zero(d *draft, level int, from, to int64) error {
	span := int64(1) << (fanoutBits * level)
	for from < to {
		i, end := slot(from, level), min(to, (from/span+1)*span)
		if end-from == span {
			clear(d.entry(i))
			delete(d.children, i)
		} else if entry(d.data, i) != 0 || d.children[i] != nil {
			c, err := e.child(d, i)
			if err != nil {
				return err
			}
			if err := e.zero(c, level-1, from, end); err != nil {
				return err
			}
		}
		from = end
	}
	return nil
}

// Finish stores the changed nodes and returns the new volume.
func (e *Editor) Finish() (Volume, error) {
	var levels [][]change
	for drafts := []*draft{&e.top}; len(drafts) > 0; {
		var changes []change
		var below []*draft
		for _, d := range drafts {
			for slot, c := range d.children {
				changes = append(changes, change{data: c.data, entry: d.entry(slot)})
				below = append(below, c)
			}
		}
		levels, drafts = append(levels, changes), below
	}
	for _, changes := range slices.Backward(levels) {
		if err := e.writer.put(changes, false); err != nil {
			return Volume{}, err
		}
	}
	return Volume{Root: entry(e.top.data, 0), Size: e.base.Size}, nil
}

// WriteAll stores data as a small volume. like is an earlier version of it, if
// there is one, from which it stores only the difference. It is a base, as in Edit.
func (w *Writer) WriteAll(like Volume, data []byte) (Volume, error) {
	v := Volume{Size: int64(len(data))}
	if v.Pages() == like.Pages() {
		v.Root = like.Root
	}
	padded := make([]byte, v.Pages()*PageSize)
	copy(padded, data)
	e := w.Edit(v)
	if err := e.PutRun(0, padded); err != nil {
		return Volume{}, err
	}
	return e.Finish()
}
