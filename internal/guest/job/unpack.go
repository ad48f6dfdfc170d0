package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// unpacker creates the entries of one tree.
type unpacker struct {
	job
	root string
	// isLayer says that the tree is a layer of an image. A layer also replaces existing folders, or
	// their attributes, and its files need not appear atomically.
	isLayer bool
	// lastParent is a folder that is known to exist, which saves a check for each file in it.
	lastParent string
	// folders has the folders whose times are set at the end, since each new file in a folder
	// changes its time.
	folders []*guestproto.Entry
}

// unpack carries out OpUnpack.
func (j job) unpack(root string) error {
	if err := j.mkdirAll(root); err != nil {
		return err
	}
	u := &unpacker{job: j, root: root}
	return u.run(u.add)
}

// run calls add for each entry of the tree, and then sets the folders' times.
func (u *unpacker) run(add func(*guestproto.Entry) error) error {
	if err := u.EachEntry(add); err != nil {
		return err
	}
	for _, e := range u.folders {
		// A later entry may have removed the folder.
		_ = setTime(u.locate(e.Path), e)
	}
	return nil
}

// locate returns the path for an entry's name. A ".." in the name cannot lead above the root.
func (u *unpacker) locate(name string) string {
	return filepath.Join(u.root, filepath.Clean("/"+name))
}

// add creates one entry, and receives its content if it has any.
func (u *unpacker) add(e *guestproto.Entry) error {
	path := u.locate(e.Path)
	if parent := filepath.Dir(path); parent != u.lastParent {
		if err := u.mkdirAll(parent); err != nil {
			return err
		}
		u.lastParent = parent
	}
	isDir := fileType(e) == syscall.S_IFDIR
	if isDir && !u.isLayer {
		if _, err := os.Lstat(path); err == nil {
			// An existing folder, or a symlink to one, stays as it is. For any other file, mkdirAll
			// gives the error.
			return u.mkdirAll(path)
		}
	}
	if e.HasContent() && !u.isLayer {
		if err := u.replace(path, e, nil); err != nil {
			return err
		}
		return setTime(path, e)
	}
	if err := u.createOver(path, e); err != nil {
		return err
	}
	if e.Special == guestproto.HardLink {
		return nil
	}
	if isDir {
		u.folders = append(u.folders, e)
	}
	return u.setAttributes(path, e)
}

// createOver is like create, but removes what is in the way. A folder that is to be a folder is
// kept.
func (u *unpacker) createOver(path string, e *guestproto.Entry) error {
	if err := u.create(path, e); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() && fileType(e) == syscall.S_IFDIR {
		return nil
	}
	if err := remove(path, u.isLayer); err != nil {
		return err
	}
	return u.create(path, e)
}

// create makes the file for an entry. If path exists, it fails with fs.ErrExist before it receives
// any content, so it can be called again.
func (u *unpacker) create(path string, e *guestproto.Entry) error {
	switch {
	case e.Special == guestproto.HardLink:
		return os.Link(u.locate(e.Target), path)
	case fileType(e) == syscall.S_IFDIR:
		return os.Mkdir(path, 0o700)
	case fileType(e) == syscall.S_IFLNK:
		return os.Symlink(e.Target, path)
	case fileType(e) != syscall.S_IFREG:
		return pathError("mknod", path, unix.Mknod(path, e.Mode, int(e.Device)))
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return pathError("create", path, err)
	}
	f := os.NewFile(uintptr(fd), path)
	err = u.ReceiveFile(f)
	return errors.Join(err, f.Close())
}

// setAttributes gives a file the owner, mode, extended attributes and time of its entry. The owner
// comes first, since changing it clears setuid bits and capabilities.
func (u *unpacker) setAttributes(path string, e *guestproto.Entry) error {
	uid, gid := u.owner(e)
	if err := unix.Lchown(path, uid, gid); err != nil {
		return pathError("set up", path, err)
	}
	if fileType(e) != syscall.S_IFLNK {
		if err := unix.Chmod(path, permissions(e)); err != nil {
			return pathError("set up", path, err)
		}
	}
	for pair := range slices.Chunk(e.Xattrs, 2) {
		name, value := pair[0], pair[len(pair)-1]
		err := unix.Lsetxattr(path, name, []byte(value), 0)
		// Like Docker, this skips the attributes that Linux has no place for, such as those of
		// macOS.
		if err != nil && !errors.Is(err, unix.EOPNOTSUPP) && !errors.Is(err, unix.EPERM) {
			return pathError("set up", path, fmt.Errorf("%s: %w", name, err))
		}
	}
	return setTime(path, e)
}

// setTime sets a file's access and modification times to the entry's. It does not follow a symlink.
func setTime(path string, e *guestproto.Entry) error {
	modified := unix.NsecToTimespec(e.Modified)
	err := unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	return pathError("set the time of", path, err)
}
