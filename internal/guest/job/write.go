package job

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// write follows links, and keeps the owner of a file that is there.
func (j job) write(path string) error {
	e, err := guestproto.Next[*guestproto.Entry](j.Job)
	if err != nil {
		return err
	}
	if strings.HasSuffix(path, "/") {
		return pathError("write", path, syscall.EISDIR)
	}
	if path, err = followLinks(path); err != nil {
		return err
	}
	if old, _, err := describe(path, ""); err == nil {
		if e.UID, e.GID = old.UID, old.GID; e.Special == guestproto.KeepMode {
			e.Mode = old.Mode
		}
		if kind := old.Mode & syscall.S_IFMT; kind != syscall.S_IFREG {
			return overwrite(path, j.ReceiveContent)
		}
	}
	if err := j.mkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	if err := j.replace(path, e, e.Xattrs...); err != nil {
		return err
	}
	// To inotify this is a write, which the nameless file's were not.
	_ = unix.UtimesNano(path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_NOW}})
	return nil
}

// followLinks returns where a path leads, even if nothing is there yet.
func followLinks(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		folder, name := filepath.Split(path)
		if real, err := filepath.EvalSymlinks(folder + "."); err == nil {
			folder = strings.TrimSuffix(real, "/") + "/"
		}
		target, err := os.Readlink(folder + name)
		if err != nil {
			return strings.TrimPrefix(folder, "./") + name, nil //nolint:nilerr // it is no link
		}
		if path = target; !filepath.IsAbs(target) {
			path = folder + target
		}
	}
	return "", pathError("write", path, syscall.ELOOP)
}

// besidePrefix starts the name that a file has just before it replaces another.
const besidePrefix = ".ramet-"

// overwrite is for what cannot be replaced: a device, a mount, a file in /proc.
func overwrite(path string, fill func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(fill(f), f.Close())
}

// replace gives path the content that comes next, whole or not at all. The new
// file has no name until then, so a cut or a fork finds nothing left over.
func (j job) replace(path string, e *guestproto.Entry, xattrs ...string) error {
	fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EACCES) { // /proc/sys refuses even root
		return overwrite(path, j.ReceiveContent)
	}
	if err != nil {
		return pathError("write", path, err)
	}
	f := os.NewFile(uintptr(fd), path)
	defer f.Close()
	if err := j.ReceiveContent(f); err != nil {
		return err
	}
	uid, gid := j.owner(e)
	if err := errors.Join(unix.Fchown(fd, uid, gid), unix.Fchmod(fd, e.Mode&0o7777)); err != nil {
		return pathError("write", path, err)
	}
	for pair := range slices.Chunk(xattrs, 2) {
		if err := unix.Fsetxattr(fd, pair[0], []byte(pair[len(pair)-1]), 0); err != nil {
			return fmt.Errorf("set %s of %s: %v", pair[0], path, err) //nolint:errorlint // its ENOSPC does not mean a full disk
		}
	}
	link := func(name string) error { return unix.Linkat(fd, "", unix.AT_FDCWD, name, unix.AT_EMPTY_PATH) }
	if err := link(path); !errors.Is(err, unix.EEXIST) {
		return pathError("write", path, err)
	}
	beside := filepath.Join(filepath.Dir(path), besidePrefix+strconv.Itoa(os.Getpid()))
	if err = link(beside); err == nil {
		if err = unix.Rename(beside, path); err != nil {
			_ = unix.Unlink(beside)
		}
	}
	if errors.Is(err, unix.EBUSY) { // a mount, as /etc/hosts is
		return overwrite(path, func(w io.Writer) error {
			_, err := io.Copy(w, io.NewSectionReader(f, 0, 1<<62))
			return err
		})
	}
	return pathError("write", path, err)
}

func (j job) owner(e *guestproto.Entry) (uid, gid int) {
	if e.UID == guestproto.Unset {
		return int(j.uid), int(j.gid)
	}
	return int(e.UID), int(e.GID)
}

