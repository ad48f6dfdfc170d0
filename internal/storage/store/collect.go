package store

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Collect frees every object that neither a hold nor a volume from roots reaches, and returns the
// bytes that it freed. If it cannot read a node or a difference that is reachable, it frees nothing.
//
// Readers and writers go on meanwhile. Collect closes the active pack, starts an empty index, and
// waits for the Writers that still use the old index. Later Writers write to new packs, which it
// leaves alone, and can refer only to objects of volumes that it keeps.
func (s *Store) Collect(ctx context.Context, roots func() ([]Volume, error)) (freed int64, err error) {
	s.collectMu.Lock()
	defer s.collectMu.Unlock()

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
	reached, err := s.mark(ctx, volumes, marks{})
	if err != nil {
		return 0, err
	}
	return s.sweep(ctx, names, reached.live)
}

// liveVolumes returns the roots, and every volume that is held at any time until the roots are
// known. A volume may pass from a hold to a root meanwhile, or from a root to a hold.
func (s *Store) liveVolumes(ctx context.Context, roots func() ([]Volume, error)) (volumes []Volume, err error) {
	held, err := s.JoinCollection(ctx)
	if err == nil {
		volumes, err = roots()
	}
	return slices.Concat(volumes, held()), err
}

// sweep frees what is not live in the named files. It deletes the packs that are wholly dead before
// it rewrites any other, because deleting needs no free space.
func (s *Store) sweep(ctx context.Context, names []string, live refSet) (freed int64, err error) {
	var kept []packID
	for _, name := range names {
		id, isPack := parsePackName(name)
		switch {
		case isPack && live[id] != nil:
			kept = append(kept, id)
			continue
		case isPack:
			s.mu.Lock()
			s.closePackLocked(id)
			s.mu.Unlock()
		case !strings.HasSuffix(name, vfs.TempSuffix):
			// The file is neither a pack nor the remains of a rewrite, so it is not the store's.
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
		size, err := s.compact(id, live)
		if err != nil {
			return freed, fmt.Errorf("compact pack %s: %w", id, err)
		}
		freed += size
	}
	return freed, s.fs.SyncDir(s.dir)
}

// compact rewrites a pack without its dead objects, if it has any or is known to be damaged.
// The live objects keep their positions and their sealed bytes, so no reference changes.
func (s *Store) compact(id packID, live refSet) (freed int64, err error) {
	p, err := s.acquirePack(id)
	if err != nil {
		return 0, err
	}
	defer s.releasePack(p)
	if vfs.IsObjectStore(s.fs) {
		// Another host may have compacted the pack since this host opened it.
		if err := s.reopenPack(p); err != nil {
			return 0, err
		}
	}
	s.mu.Lock()
	needsRewrite := s.damagedPacks[id]
	delete(s.damagedPacks, id)
	s.mu.Unlock()
	keptRecords := 0
	for position := range p.count() {
		if live.has(makeRef(id, position)) {
			keptRecords = position + 1
		} else if p.length(position) > 0 {
			needsRewrite = true
		}
	}
	if !needsRewrite {
		return 0, nil
	}

	oldSize, err := vfs.Size(p.file)
	if err != nil {
		return 0, err
	}
	data, offsets, err := p.withoutDeadObjects(keptRecords, live)
	if err != nil {
		return 0, err
	}
	if err := vfs.Replace(s.fs, id.path(s.dir), data); err != nil {
		return 0, err
	}
	file, err := s.fs.Open(id.path(s.dir))
	if err != nil {
		return 0, err
	}
	return max(oldSize-int64(len(data)), 0), p.switchFile(file, offsets)
}

// withoutDeadObjects returns the content and the offsets of a finished pack that has p's first
// records. A dead object among those becomes an empty record.
func (p *pack) withoutDeadObjects(records int, live refSet) (data []byte, offsets []uint32, err error) {
	old, err := readRange(p.file, 0, int(p.offsets[records]))
	if err != nil {
		return nil, nil, err
	}
	// The new content is built over the old. That is safe because records only move toward the start.
	data = old[:seal.HeaderSize]
	offsets = []uint32{seal.HeaderSize}
	for position := range records {
		var sealed []byte
		if live.has(makeRef(p.id, position)) {
			sealed = old[p.offsets[position]+lengthSize : p.offsets[position+1]]
		}
		data = le.AppendUint16(data, uint16(len(sealed)))
		data = append(data, sealed...)
		offsets = append(offsets, uint32(len(data)))
	}
	return appendIndex(data, offsets), offsets, nil
}
