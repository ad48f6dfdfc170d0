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

// An account that is missing, as a whole file of them may be, goes by its number.
var (
	users = sync.OnceValue(func() map[uint32]string {
		all, _ := user.ParsePasswdFile("/etc/passwd")
		names := map[uint32]string{}
		for _, u := range all {
			names[uint32(u.Uid)] = cmp.Or(names[uint32(u.Uid)], u.Name)
		}
		return names
	})
	groups = sync.OnceValue(func() map[uint32]string {
		all, _ := user.ParseGroupFile("/etc/group")
		names := map[uint32]string{}
		for _, g := range all {
			names[uint32(g.Gid)] = cmp.Or(names[uint32(g.Gid)], g.Name)
		}
		return names
	})
)

const maxXattrBytes = 64 << 10

// lengthen fills in what a Long request asks for.
func lengthen(e *guestproto.Entry, path string) {
	e.Absolute, _ = filepath.Abs(path) // the working folder may be gone
	e.Owner, e.Group = cmp.Or(users()[e.UID], strconv.Itoa(int(e.UID))), cmp.Or(groups()[e.GID], strconv.Itoa(int(e.GID)))
	if e.Target != "" {
		if target, err := os.Stat(path); err == nil {
			e.TargetMode = target.Sys().(*syscall.Stat_t).Mode
		}
	}
	if size, _ := unix.Llistxattr(path, nil); size <= 0 {
		return
	}
	buf := make([]byte, maxXattrBytes)
	size, _ := unix.Llistxattr(path, buf)
	for name := range strings.SplitSeq(string(buf[:max(size, 0)]), "\x00") {
		if size, err := unix.Lgetxattr(path, name, buf); err == nil && strings.HasPrefix(name, "user.") {
			e.Xattrs = append(e.Xattrs, name, string(buf[:size]))
		}
	}
}
