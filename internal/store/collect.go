package store

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/internal/seal"
	"github.com/ramet-vm/ramet/internal/vfs"
)

// Collect frees every object that neither a hold nor a volume from roots
// reaches, and returns the bytes freed. If it cannot read a node or a patch that
// is reachable, it frees nothing.
//
// Readers and writers go on meanwhile. Collect closes the active pack, starts an
// empty index, and waits for the Writers that still use the old one. Later ones
// write to new packs, which it leaves alone, and can refer only to objects of
// volumes that it keeps.
func (s *Store) Collect(ctx context.Context, roots func() ([]Volume, error)) (freed int64, err error) {
	s.collecting.Lock()
	defer s.collecting.Unlock()

	s.appendMu.Lock()
	s.finishActive()
	names, err := s.fs.List(s.dir)
	s.appendMu.Unlock()
	if err != nil {
		return 0, fmt.Errorf("list packs: %w", err)
	}
	volumes, err := s.liveVolumes(ctx, roots)
	if err != nil {
		return 0, err
	}
	m := marker{store: s, live: refSet{}, walked: refSet{}}
	for _, v := range volumes {
		if err := m.markTree(ctx, v.Root, v.height()-1); err != nil {
			return 0, fmt.Errorf("find live pages: %w", err)
		}
	}
	return s.sweep(ctx, names, m.live)
}

// liveVolumes returns the roots, and all that is held at any time until they
// are known: a volume may pass from a hold to a root meanwhile, or back.
func (s *Store) liveVolumes(ctx context.Context, roots func() ([]Volume, error)) (volumes []Volume, err error) {
	s.mu.Lock()
	s.index, s.everHeld = newIndex(), map[Volume]bool{}
	for _, v := range s.holds {
		s.everHeld[v] = true
	}
	earlier := maps.Clone(s.writers)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		volumes = slices.AppendSeq(slices.Clip(volumes), maps.Keys(s.everHeld))
		s.everHeld = nil
	}()

	for w := range earlier {
		select {
		case <-w.closed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return roots()
}

// refSet is a set of references, as a bitmap for each pack.
type refSet map[packID]*[maxPackObjects / 8]byte

func (set refSet) has(r Ref) bool {
	bits := set[r.pack()]
	return bits != nil && bits[r.position()/8]&(1<<(r.position()%8)) != 0
}

func (set refSet) add(r Ref) {
	if set[r.pack()] == nil {
		set[r.pack()] = new([maxPackObjects / 8]byte)
	}
	set[r.pack()][r.position()/8] |= 1 << (r.position() % 8)
}

type marker struct {
	store *Store
	live  refSet
	// A node can be live as the mere base of a patch, with its children dead,
	// so being live does not say that it was walked.
	walked refSet
}

func (m *marker) markTree(ctx context.Context, ref Ref, level int) error {
	if err := m.markObject(ref); err != nil || level < 0 || ref == 0 || m.walked.has(ref) {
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
func (m *marker) markObject(ref Ref) error {
	for ref != 0 && !m.live.has(ref) {
		m.live.add(ref)
		p, err := m.store.usePack(ref.pack())
		if err != nil {
			return err
		}
		length := p.length(ref.position())
		if m.store.leave(p); length > maxPatchSize+seal.Overhead {
			return nil
		}
		encoded, err := m.store.readEncoded(ref)
		if err != nil {
			return err
		}
		ref = patchBase(encoded)
	}
	return nil
}

// sweep deletes dead packs before it rewrites any, as that needs no free space.
func (s *Store) sweep(ctx context.Context, names []string, live refSet) (freed int64, err error) {
	var kept []packID
	for _, name := range names {
		number, _ := strconv.ParseUint(strings.TrimSuffix(name, packSuffix), 16, 48)
		id := packID(number)
		isPack := name == id.String()+packSuffix
		if isPack && live[id] != nil {
			kept = append(kept, id)
			continue
		}
		if isPack {
			s.mu.Lock()
			s.closePack(id)
			s.mu.Unlock()
		} else if !strings.HasSuffix(name, vfs.TempSuffix) {
			continue
		}
		size, err := vfs.Delete(s.fs, filepath.Join(s.dir, name))
		if err != nil {
			return freed, fmt.Errorf("delete pack: %w", err)
		}
		freed += size
	}
	for _, id := range kept {
		if err := ctx.Err(); err != nil {
			return freed, err
		}
		n, err := s.compact(id, live)
		if err != nil {
			return freed, fmt.Errorf("compact pack %s: %w", id, err)
		}
		freed += n
	}
	return freed, s.fs.SyncDir(s.dir)
}

// compact rewrites a pack without its dead objects. The others keep their
// positions and their sealed bytes, so no reference changes.
func (s *Store) compact(id packID, live refSet) (freed int64, err error) {
	p, err := s.usePack(id)
	if err != nil {
		return 0, err
	}
	defer s.leave(p)
	count, hasDead := 0, false
	for i := range p.count() {
		if live.has(makeRef(id, i)) {
			count = i + 1
		} else if p.length(i) > 0 {
			hasDead = true
		}
	}
	if !hasDead {
		return 0, nil
	}
	size, err := vfs.Size(p.file)
	if err != nil {
		return 0, err
	}
	old, err := readRange(p.file, 0, int(p.offsets[count]))
	if err != nil {
		return 0, err
	}
	data, offsets := old[:seal.HeaderSize], []uint32{seal.HeaderSize} // records only move down
	for i := range count {
		var sealed []byte
		if live.has(makeRef(id, i)) {
			sealed = old[p.offsets[i]+lengthSize : p.offsets[i+1]]
		}
		data = append(le.AppendUint16(data, uint16(len(sealed))), sealed...)
		offsets = append(offsets, uint32(len(data)))
	}
	data = appendIndex(data, offsets)
	if err := vfs.Replace(s.fs, id.path(s.dir), data); err != nil {
		return 0, err
	}
	file, err := s.fs.Open(id.path(s.dir))
	if err != nil {
		return 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	err = p.file.Close()
	p.file, p.offsets = file, offsets
	return max(size-int64(len(data)), 0), err
}
