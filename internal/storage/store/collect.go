package store

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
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
	m, err := s.mark(ctx, volumes, marks{})
	if err != nil {
		return 0, err
	}
	return s.sweep(ctx, names, m.live)
}

// liveVolumes returns the roots, and all that is held at any time until they
// are known: a volume may pass from a hold to a root meanwhile, or back.
func (s *Store) liveVolumes(ctx context.Context, roots func() ([]Volume, error)) (volumes []Volume, err error) {
	held, err := s.Witness(ctx)
	if err == nil {
		volumes, err = roots()
	}
	return append(slices.Clip(volumes), held()...), err
}

// Witness is a store's part in a collection: its own, or that of another host with
// the same files, which calls it after it has listed the packs and before it reads the
// roots. held must be called even after an error. It returns all that was held since.
func (s *Store) Witness(ctx context.Context) (held func() []Volume, err error) {
	ever := &witness{map[Volume]bool{}}
	s.mu.Lock()
	s.index, s.witnesses[ever] = newIndex(), true
	for _, v := range s.holds {
		ever.held[v] = true
	}
	earlier := maps.Clone(s.writers)
	s.mu.Unlock()
	held = func() []Volume {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.witnesses, ever)
		return slices.Collect(maps.Keys(ever.held))
	}
	for w := range earlier {
		select {
		case <-w.closed:
		case <-ctx.Done():
			return held, ctx.Err()
		}
	}
	return held, nil
}

// witness gains every volume that is held, however briefly.
type witness struct{ held map[Volume]bool }

// sweep deletes dead packs before it rewrites any, as that needs no free space.
func (s *Store) sweep(ctx context.Context, names []string, live refSet) (freed int64, err error) {
	var kept []packID
	for _, name := range names {
		id, isPack := parsePackName(name)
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
	if vfs.IsWhole(s.fs) {
		if err := s.reopen(p); err != nil {
			return 0, err
		}
	}
	s.mu.Lock()
	count, hasDead := 0, s.flawed[id]
	delete(s.flawed, id)
	s.mu.Unlock()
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
	return max(size-int64(len(data)), 0), p.adopt(file, offsets)
}
