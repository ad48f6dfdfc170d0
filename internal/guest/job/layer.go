package job

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/netfiles"
)

// applyLayer applies one layer of an image to the folder root, as if that were /. If root is empty, it
// applies the layer to the disk itself, beneath anything that is mounted on it.
func (j job) applyLayer(root string) error {
	if err := enterRoot(root); err != nil {
		return err
	}
	u := &unpacker{job: j, root: "/", isLayer: true}
	// inLayer has the paths that this layer has brought so far, and the folders above them. A
	// whiteout removes only what earlier layers brought.
	inLayer := map[string]bool{"/": true}
	err := u.run(func(e *guestproto.Entry) error {
		path := u.locate(e.Path)
		switch e.Special {
		case guestproto.Whiteout, guestproto.Opaque:
			if e.Special == guestproto.Opaque {
				inLayer[path] = true
			}
			// The removal may take the folder that the unpacker last made sure of.
			u.lastParent = ""
			return removeEarlier(path, inLayer)
		default:
			for above := path; !inLayer[above]; above = filepath.Dir(above) {
				inLayer[above] = true
			}
			return u.add(e)
		}
	})
	if err != nil || !slices.ContainsFunc(netfiles.Paths, func(path string) bool { return inLayer[path] }) {
		return err
	}
	// The next boot must know that these files are an image's, and not a user's.
	return ignoreMissing(os.Remove(netfiles.AdoptedMark))
}

func enterRoot(root string) error {
	if root == "" {
		return uncoverDisk()
	}
	return pathError("enter", root, unix.Chroot(root))
}

// uncoverDisk moves the calling goroutine into a mount namespace of its own, and there removes what
// the agent has mounted over the disk.
func uncoverDisk() error {
	// A namespace belongs to a thread, so the goroutine stays on this thread for good.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	for _, path := range []string{"/dev", "/proc", "/sys"} {
		// An earlier layer may have removed the mount point.
		_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
	return nil
}

// removeEarlier removes everything at and under path that is not in inLayer.
func removeEarlier(path string, inLayer map[string]bool) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return ignoreMissing(err)
	case !inLayer[path]:
		return os.RemoveAll(path)
	case !info.IsDir():
		return nil
	}
	return eachName(path, func(name string) error { return removeEarlier(filepath.Join(path, name), inLayer) })
}
