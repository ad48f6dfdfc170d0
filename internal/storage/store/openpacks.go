package store

import "github.com/ramet-vm/ramet/internal/storage/vfs"

// An open pack costs a descriptor, and 4 bytes of memory for each of its objects. Its weight is its
// number of objects, but at least minPackWeight. While the open packs together weigh more than the
// limit, which is about 32 MiB or 1,024 packs, those that nobody uses are closed, oldest first.
const (
	defaultMaxOpenWeight = 1 << 23
	minPackWeight        = 1 << 13
)

// acquirePack returns a pack, and opens it if need be. The pack stays open until the caller
// calls releasePack.
func (s *Store) acquirePack(id packID) (*pack, error) {
	s.mu.Lock()
	p := s.openPacks[id]
	if p != nil {
		p.users++
	}
	s.mu.Unlock()
	if p != nil {
		return p, nil
	}
	p, err := openPack(s.fs, s.dir, id, s.key)
	if err != nil {
		return nil, err
	}
	return s.addOpenPack(p), nil
}

// addOpenPack takes over a pack that was just opened or created, and acquires it for the caller.
// If another caller has opened the same pack meanwhile, it closes p and returns that one.
func (s *Store) addOpenPack(p *pack) *pack {
	s.mu.Lock()
	defer s.mu.Unlock()
	if existing := s.openPacks[p.id]; existing != nil {
		// The file was only read, so a failure to close it loses nothing.
		_ = p.file.Close()
		p = existing
	}
	s.openPacks[p.id] = p
	p.users++
	s.closeIdlePacksLocked()
	return p
}

// closeIdlePacksLocked closes packs until the open ones are within their limit, or are all in use.
func (s *Store) closeIdlePacksLocked() {
	for {
		var oldestIdle *pack
		weight := 0
		for _, p := range s.openPacks {
			weight += max(p.count(), minPackWeight)
			if p.users == 0 && (oldestIdle == nil || p.lastRelease < oldestIdle.lastRelease) {
				oldestIdle = p
			}
		}
		if weight <= s.maxOpenWeight || oldestIdle == nil {
			return
		}
		s.closePackLocked(oldestIdle.id)
	}
}

// releasePack ends one use of a pack.
func (s *Store) releasePack(p *pack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseCount++
	p.lastRelease = s.releaseCount
	p.users--
}

// closePackLocked closes a pack, if it is open.
func (s *Store) closePackLocked(id packID) {
	if p := s.openPacks[id]; p != nil {
		// Every object that anything refers to was synced, so a failure to close loses nothing.
		_ = p.file.Close()
		delete(s.openPacks, id)
	}
}

// reopenPack switches an open pack to the file that another host's collection has put in its place.
func (s *Store) reopenPack(p *pack) error {
	current, err := openPack(s.fs, s.dir, p.id, s.key)
	if err != nil {
		return err
	}
	return p.switchFile(current.file, current.offsets)
}

// append writes encoded objects to the active pack, and returns that pack and the position of the
// first object. Unless it fails, the caller must release the pack. The objects are not durable yet.
func (s *Store) append(objects [][]byte) (*pack, int, error) {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	targetSize := uint32(packTargetSize)
	if vfs.IsObjectStore(s.fs) {
		targetSize = uploadedPackTargetSize
	}
	if s.active != nil && !s.active.hasRoom(len(objects), targetSize) {
		s.finishActive()
	}
	if s.active == nil {
		p, err := createPack(s.fs, s.dir, s.key)
		if err != nil {
			return nil, 0, err
		}
		s.active = s.addOpenPack(p)
	}
	first, err := s.active.append(objects)
	if err != nil {
		return nil, 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active.users++
	return s.active, first, nil
}

// syncPack makes the first count objects of a pack durable.
func (s *Store) syncPack(p *pack, count int) error {
	if vfs.IsObjectStore(s.fs) {
		// There a file cannot grow after its sync, so the pack must be finished first.
		s.appendMu.Lock()
		if s.active == p {
			s.finishActive()
		}
		s.appendMu.Unlock()
	}
	return p.sync(count)
}

// finishActive ends the active pack, if there is one. The caller holds appendMu.
func (s *Store) finishActive() {
	if s.active != nil {
		s.active.finish()
		s.releasePack(s.active)
		s.active = nil
	}
}
