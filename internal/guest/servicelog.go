package guest

import (
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// serviceLog appends the output of an image's service to guestproto.ServiceLog. What cannot be
// written, as on a full disk, is dropped, so that the service goes on.
type serviceLog struct {
	mu sync.Mutex
	// buffer is not the shared readBuffer, since a write blocks for good once the disk is sealed.
	buffer [16 << 10]byte
}

// takeSome appends up to limit bytes from one non-blocking read, and returns that read's result.
func (l *serviceLog) takeSome(fd, limit int) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	buf := l.buffer[:min(limit, len(l.buffer))]
	n, err := readUninterrupted(fd, buf)
	if n > 0 {
		appendToServiceLog(buf[:n])
	}
	return n, err
}

// appendToServiceLog opens the log anew each time, since a user may have removed it. It moves a full
// log aside first.
func appendToServiceLog(data []byte) {
	const path = guestproto.ServiceLog
	if info, err := os.Stat(path); err != nil {
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
	} else if info.Size() >= guestproto.MaxServiceLog {
		_ = os.Rename(path, path+".1")
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return
	}
	_, _ = unix.Write(fd, data)
	_ = unix.Close(fd)
}
