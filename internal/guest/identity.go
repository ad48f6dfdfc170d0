package guest

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// networkFiles are laid over the image's own, as Docker does.
var networkFiles = map[string]string{
	"hostname":    "",
	"hosts":       "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n",
	"resolv.conf": "nameserver " + netip.AddrFrom4(guestproto.Gateway).String() + "\n",
}

func bindNetworkFiles() error {
	if err := os.MkdirAll("/etc", 0o755); err != nil {
		return err
	}
	for name, content := range networkFiles {
		// The mount keeps the file alive once its name on the tmpfs is gone.
		source, target := "/dev/"+name, "/etc/"+name
		if info, err := os.Lstat(target); err != nil || !info.Mode().IsRegular() {
			if err := errors.Join(os.RemoveAll(target), os.WriteFile(target, nil, 0o644)); err != nil {
				return err
			}
		}
		err := errors.Join(os.WriteFile(source, []byte(content), 0o644), unix.Mount(source, target, "", unix.MS_BIND, ""), os.Remove(source))
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	return nil
}

func (a *agent) identify(m *guestproto.Identify) error {
	if err := errors.Join(setClock(m.UnixNanos), reseed(m.Seed)); err != nil {
		return err
	}
	// A wake leaves a name that the user chose, and a copy that is held leaves the files of its commit.
	if m.Hostname != a.hostname && !m.Hold {
		rename(a.hostname, m.Hostname)
		a.hostname = m.Hostname
	}
	return nil
}

// setClock ignores EINVAL, which means a time before the guest's own boot.
func setClock(unixNanos int64) error {
	now := unix.NsecToTimespec(unixNanos)
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("set clock: %w", err)
	}
	return nil
}

// entropy is opened once, so that no change to /dev can keep a fork from being
// reseeded.
var entropy *os.File

// reseed makes the kernel's generator differ from that of every other fork.
func reseed(seed []byte) (err error) {
	if entropy == nil {
		if entropy, err = os.OpenFile("/dev/urandom", os.O_WRONLY, 0); err != nil {
			return err
		}
	}
	info := struct { // struct rand_pool_info
		bits, size int32
		buf        [64]byte
	}{}
	info.size = int32(copy(info.buf[:], seed))
	info.bits = 8 * info.size
	if err = ioctl(entropy.Fd(), unix.RNDADDENTROPY, unsafe.Pointer(&info)); err == nil {
		err = ioctl(entropy.Fd(), unix.RNDRESEEDCRNG, nil)
	}
	if err != nil {
		return fmt.Errorf("reseed: %w", err)
	}
	return nil
}

// rename keeps the user's own lines in /etc/hosts. The user may also have made
// the files unwritable, which is no reason to refuse a fork.
func rename(old, name string) {
	_ = unix.Sethostname([]byte(name))
	rewrite("/etc/hostname", func(string) string { return name + "\n" })
	line := func(name string) string { return "127.0.1.1\t" + name + "\n" }
	rewrite("/etc/hosts", func(hosts string) string { return line(name) + strings.Replace(hosts, line(old), "", 1) })
}

// rewrite changes a file in place. It is in the way of every fork's first command,
// and under emulation an os.File and a truncation would each cost milliseconds.
func rewrite(path string, change func(string) string) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var old []byte
	for buf, n := [512]byte{}, 1; n > 0; old = append(old, buf[:n]...) {
		if n, err = unix.Pread(fd, buf[:], int64(len(old))); err != nil {
			return
		}
	}
	text := change(string(old))
	if n, _ := unix.Pwrite(fd, []byte(text), 0); n == len(text) && n < len(old) {
		_ = unix.Ftruncate(fd, int64(n))
	}
}
