package guest

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/job"
	"github.com/ramet-vm/ramet/internal/guest/limits"
	"github.com/ramet-vm/ramet/internal/guest/loginpath"
)

// boot makes the disk the root file system, and sets up what programs expect to find in a
// container.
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
		{"keep the PATH of logins", loginpath.Install},
		{"bring up the network", startNetwork},
		{"make cgroups", prepareCgroups},
		{"raise limits", setContainerDefaults},
		{"note the kernel's limits", limits.Record},
	} {
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

// mount is one line of a mount table.
type mount struct {
	source, target, fstype string
	flags                  uintptr
	options                string
}

func (m mount) do() error {
	if err := os.MkdirAll(m.target, 0o755); err != nil {
		return fmt.Errorf("%s: %w", m.target, err)
	}
	if err := unix.Mount(m.source, m.target, m.fstype, m.flags, m.options); err != nil {
		return fmt.Errorf("%s: %w", m.target, err)
	}
	return nil
}

// devices is mounted twice: in the initramfs, to find the disk, and then on the disk. Its size
// is given so that it is exactly a share that follows a resize.
var devices = mount{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=755,size=50%"}

// switchRoot mounts the disk, and moves it over the initramfs.
func switchRoot() error {
	if err := devices.do(); err != nil {
		return err
	}
	pollUntil(func() bool { return exists(job.RootDevice) })
	// Without noinit_itable, ext4 would zero its inode tables in the background, and so add to
	// commits.
	disk := mount{job.RootDevice, "/disk", "ext4", unix.MS_RELATIME, "noinit_itable"}
	if err := disk.do(); err != nil {
		return err
	}
	return moveToRoot(disk.target)
}

// moveToRoot moves a mount over the root, and makes it the root of this process.
func moveToRoot(mountPoint string) error {
	if err := unix.Chdir(mountPoint); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	return unix.Chroot(".")
}

// A machine has these mounts, and so has the container of a build's step.
var (
	terminals    = mount{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"}
	sharedMemory = mount{"shm", "/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777"}
)

// mountAll mounts the kernel's own file systems, and makes the usual links into /proc.
func mountAll() error {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, m := range []mount{
		devices,
		{"proc", "/proc", "proc", inert, ""},
		{"sysfs", "/sys", "sysfs", inert, ""},
		{"cgroup2", cgroupRoot, "cgroup2", inert, ""},
		terminals,
		sharedMemory,
		{"mqueue", "/dev/mqueue", "mqueue", inert, ""},
	} {
		if err := m.do(); err != nil {
			return err
		}
	}
	// This fails, harmlessly, if the image has its own mtab or has no /etc.
	_ = os.Symlink("/proc/mounts", "/etc/mtab")
	return linkStandardStreams()
}

func linkStandardStreams() error {
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		if err := os.Symlink("/proc/self/fd"+target, "/dev/"+name); err != nil {
			return err
		}
	}
	return nil
}

// setContainerDefaults sets the umask, the network settings and the limit on open files that Docker
// gives every container.
func setContainerDefaults() error {
	const maxOpenFiles = 1 << 20
	syscall.Umask(0o022)
	settings := map[string]string{"ip_unprivileged_port_start": "0", "ping_group_range": "0 2147483647"}
	for name, value := range settings {
		if err := os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0); err != nil {
			return err
		}
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: maxOpenFiles, Max: maxOpenFiles})
}
