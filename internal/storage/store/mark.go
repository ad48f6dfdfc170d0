package store

import (
	"context"
	"fmt"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// refSet is a set of references, as a bitmap for each pack. One ends with its last bit,
// since a fleet has a small pack for each commit.
type refSet map[packID][]byte

func (set refSet) has(r Ref) bool {
	bits, at := set[r.pack()], r.position()/8
	return at < len(bits) && bits[at]&(1<<(r.position()%8)) != 0
}

func (set refSet) add(r Ref) {
	set.reach(r.pack(), r.position()/8+1)[r.position()/8] |= 1 << (r.position() % 8)
}

// reach returns a pack's bitmap, with at least n bytes.
func (set refSet) reach(id packID, n int) []byte {
	bits := set[id]
	if len(bits) < n {
		bits = append(bits, make([]byte, n-len(bits))...)
		set[id] = bits
	}
	return bits
}

// marks is the objects that some volumes reach.
type marks struct {
	live refSet
	// A node can be live as the mere base of a patch, with its children dead,
	// so being live does not say that it was walked.
	walked refSet
}

type marker struct {
	marks
	store  *Store
	except marks
}

// mark returns what volumes reach, beyond except.
func (s *Store) mark(ctx context.Context, volumes []Volume, except marks) (marks, error) {
	m := marker{marks{refSet{}, refSet{}}, s, except}
	for _, v := range volumes {
		if err := m.markTree(ctx, v.Root, v.height()-1); err != nil {
			return marks{}, fmt.Errorf("find live pages: %w", err)
		}
	}
	return m.marks, nil
}

func (m *marker) markTree(ctx context.Context, ref Ref, level int) error {
	if err := m.markObject(ref); err != nil || level < 0 || ref == 0 || m.walked.has(ref) || m.except.walked.has(ref) {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	m.walked.add(ref)
	node, err := m.store.load(m.store.nodes, ref)
	for i := 0; i < fanout && err == nil; i++ {
		err = m.markTree(ctx, entry(node.data, i), level-1)
	}
	return err
}

// markObject marks an object and the bases that it is a difference from.
func (m *marker) markObject(ref Ref) (err error) {
	for err == nil && ref != 0 && !m.live.has(ref) && !m.except.live.has(ref) {
		m.live.add(ref)
		ref, err = m.store.baseOf(ref)
	}
	return err
}

// baseOf returns what an object is a difference from, or 0. It opens none that is too large to be one.
func (s *Store) baseOf(ref Ref) (Ref, error) {
	p, err := s.usePack(ref.pack())
	if err != nil {
		return 0, err
	}
	length := p.length(ref.position())
	if s.leave(p); length > maxPatchSize+seal.Overhead {
		return 0, nil
	}
	encoded, err := s.readEncoded(ref)
	return patchBase(encoded), err
}

// Exclusive returns, for each group of volumes, the bytes of the objects that no
// other group and none of shared reaches. No collection may run meanwhile.
func (s *Store) Exclusive(ctx context.Context, shared []Volume, groups [][]Volume) ([]int64, error) {
	common, err := s.mark(ctx, shared, marks{})
	if err != nil {
		return nil, err
	}
	own, once, twice := make([]refSet, len(groups)), refSet{}, refSet{}
	for i, volumes := range groups {
		m, err := s.mark(ctx, volumes, common)
		if err != nil {
			return nil, err
		}
		own[i] = m.live
		for id, bits := range m.live {
			seen, again := once.reach(id, len(bits)), twice.reach(id, len(bits))
			for at, b := range bits {
				seen[at], again[at] = seen[at]|b, again[at]|seen[at]&b
			}
		}
	}
	sizes := make([]int64, len(groups))
	for i, set := range own {
		for id := range set {
			p, err := s.usePack(id)
			if err != nil {
				return nil, err
			}
			for position := range p.count() {
				if ref := makeRef(id, position); set.has(ref) && !twice.has(ref) {
					sizes[i] += int64(p.length(position))
				}
			}
			s.leave(p)
		}
	}
	return sizes, nil
}
