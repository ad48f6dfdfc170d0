package store

import "github.com/ramet-vm/ramet/internal/storage/vfs"

// An open pack costs a descriptor, and 4 bytes for each object. So those that
// nobody uses are closed, oldest first, beyond about 32 MiB or 1,024 packs.
const (
	maxOpenWeight = 1 << 23
	minPackWeight = 1 << 13
)

// usePack returns a pack, which stays open until leave.
func (s *Store) usePack(id packID) (*pack, error) {
	s.mu.Lock()
	p := s.packs[id]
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
	return s.admit(p), nil
}

// admit is usePack for a pack that was just opened.
func (s *Store) admit(p *pack) *pack {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.packs[p.id]; first != nil {
		_ = p.file.Close() // it was only read
		p = first
	}
	s.packs[p.id] = p
	for p.users++; ; {
		var oldest *pack
		weight := 0
		for _, p := range s.packs {
			if weight += max(p.count(), minPackWeight); p.users == 0 && (oldest == nil || p.used < oldest.used) {
				oldest = p
			}
		}
		if weight <= s.maxOpen || oldest == nil {
			return p
		}
		s.closePack(oldest.id)
	}
}

func (s *Store) leave(p *pack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uses++
	p.users, p.used = p.users-1, s.uses
}

// closePack is called under mu.
func (s *Store) closePack(id packID) {
	if p := s.packs[id]; p != nil {
		_ = p.file.Close() // all that anything refers to was synced
		delete(s.packs, id)
	}
}

// append writes encoded objects to one pack, and returns the position of the
// first. Unless it fails, the caller must leave the pack.
func (s *Store) append(objects [][]byte) (*pack, int, error) {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	target := uint32(packTargetSize)
	if vfs.IsWhole(s.fs) {
		target = wholePackSize
	}
	if s.active != nil && !s.active.hasRoom(len(objects), target) {
		s.finishActive()
	}
	if s.active == nil {
		p, err := createPack(s.fs, s.dir, s.key)
		if err != nil {
			return nil, 0, err
		}
		s.active = s.admit(p)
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

// syncPack makes the first n objects of a pack durable.
func (s *Store) syncPack(p *pack, n int) error {
	if vfs.IsWhole(s.fs) {
		s.appendMu.Lock()
		if s.active == p {
			s.finishActive()
		}
		s.appendMu.Unlock()
	}
	return p.sync(n)
}

// reopen takes up the file that another host's collection has left of a pack.
func (s *Store) reopen(p *pack) error {
	now, err := openPack(s.fs, s.dir, p.id, s.key)
	if err != nil {
		return err
	}
	return p.adopt(now.file, now.offsets)
}

// finishActive is called under appendMu.
func (s *Store) finishActive() {
	if s.active != nil {
		s.active.finish()
		s.leave(s.active)
		s.active = nil
	}
}