// unpacker makes the entries of one tree.
type unpacker struct {
	job
	dir     string
	isLayer bool // it replaces folders and their settings too
	parent  string
	folders []*guestproto.Entry // whose times are set last
}

func (j job) unpack(dir string) error {
	u := &unpacker{job: j, dir: dir}
	if err := j.mkdirAll(dir); err != nil {
		return err
	}
	return u.run(u.add)
}

func (u *unpacker) run(add func(*guestproto.Entry) error) error {
	if err := u.EachEntry(add); err != nil {
		return err
	}
	for _, e := range u.folders {
		_ = setTime(u.locate(e.Path), e) // a later entry may have removed it
	}
	return nil
}

func (u *unpacker) locate(name string) string { return filepath.Join(u.dir, filepath.Clean("/"+name)) }

func (u *unpacker) add(e *guestproto.Entry) error {
	path, kind := u.locate(e.Path), e.Mode&syscall.S_IFMT
	if parent := filepath.Dir(path); parent != u.parent {
		if err := u.mkdirAll(parent); err != nil {
			return err
		}
		u.parent = parent
	}
	if kind == syscall.S_IFDIR && !u.isLayer {
		if _, err := os.Lstat(path); err == nil {
			return u.mkdirAll(path) // a folder, or a link to one, stays as it is
		}
	}
	if e.HasContent() && !u.isLayer {
		if err := u.replace(path, e); err != nil {
			return err
		}
		return setTime(path, e)
	}
	err := u.create(path, e)
	if errors.Is(err, fs.ErrExist) {
		if info, _ := os.Lstat(path); info != nil && info.IsDir() && kind == syscall.S_IFDIR {
			err = nil
		} else if err = remove(path, u.isLayer); err == nil {
			err = u.create(path, e)
		}
	}
	if err != nil || e.Special == guestproto.HardLink {
		return err
	}
	if kind == syscall.S_IFDIR {
		u.folders = append(u.folders, e)
	}
	return u.settle(path, e)
}

// create fails with fs.ErrExist before it takes any content.
func (u *unpacker) create(path string, e *guestproto.Entry) error {
	switch kind := e.Mode & syscall.S_IFMT; {
	case e.Special == guestproto.HardLink:
		return os.Link(u.locate(e.Target), path)
	case kind == syscall.S_IFDIR:
		return os.Mkdir(path, 0o700)
	case kind == syscall.S_IFLNK:
		return os.Symlink(e.Target, path)
	case kind != syscall.S_IFREG:
		return pathError("mknod", path, unix.Mknod(path, e.Mode, int(e.Device)))
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return pathError("create", path, err)
	}
	f := os.NewFile(uintptr(fd), path)
	return errors.Join(u.ReceiveContent(f), f.Close())
}

// settle sets the owner first, since that clears setuid bits and capabilities.
func (u *unpacker) settle(path string, e *guestproto.Entry) error {
	uid, gid := u.owner(e)
	err := unix.Lchown(path, uid, gid)
	if err == nil && e.Mode&syscall.S_IFMT != syscall.S_IFLNK {
		err = unix.Chmod(path, e.Mode&0o7777)
	}
	for pair := range slices.Chunk(e.Xattrs, 2) {
		// Docker too leaves out those that Linux has no place for, such as macOS's.
		if failure := unix.Lsetxattr(path, pair[0], []byte(pair[len(pair)-1]), 0); failure != nil && !errors.Is(failure, unix.EOPNOTSUPP) && !errors.Is(failure, unix.EPERM) {
			err = fmt.Errorf("%s: %w", pair[0], failure)
		}
	}
	if err != nil {
		return pathError("set up", path, err)
	}
	return setTime(path, e)
}

func setTime(path string, e *guestproto.Entry) error {
	t := unix.NsecToTimespec(e.Modified)
	return pathError("set the time of", path, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW))
}
