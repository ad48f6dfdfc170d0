package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// container is the file system that a step of a build sees. It keeps the image apart from the machine
// that builds it, and is no boundary of trust: the step is root in that machine.
type container struct {
	// mounted has the mount points, and made has the paths that were made for them, both in order.
	mounted, made []string
}

// containerDevices are the devices that Docker gives a container.
var containerDevices = []string{"null", "zero", "full", "random", "urandom", "tty"}

// detachedMount is a mount that is in no place yet.
type detachedMount struct {
	fd       int
	target   string
	readOnly bool
}

// enter makes the step's root that of this process, with the usual mounts and the step's own.
func (c *container) enter(step *guestproto.Step, mounts []*guestproto.StepMount) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if step.Offline {
		if err := leaveNetwork(); err != nil {
			return fmt.Errorf("leave the network: %w", err)
		}
	}
	// The sources are out of reach after the change of root. The targets are found only after it, so
	// that the image's symlinks lead where they do in the image.
	detached, err := detachAll(slices.Concat(usualMounts(), mounts))
	if err != nil {
		return err
	}
	if err := moveToRoot(step.Root); err != nil {
		return err
	}
	if err := c.mountKernelFiles(); err != nil {
		return err
	}
	for _, m := range detached {
		if err := c.attach(m); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	return nil
}

// leaveNetwork gives the processes that the calling goroutine starts a network with only a loopback.
func leaveNetwork() error {
	// A namespace belongs to a thread, so the goroutine stays on this thread for good.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	return startNetwork()
}

// usualMounts returns the devices, and copies of this machine's network files, which a step may change
// for as long as it runs.
func usualMounts() (mounts []*guestproto.StepMount) {
	for _, name := range containerDevices {
		mounts = append(mounts, &guestproto.StepMount{Source: "/dev/" + name, Target: "/dev/" + name})
	}
	for _, path := range []string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"} {
		// The agent made these files when the machine booted.
		text, _ := os.ReadFile(path)
		mounts = append(mounts, &guestproto.StepMount{Kind: guestproto.MountData, Target: path, Data: string(text), Mode: 0o644})
	}
	return mounts
}

// stagingFolder gets a tmpfs that only this namespace has, in which the mounts in memory are made.
const stagingFolder = "/dev/shm"

func detachAll(mounts []*guestproto.StepMount) (all []detachedMount, err error) {
	if err := (mount{"staging", stagingFolder, "tmpfs", 0, ""}).do(); err != nil {
		return nil, err
	}
	for i, m := range mounts {
		fd, err := detach(m, filepath.Join(stagingFolder, strconv.Itoa(i)))
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", m.Target, err)
		}
		all = append(all, detachedMount{fd: fd, target: m.Target, readOnly: m.ReadOnly})
	}
	return all, nil
}

// detach returns a mount of what m shows. If that is in memory, it is first made at the path staged.
func detach(m *guestproto.StepMount, staged string) (fd int, err error) {
	source := staged
	switch m.Kind {
	case guestproto.MountTmpfs:
		options := "mode=1777"
		if m.Bytes > 0 {
			options += ",size=" + strconv.FormatInt(m.Bytes, 10)
		}
		err = mount{"tmpfs", staged, "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, options}.do()
	case guestproto.MountData:
		err = os.WriteFile(staged, []byte(m.Data), 0)
	default:
		source = m.Source
	}
	if err == nil && m.Mode != 0 {
		err = errors.Join(os.Chown(source, int(m.UID), int(m.GID)), unix.Chmod(source, m.Mode))
	}
	if err != nil {
		return 0, err
	}
	return unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
}

// mountKernelFiles mounts /proc, /sys, and a /dev without any device.
func (c *container) mountKernelFiles() error {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, m := range []mount{
		{"proc", "/proc", "proc", inert, ""},
		{"sysfs", "/sys", "sysfs", inert | unix.MS_RDONLY, ""},
		{"cgroup2", cgroupRoot, "cgroup2", inert | unix.MS_RDONLY, ""},
		{"tmpfs", "/dev", "tmpfs", unix.MS_NOSUID, "mode=755"},
		terminals,
		sharedMemory,
	} {
		if err := c.makeMountPoint(m.target, true); err != nil {
			return err
		}
		if err := m.do(); err != nil {
			return err
		}
		c.mounted = append(c.mounted, m.target)
	}
	return errors.Join(os.Symlink("pts/ptmx", "/dev/ptmx"), linkStandardStreams())
}

// attach puts a mount in its place. A file is mounted over a symlink, and not where that leads, because
// /etc/resolv.conf is a symlink to nothing in many images.
func (c *container) attach(m detachedMount) error {
	defer unix.Close(m.fd)
	var source unix.Stat_t
	if err := unix.Fstat(m.fd, &source); err != nil {
		return err
	}
	isFolder := source.Mode&unix.S_IFMT == unix.S_IFDIR
	if err := c.makeMountPoint(m.target, isFolder); err != nil {
		return err
	}
	if m.readOnly {
		if err := unix.MountSetattr(m.fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	flags, place := unix.MOVE_MOUNT_F_EMPTY_PATH, m.target
	if isFolder {
		// If this fails, so does the mount.
		place, _ = filepath.EvalSymlinks(place)
	}
	if err := unix.MoveMount(m.fd, "", unix.AT_FDCWD, place, flags); err != nil {
		return err
	}
	c.mounted = append(c.mounted, place)
	return nil
}

// makeMountPoint makes an empty folder or file, and the folders above it, as far as they are missing.
func (c *container) makeMountPoint(path string, isFolder bool) (err error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := c.makeMountPoint(filepath.Dir(path), true); err != nil {
		return err
	}
	if isFolder {
		err = os.Mkdir(path, 0o755)
	} else {
		err = os.WriteFile(path, nil, 0o644)
	}
	if err == nil {
		c.made = append(c.made, path)
	}
	return err
}

// removeMountPoints leaves the image without a trace of the mounts. It ignores failures: the step may
// have undone a mount itself, and a folder stays if the step has put something in it.
func (c *container) removeMountPoints() {
	for _, path := range slices.Backward(c.mounted) {
		_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
	for _, path := range slices.Backward(c.made) {
		_ = os.Remove(path)
	}
}
