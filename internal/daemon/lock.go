package daemon

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// homeLock keeps other daemons out of a home. It holds two locks. Clients test the lock on a file to
// tell whether a daemon runs. The lock on the folder itself still holds if that file is deleted, as
// by a cleaner of /tmp.
type homeLock struct {
	home         string
	folder, file *os.File
}

// lockHome creates the home if need be, and locks it until Close. It fails if a daemon runs there.
func lockHome(home string) (*homeLock, error) {
	if err := vfs.MkdirAll(vfs.OS{}, home); err != nil {
		return nil, errUnusableHome(err)
	}
	folder, err := os.Open(home)
	if err != nil {
		return nil, errUnusableHome(err)
	}
	l := &homeLock{home: home, folder: folder}
	// Other errors are ignored because NFS cannot lock a folder. The file's lock has to suffice there.
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(l.errTaken(), folder.Close())
	}
	if err := l.lockFile(); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return l, nil
}

func (l *homeLock) errTaken() error {
	return api.Errorf(api.CodeAlreadyRunning, "a daemon is already running in %s", l.home).
		WithHint("Use that one, or end it with `ramet stop`.")
}

// path returns the path of an entry in the locked folder. The path leads there even if the folder
// has been renamed, or another folder has taken its name.
func (l *homeLock) path(name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", l.folder.Fd(), name)
}

// lockFile creates and locks the lock file. It is called again if that file has been deleted.
func (l *homeLock) lockFile() error {
	fd, err := unix.Openat(int(l.folder.Fd()), ramet.LockName, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return errUnusableHome(fmt.Errorf("lock %s: %w", l.home, err))
	}
	file := os.NewFile(uintptr(fd), ramet.LockName)
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) {
		err = l.errTaken()
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if l.file != nil {
		// The earlier file is deleted and was never written, so its Close cannot lose anything.
		_ = l.file.Close()
	}
	l.file = file
	return nil
}

// fileIsGone reports whether the locked file has been deleted.
func (l *homeLock) fileIsGone() bool {
	var stat unix.Stat_t
	return unix.Fstat(int(l.file.Fd()), &stat) == nil && stat.Nlink == 0
}

// homeIsGone reports whether the folder has lost every file that makes it a home.
func (l *homeLock) homeIsGone() bool {
	return !exists(l.path(formatName)) && !exists(l.path(catalogName)) && !exists(l.path(hostName))
}

// Close releases both locks. The file goes last, since a client may start the next daemon as soon as
// the file is unlocked.
func (l *homeLock) Close() error { return errors.Join(l.folder.Close(), l.file.Close()) }
