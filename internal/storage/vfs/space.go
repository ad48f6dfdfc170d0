package vfs

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// ReserveBytes is enough to rewrite the largest pack, and for the catalog beside that.
const ReserveBytes = 80 << 20

// Space keeps a file system from getting so full that nothing can be freed. Pages and
// output stop short of its last ReserveBytes. Against other programs, it keeps a file of
// that size, which it gives up as it is needed. It is safe for concurrent use.
type Space struct {
	Reserve string // the file's path
	mu      sync.Mutex
}

// Free returns the bytes that anyone may still write.
func (s *Space) Free() int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(filepath.Dir(s.Reserve), &stat) != nil || stat.Blocks == 0 {
		return 1 << 62 // it does not say, so a write will
	}
	return int64(stat.Bavail) * stat.Frsize
}

// Provide frees as much of the reserve as it takes for need bytes to be free.
// Whoever then lacks space reports that.
func (s *Space) Provide(need int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if free := s.Free(); free < need {
		_ = os.Truncate(s.Reserve, max(sizeAt(s.Reserve)-(need-free), 0))
	}
}

// Refill makes the reserve whole, if there is plenty of space and it can be set aside.
func (s *Space) Refill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sizeAt(s.Reserve) >= ReserveBytes || s.Free() < 3*ReserveBytes {
		return
	}
	if f, err := os.OpenFile(s.Reserve, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = syscall.Fallocate(int(f.Fd()), 0, 0, ReserveBytes), f.Close()
	}
}

func (s *Space) admit(bytes int) error {
	if s.Free()-int64(bytes) < ReserveBytes {
		return fmt.Errorf("%w (the last %d MiB are kept for releasing and collecting)", syscall.ENOSPC, ReserveBytes>>20)
	}
	return nil
}
