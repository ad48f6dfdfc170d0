package guest

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// longAgo, as a file's deadline, interrupts the read or write that is blocked on the file.
var longAgo = time.Unix(0, 1)

// pollUntil waits for a condition that has no event to wait on. For example, without udev nothing
// announces a device that the kernel is still probing. It has no deadline, because the host has
// one.
func pollUntil(ready func() bool) {
	for !ready() {
		time.Sleep(2 * time.Millisecond)
	}
}

// withDescriptor calls use with f's descriptor, or does nothing if f is closed. It avoids f.Fd,
// which may make the file blocking.
func withDescriptor(f *os.File, use func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// exists reports whether there is a file at path.
func exists(path string) bool { return unix.Access(path, unix.F_OK) == nil }

func uname() *unix.Utsname {
	var uts unix.Utsname
	// Uname fails only for a bad pointer.
	_ = unix.Uname(&uts)
	return &uts
}

func ioctl(fd, request uintptr, arg unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}
