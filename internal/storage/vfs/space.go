package vfs

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// ReserveBytes is enough space to rewrite the largest pack, and to write to the catalog beside that.
const ReserveBytes = 80 << 20

// unknownFreeBytes stands in for the free space of a file system that does not report any.
// It is so large that every write is tried, and the write then finds out.
const unknownFreeBytes = 1 << 62

// Space keeps a file system from getting so full that nothing can be freed any more, since freeing
// needs space too. Writes of pages and output stop short of the last ReserveBytes. Other programs
// do not, so Space also keeps a file of that size, which it shrinks when the space is needed.
// It is safe for concurrent use.
type Space struct {
	// Reserve is the path of that file.
	Reserve string
	// mu is held while the file's size is changed.
	mu sync.Mutex
}

// Free returns the bytes that an unprivileged user may still write to the file system.
func (s *Space) Free() int64 {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(filepath.Dir(s.Reserve), &stat); err != nil || stat.Blocks == 0 {
		return unknownFreeBytes
	}
	return int64(stat.Bavail) * stat.Frsize
}

// MakeRoom gives up as much of the reserve file as it takes for need bytes to be free. It reports
// no failure, because the write that then lacks space does.
func (s *Space) MakeRoom(need int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if missing := need - s.Free(); missing > 0 {
		_ = os.Truncate(s.Reserve, max(sizeAt(s.Reserve)-missing, 0))
	}
}

// Refill brings the reserve file back to its full size, if there is plenty of space. It ignores
// failures, such as that of a file system that cannot allocate space ahead.
func (s *Space) Refill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sizeAt(s.Reserve) >= ReserveBytes || s.Free() < 3*ReserveBytes {
		return
	}
	if f, err := os.OpenFile(s.Reserve, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = syscall.Fallocate(int(f.Fd()), 0, 0, ReserveBytes)
		_ = f.Close()
	}
}

// checkRoom fails with ENOSPC if a write of some bytes would leave less than ReserveBytes free.
func (s *Space) checkRoom(bytes int) error {
	if s.Free()-int64(bytes) < ReserveBytes {
		return fmt.Errorf("%w (the last %d MiB are kept for releasing and collecting)", syscall.ENOSPC, ReserveBytes>>20)
	}
	return nil
}
