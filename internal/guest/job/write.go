package job

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// write carries out OpWrite. It follows symlinks, and an existing file keeps its owner.
func (j job) write(path string) error {
	e, err := guestproto.Next[*guestproto.Entry](j.Job)
	if err != nil {
		return err
	}
	if strings.HasSuffix(path, "/") {
		return pathError("write", path, syscall.EISDIR)
	}
	path, err = followLinks(path)
	if err != nil {
		return err
	}
	if old, _, err := describe(path, ""); err == nil {
		if fileType(old) != syscall.S_IFREG {
			return overwrite(path, j.ReceiveContent)
		}
		e.UID, e.GID = old.UID, old.GID
		if e.Special == guestproto.KeepMode {
			e.Mode = old.Mode
		}
	}
	if err := j.mkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	if err := j.replace(path, e, e.Xattrs); err != nil {
		return err
	}
	// The content was written while the file had no name, so no watcher saw it. inotify reports a
	// change of the modification time alone as a write.
	_ = unix.UtimesNano(path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_NOW}})
	return nil
}

// followLinks returns the path that a chain of symlinks leads to, even if nothing exists there yet.
func followLinks(path string) (string, error) {
	// Linux has the same limit.
	const maxLinks = 40
	for range maxLinks {
		folder, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(folder + "."); err == nil {
			folder = strings.TrimSuffix(resolved, "/") + "/"
		}
		target, err := os.Readlink(folder + name)
		if err != nil {
			return strings.TrimPrefix(folder, "./") + name, nil //nolint:nilerr // The path is not a symlink.
		}
		path = target
		if !filepath.IsAbs(target) {
			path = folder + target
		}
	}
	return "", pathError("write", path, syscall.ELOOP)
}

// overwrite writes a file in place. It is for files that cannot be replaced, such as devices, mount
// points and the files in /proc.
func overwrite(path string, fill func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	err = fill(f)
	return errors.Join(err, f.Close())
}

// replace atomically puts a file at path, with the content that the host sends next, e's owner and
// mode, and xattrs. The new file has no name until it is complete, so an interrupted job or a fork
// finds no partial file. Where that is impossible, replace overwrites the file.
func (j job) replace(path string, e *guestproto.Entry, xattrs []string) error {
	fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	// /proc/sys answers EACCES, even to root.
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EACCES) {
		return overwrite(path, j.ReceiveContent)
	}
	if err != nil {
		return pathError("write", path, err)
	}
	f := os.NewFile(uintptr(fd), path)
	defer f.Close()
	if err := j.ReceiveFile(f); err != nil {
		return err
	}
	uid, gid := j.owner(e)
	if err := unix.Fchown(fd, uid, gid); err != nil {
		return pathError("write", path, err)
	}
	if err := unix.Fchmod(fd, permissions(e)); err != nil {
		return pathError("write", path, err)
	}
	for pair := range slices.Chunk(xattrs, 2) {
		name, value := pair[0], pair[len(pair)-1]
		if err := unix.Fsetxattr(fd, name, []byte(value), 0); err != nil {
			// The error is not wrapped, since its ENOSPC would pass for a full disk.
			return fmt.Errorf("set %s of %s: %v", name, path, err) //nolint:errorlint // See above.
		}
	}
	err = giveName(fd, path)
	if errors.Is(err, unix.EBUSY) {
		// The path is a mount point.
		return overwrite(path, func(w io.Writer) error {
			_, err := io.Copy(w, io.NewSectionReader(f, 0, math.MaxInt64))
			return err
		})
	}
	return pathError("write", path, err)
}

// temporaryPrefix starts the name that a new file has just before it replaces another.
const temporaryPrefix = ".ramet-"

// giveName links a nameless file at path. A link cannot replace an existing file, so in that case
// the file gets a temporary name first, and is then renamed.
func giveName(fd int, path string) error {
	link := func(name string) error { return unix.Linkat(fd, "", unix.AT_FDCWD, name, unix.AT_EMPTY_PATH) }
	if err := link(path); !errors.Is(err, unix.EEXIST) {
		return err
	}
	temporary := filepath.Join(filepath.Dir(path), temporaryPrefix+strconv.Itoa(os.Getpid()))
	if err := link(temporary); err != nil {
		return err
	}
	if err := unix.Rename(temporary, path); err != nil {
		_ = unix.Unlink(temporary)
		return err
	}
	return nil
}

// owner returns who is to own the file that is made for e.
func (j job) owner(e *guestproto.Entry) (uid, gid int) {
	if e.UID == guestproto.Unset {
		return int(j.uid), int(j.gid)
	}
	return int(e.UID), int(e.GID)
}
