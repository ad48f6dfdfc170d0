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

// networkFiles has the first content of the files in /etc that are mounted over the image's own, as
// they are in Docker.
var networkFiles = map[string]string{
	"hostname":    "",
	"hosts":       "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n",
	"resolv.conf": "nameserver " + netip.AddrFrom4(guestproto.Gateway).String() + "\n",
}

// bindNetworkFiles mounts a file in memory over each of the networkFiles.
func bindNetworkFiles() error {
	if err := os.MkdirAll("/etc", 0o755); err != nil {
		return err
	}
	for name, content := range networkFiles {
		target := "/etc/" + name
		if err := ensureRegularFile(target); err != nil {
			return err
		}
		if err := bindNewFile("/dev/"+name, target, content); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	return nil
}

// ensureRegularFile puts an empty file at path, unless a regular file is there already.
func ensureRegularFile(path string) error {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}

// bindNewFile writes a file under a temporary name, and mounts it at target. The mount keeps the
// file alive after that name is removed.
func bindNewFile(temporary, target, content string) error {
	if err := os.WriteFile(temporary, []byte(content), 0o644); err != nil {
		return err
	}
	if err := unix.Mount(temporary, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return os.Remove(temporary)
}

// identify sets the clock, the randomness and the name of a machine that was just booted or loaded.
func (a *agent) identify(m *guestproto.Identify) error {
	if err := setClock(m.UnixNanos); err != nil {
		return err
	}
	if err := reseed(m.Seed); err != nil {
		return err
	}
	// A wake brings the same name as before, and must leave alone any name that the user has set
	// since. A held copy must keep the files exactly as its commit has them.
	if m.Hostname != a.hostname && !m.Hold {
		setHostname(a.hostname, m.Hostname)
		a.hostname = m.Hostname
	}
	return nil
}

// setClock sets the wall clock. It ignores EINVAL, with which the kernel refuses a time before the
// guest's own boot.
func setClock(unixNanos int64) error {
	now := unix.NsecToTimespec(unixNanos)
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("set clock: %w", err)
	}
	return nil
}

// entropy is /dev/urandom. It is opened at the first Identify and stays open, so that no later
// change to /dev can keep a fork from being reseeded.
var entropy *os.File

// reseed makes the kernel's random generator differ from that of every other fork.
func reseed(seed []byte) error {
	if entropy == nil {
		file, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		entropy = file
	}
	// info is the kernel's struct rand_pool_info.
	var info struct {
		bits, size int32
		buf        [64]byte
	}
	info.size = int32(copy(info.buf[:], seed))
	info.bits = 8 * info.size
	if err := ioctl(entropy.Fd(), unix.RNDADDENTROPY, unsafe.Pointer(&info)); err != nil {
		return fmt.Errorf("reseed: %w", err)
	}
	if err := ioctl(entropy.Fd(), unix.RNDRESEEDCRNG, nil); err != nil {
		return fmt.Errorf("reseed: %w", err)
	}
	return nil
}

// setHostname changes the machine's name, and keeps the user's own lines in /etc/hosts. It ignores
// failures: the user may have made the files unwritable, and that must not prevent a fork.
func setHostname(oldName, newName string) {
	_ = unix.Sethostname([]byte(newName))
	rewriteFile("/etc/hostname", func(string) string { return newName + "\n" })
	hostsLine := func(name string) string { return "127.0.1.1\t" + name + "\n" }
	rewriteFile("/etc/hosts", func(hosts string) string {
		return hostsLine(newName) + strings.Replace(hosts, hostsLine(oldName), "", 1)
	})
}

// rewriteFile changes a file in place, if it can. Every fork's first command waits for it, so it
// avoids os.File and needless truncation, each of which costs milliseconds under emulation.
func rewriteFile(path string, change func(string) string) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var old []byte
	var buf [512]byte
	for {
		n, err := unix.Pread(fd, buf[:], int64(len(old)))
		if err != nil {
			return
		}
		if n == 0 {
			break
		}
		old = append(old, buf[:n]...)
	}
	text := change(string(old))
	written, _ := unix.Pwrite(fd, []byte(text), 0)
	if written == len(text) && written < len(old) {
		_ = unix.Ftruncate(fd, int64(written))
	}
}
