package job

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// layer applies one layer of an image to the disk, without what is mounted on it.
func (j job) layer() error {
	runtime.LockOSThread() // the namespace is this thread's, for good
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWNS), unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")); err != nil {
		return err
	}
	for _, path := range []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/dev", "/proc", "/sys"} {
		_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // an earlier layer may have removed it
	}
	u := &unpacker{job: j, dir: "/", isLayer: true}
	own := map[string]bool{"/": true} // what this layer has, and the folders above that
	return u.run(func(e *guestproto.Entry) error {
		path := u.locate(e.Path)
		switch e.Special {
		case guestproto.Whiteout:
			u.parent = ""
			return removeEarlier(path, own)
		case guestproto.Opaque:
			u.parent, own[path] = "", true
			return removeEarlier(path, own)
		default:
			for above := path; !own[above]; above = filepath.Dir(above) {
				own[above] = true
			}
			return u.add(e)
		}
	})
}

// removeEarlier removes all at and under path that is not the layer's own.
func removeEarlier(path string, own map[string]bool) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return nil
	case err != nil:
		return err
	case !own[path]:
		return os.RemoveAll(path)
	case !info.IsDir():
		return nil
	}
	return eachName(path, func(name string) error { return removeEarlier(filepath.Join(path, name), own) })
}
