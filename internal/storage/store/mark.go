package store

import (
	"context"
	"fmt"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// refSet is a set of references, as a bitmap of positions for each pack. A bitmap ends with its last
// set bit, because a fleet has a small pack for each commit, and full bitmaps would waste memory.
type refSet map[packID][]byte

func (set refSet) has(r Ref) bool {
	bitmap := set[r.pack()]
	at := r.position() / 8
	return at < len(bitmap) && bitmap[at]&(1<<(r.position()%8)) != 0
}

func (set refSet) add(r Ref) {
	at := r.position() / 8
	set.bitmap(r.pack(), at+1)[at] |= 1 << (r.position() % 8)
}

// bitmap returns a pack's bitmap, after growing it to at least size bytes.
func (set refSet) bitmap(id packID, size int) []byte {
	bitmap := set[id]
	if len(bitmap) < size {
		bitmap = append(bitmap, make([]byte, size-len(bitmap))...)
		set[id] = bitmap
	}
	return bitmap
}

// marks is the objects that some volumes reach. The zero marks is empty.
type marks struct {
	live refSet
	// walked has the nodes whose children are marked too. A node can be live merely as the base of
	// a patch, with its children dead, so being live does not say that it was walked.
	walked refSet
}

// marker is the state of one call of mark.
type marker struct {
	store         *Store
	found, except marks
}

// mark returns the objects that volumes reach, leaving out those in except.
func (s *Store) mark(ctx context.Context, volumes []Volume, except marks) (marks, error) {
	m := marker{store: s, found: marks{live: refSet{}, walked: refSet{}}, except: except}
	for _, v := range volumes {
		if err := m.markTree(ctx, v.tree()); err != nil {
			return marks{}, fmt.Errorf("find live pages: %w", err)
		}
	}
	return m.found, nil
}

func (m *marker) markTree(ctx context.Context, tree subtree) error {
	if err := m.markObject(tree.ref); err != nil {
		return err
	}
	if tree.isPage() || tree.ref == 0 || m.found.walked.has(tree.ref) || m.except.walked.has(tree.ref) {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	m.found.walked.add(tree.ref)
	return m.store.forEachChild(tree, func(child subtree) error { return m.markTree(ctx, child) })
}

// markObject marks an object, and the chain of bases that it is a difference from.
func (m *marker) markObject(ref Ref) error {
	for ref != 0 && !m.found.live.has(ref) && !m.except.live.has(ref) {
		m.found.live.add(ref)
		base, err := m.store.baseOf(ref)
		if err != nil {
			return err
		}
		ref = base
	}
	return nil
}

// baseOf returns the object that an object is a difference from, or 0 if it is stored whole.
// It does not open an object that is too large to be a difference.
func (s *Store) baseOf(ref Ref) (Ref, error) {
	p, err := s.acquirePack(ref.pack())
	if err != nil {
		return 0, err
	}
	length := p.length(ref.position())
	s.releasePack(p)
	if length > maxPatchSize+seal.Overhead {
		return 0, nil
	}
	encoded, err := s.readEncoded(ref)
	return patchBase(encoded), err
}

// ExclusiveBytes returns, for each group of volumes, the stored bytes of the objects that only that group
// reaches: no other group does, and none of shared does. No collection may run meanwhile.
func (s *Store) ExclusiveBytes(ctx context.Context, shared []Volume, groups [][]Volume) ([]int64, error) {
	common, err := s.mark(ctx, shared, marks{})
	if err != nil {
		return nil, err
	}
	reachedBy := make([]refSet, len(groups))
	inAnyGroup, inSeveralGroups := refSet{}, refSet{}
	for i, volumes := range groups {
		reached, err := s.mark(ctx, volumes, common)
		if err != nil {
			return nil, err
		}
		reachedBy[i] = reached.live
		for id, bitmap := range reached.live {
			inAny := inAnyGroup.bitmap(id, len(bitmap))
			inSeveral := inSeveralGroups.bitmap(id, len(bitmap))
			for at, b := range bitmap {
				inSeveral[at] |= inAny[at] & b
				inAny[at] |= b
			}
		}
	}
	sizes := make([]int64, len(groups))
	for i, reached := range reachedBy {
		if sizes[i], err = s.storedSize(reached, inSeveralGroups); err != nil {
			return nil, err
		}
	}
	return sizes, nil
}

// storedSize returns the sealed bytes of the objects that are in set and not in except.
func (s *Store) storedSize(set, except refSet) (size int64, err error) {
	for id := range set {
		p, err := s.acquirePack(id)
		if err != nil {
			return 0, err
		}
		for position := range p.count() {
			if ref := makeRef(id, position); set.has(ref) && !except.has(ref) {
				size += int64(p.length(position))
			}
		}
		s.releasePack(p)
	}
	return size, nil
}
