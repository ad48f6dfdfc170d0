package ramet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ramet-vm/ramet/api"
)

// Files in the private daemon's home.
const (
	SocketName = "ramet.sock"
	LockName   = "lock"
	LogName    = "daemon.log"
)

// Home returns the private daemon's state folder as an absolute path. It is the first that is
// not empty of dir, RAMET_HOME, and ramet in the XDG state folder.
func Home(dir string) (string, error) {
	if home := cmp.Or(dir, os.Getenv("RAMET_HOME")); home != "" {
		return filepath.Abs(home)
	}
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Abs(filepath.Join(state, "ramet"))
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", api.Errorf(api.CodeInvalidRequest, "no state folder: %v", err).WithHint("Set RAMET_HOME.")
	}
	return filepath.Abs(filepath.Join(user, ".local", "state", "ramet"))
}

// SocketPath names the socket in an open home folder. The name goes through /proc, because the
// folder's own name may exceed the 107 bytes that a socket address holds.
func SocketPath(home *os.File) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", home.Fd(), SocketName)
}

// DialHome connects to the daemon of a home. Unlike a Client, it never starts a daemon.
func DialHome(ctx context.Context, home string) (net.Conn, error) {
	folder, err := os.Open(home)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return new(net.Dialer).DialContext(ctx, "unix", SocketPath(folder))
}

// HomeInUse reports whether a daemon holds a home's lock. A daemon takes the lock before it
// listens, and gives the lock up last when it ends.
func HomeInUse(home string) bool {
	file, err := os.Open(filepath.Join(home, LockName))
	if err != nil {
		return false
	}
	defer file.Close()
	// F_OFD_GETLK asks about a lock without taking it. Package syscall has no name for it.
	const getOFDLock = 36
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	err = syscall.FcntlFlock(file.Fd(), getOFDLock, &lock)
	return err == nil && lock.Type != syscall.F_UNLCK
}
