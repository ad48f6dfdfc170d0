package daemon

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// homeLock keeps other daemons out of a home. It locks a file, by which clients tell that a
// daemon runs, and the folder itself, which stays locked if a cleaner deletes that file.
type homeLock struct {
	home         string
	folder, file *os.File
}

// lockHome makes the home if need be, and locks it until Close.
func lockHome(home string) (*homeLock, error) {
	if err := vfs.MkdirAll(vfs.OS{}, home); err != nil {
		return nil, unusableHome(err)
	}
	folder, err := os.Open(home)
	if err != nil {
		return nil, unusableHome(err)
	}
	l := &homeLock{home: home, folder: folder}
	// NFS cannot lock a folder. There, the file's lock has to do.
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(l.errTaken(), folder.Close())
	}
	if err := l.lockFile(); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return l, nil
}

func (l *homeLock) errTaken() error {
	return api.Errorf(api.CodeAlreadyRunning, "a daemon is already running in %s", l.home).WithHint("Use that one, or end it with `ramet stop`.")
}

// path names an entry of the folder that was locked, even if another has taken its place.
func (l *homeLock) path(name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", l.folder.Fd(), name)
}

// lockFile makes and locks the file, in place of any that the daemon had locked.
func (l *homeLock) lockFile() error {
	fd, err := unix.Openat(int(l.folder.Fd()), ramet.LockName, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return unusableHome(fmt.Errorf("lock %s: %w", l.home, err))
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
		_ = l.file.Close() // it has no name, and was never written
	}
	l.file = file
	return nil
}

func (l *homeLock) fileIsGone() bool {
	var stat unix.Stat_t
	return unix.Fstat(int(l.file.Fd()), &stat) == nil && stat.Nlink == 0
}

// homeIsGone reports whether the folder has lost every file that makes it a home.
func (l *homeLock) homeIsGone() bool {
	return !slices.ContainsFunc([]string{formatName, catalogName, hostName}, func(name string) bool { return exists(l.path(name)) })
}

// Close unlocks the file last, since clients then start the next daemon.
func (l *homeLock) Close() error { return errors.Join(l.folder.Close(), l.file.Close()) }
