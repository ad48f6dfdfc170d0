package guest

import (
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/job"
)

// boot makes the disk the root, and gives it what programs find in a container.
func boot() error {
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"load modules", loadModules},
		{"switch to the disk", switchRoot},
		{"mount file systems", mountAll},
		{"grow the file system", func() error { return job.GrowRoot(0) }},
		{"make devices", addModuleDevices},
		{"make network files", bindNetworkFiles},
		{"bring up the network", raiseNetwork},
		{"make cgroups", prepareCgroups},
		{"raise limits", raiseLimits},
	} {
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

type mount struct {
	source, target, fstype string
	flags                  uintptr
	options                string
}

func (m mount) do() error {
	err := os.MkdirAll(m.target, 0o755)
	if err == nil {
		err = unix.Mount(m.source, m.target, m.fstype, m.flags, m.options)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", m.target, err)
	}
	return nil
}

var devices = mount{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=755"}

// until waits for a device that the kernel is still probing. There is no event
// for that without udev, and the host has the deadline.
func until(ready func() bool) {
	for !ready() {
		time.Sleep(2 * time.Millisecond)
	}
}

func switchRoot() error {
	if err := devices.do(); err != nil {
		return err
	}
	until(func() bool { return unix.Access(job.RootDevice, unix.F_OK) == nil })
	// Zeroing inode tables in the background would only add to commits.
	if err := (mount{job.RootDevice, "/disk", "ext4", unix.MS_RELATIME, "noinit_itable"}).do(); err != nil {
		return err
	}
	if err := unix.Chdir("/disk"); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	return unix.Chroot(".")
}

func mountAll() error {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, m := range []mount{
		devices,
		{"proc", "/proc", "proc", inert, ""},
		{"sysfs", "/sys", "sysfs", inert, ""},
		{"cgroup2", cgroupRoot, "cgroup2", inert, ""},
		{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
		{"shm", "/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777"},
		{"mqueue", "/dev/mqueue", "mqueue", inert, ""},
	} {
		if err := m.do(); err != nil {
			return err
		}
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		if err := os.Symlink("/proc/self/fd"+target, "/dev/"+name); err != nil {
			return err
		}
	}
	_ = os.Symlink("/proc/mounts", "/etc/mtab") // unless the image has its own, or no /etc
	return nil
}

func ioctl(fd, request uintptr, arg unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}

// raiseLimits sets what Docker does for every container.
func raiseLimits() error {
	syscall.Umask(0o022)
	for name, value := range map[string]string{"ip_unprivileged_port_start": "0", "ping_group_range": "0 2147483647"} {
		if err := os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0); err != nil {
			return err
		}
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20})
}

// control calls use with f's descriptor, which it leaves non-blocking, unless
// f is closed.
func control(f *os.File, use func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}
