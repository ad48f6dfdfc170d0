package job

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// userNames and groupNames give the first name that the guest's account files have for each id. If
// a file is missing, its map is empty.
var (
	userNames = sync.OnceValue(func() map[uint32]string {
		all, _ := user.ParsePasswdFile("/etc/passwd")
		names := map[uint32]string{}
		for _, u := range all {
			names[uint32(u.Uid)] = cmp.Or(names[uint32(u.Uid)], u.Name)
		}
		return names
	})
	groupNames = sync.OnceValue(func() map[uint32]string {
		all, _ := user.ParseGroupFile("/etc/group")
		names := map[uint32]string{}
		for _, g := range all {
			names[uint32(g.Gid)] = cmp.Or(names[uint32(g.Gid)], g.Name)
		}
		return names
	})
)

// maxXattrBytes is Linux's limit on an extended attribute's value, and on the list of a file's
// attribute names.
const maxXattrBytes = 64 << 10

// describe returns the Entry for the file at path, with name as its Path. It does not follow a
// symlink.
func describe(path, name string) (*guestproto.Entry, *syscall.Stat_t, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	e := &guestproto.Entry{
		Path:     name,
		Mode:     stat.Mode,
		UID:      stat.Uid,
		GID:      stat.Gid,
		Size:     stat.Size,
		Modified: stat.Mtim.Nano(),
		Device:   stat.Rdev,
	}
	if fileType(e) == syscall.S_IFLNK {
		// Some links in /proc cannot be read, and so have no target.
		e.Target, _ = os.Readlink(path)
	}
	return e, stat, nil
}

// entry is like describe, but adds the fields of a Long request if the job has one.
func (j job) entry(path, name string) (*guestproto.Entry, error) {
	e, _, err := describe(path, name)
	if err == nil && j.long {
		addLongFields(e, path)
	}
	return e, err
}

func (j job) sendEntry(path string) error {
	e, err := j.entry(path, filepath.Base(path))
	if err != nil {
		return err
	}
	return j.Send(e)
}

// sendEntryIfLong describes the file that a change has made, which only a Long request asks for.
func (j job) sendEntryIfLong(path string) error {
	if !j.long {
		return nil
	}
	return j.sendEntry(path)
}

// addLongFields fills in what a Long request asks for, as far as it can be found. An owner or a
// group without a name goes by its number.
func addLongFields(e *guestproto.Entry, path string) {
	// Abs fails if the working folder has been removed.
	e.Absolute, _ = filepath.Abs(path)
	e.Owner = cmp.Or(userNames()[e.UID], strconv.Itoa(int(e.UID)))
	e.Group = cmp.Or(groupNames()[e.GID], strconv.Itoa(int(e.GID)))
	if e.Target != "" {
		if target, err := os.Stat(path); err == nil {
			e.TargetMode = target.Sys().(*syscall.Stat_t).Mode
		}
	}
	e.Xattrs = userXattrs(path)
}

// userXattrs returns the names and values, in turn, of a file's attributes in the "user."
// namespace.
func userXattrs(path string) (xattrs []string) {
	// Most files have no attributes, and need no buffer.
	if size, _ := unix.Llistxattr(path, nil); size <= 0 {
		return nil
	}
	buf := make([]byte, maxXattrBytes)
	size, _ := unix.Llistxattr(path, buf)
	names := string(buf[:max(size, 0)])
	for name := range strings.SplitSeq(names, "\x00") {
		if !strings.HasPrefix(name, "user.") {
			continue
		}
		if size, err := unix.Lgetxattr(path, name, buf); err == nil {
			xattrs = append(xattrs, name, string(buf[:size]))
		}
	}
	return xattrs
}
