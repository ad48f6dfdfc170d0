package store

import "fmt"

const (
	fanoutBits = 9
	fanout     = 1 << fanoutBits
)

// Volume is an immutable run of bytes. Copying the value is a fork. With no
// Root it is all zeros.
type Volume struct {
	Root Ref   `json:"root,string"`
	Size int64 `json:"size"`
}

// Pages returns the number of pages in v.
func (v Volume) Pages() int64 { return (v.Size + PageSize - 1) / PageSize }

// height returns the number of levels of nodes. Those at level 0 name pages.
func (v Volume) height() int {
	h := 1
	for int64(1)<<(fanoutBits*h) < v.Pages() {
		h++
	}
	return h
}

// slot returns which entry of a node at level leads to page.
func slot(page int64, level int) int { return int(page>>(fanoutBits*level)) % fanout }

func entry(node []byte, slot int) Ref { return Ref(le.Uint64(node[8*slot:])) }

// leaf returns the node at level 0 that names page.
func (s *Store) leaf(v Volume, page int64) ([]byte, error) {
	node, err := s.load(s.nodes, v.Root)
	for level := v.height() - 1; level > 0 && err == nil; level-- {
		node, err = s.load(s.nodes, entry(node.data, slot(page, level)))
	}
	if err != nil {
		return nil, err
	}
	return node.data, nil
}

// ReadAt fills p from v, starting at off.
func (s *Store) ReadAt(v Volume, p []byte, off int64) error { return s.read(v, p, off, false) }

// ReadAndLearn is ReadAt for bytes that are likely to be written again, as a
// disk's are into a guest's page cache: it makes them known to deduplication.
// v must be durable, and held until the call returns.
func (s *Store) ReadAndLearn(v Volume, p []byte, off int64) error { return s.read(v, p, off, true) }

// ReadAll returns the bytes of a small volume.
func (s *Store) ReadAll(v Volume) ([]byte, error) {
	data := make([]byte, v.Size)
	return data, s.ReadAt(v, data, 0)
}

func (s *Store) read(v Volume, p []byte, off int64, learn bool) error {
	if off < 0 || off > v.Size-int64(len(p)) {
		return fmt.Errorf("read of %d bytes at %d is outside a volume of %d", len(p), off, v.Size)
	}
	var leaf []byte
	for len(p) > 0 {
		page := off / PageSize
		if leaf == nil || slot(page, 0) == 0 {
			var err error
			if leaf, err = s.leaf(v, page); err != nil {
				return err
			}
		}
		ref := entry(leaf, slot(page, 0))
		o, err := s.load(s.pages, ref)
		if err != nil {
			return err
		}
		if learn && ref != 0 {
			known := s.currentIndex()
			known.add(known.digest(o.data), ref)
		}
		n := copy(p, o.data[off%PageSize:])
		p, off = p[n:], off+int64(n)
	}
	return nil
}

// Page returns one page of v, which nobody may change.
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

// Refs names a run of pages without reading them. Pages with the same Ref are equal.
func (s *Store) Refs(v Volume, first, count int64) ([]Ref, error) {
	if first < 0 || count < 0 || first > v.Pages()-count {
		return nil, fmt.Errorf("%d pages from page %d are outside a volume of %d", count, first, v.Pages())
	}
	refs := make([]Ref, count)
	var leaf []byte
	for i := range refs {
		page := first + int64(i)
		if leaf == nil || slot(page, 0) == 0 {
			var err error
			if leaf, err = s.leaf(v, page); err != nil {
				return nil, err
			}
		}
		refs[i] = entry(leaf, slot(page, 0))
	}
	return refs, nil
}
