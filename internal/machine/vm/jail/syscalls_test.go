package jail

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

// cardFD is the inmate's descriptor for a socket like that of a network card.
const cardFD = 3

// attempts are what the inmate does for the order "try NAME TARGET". A target is a path or a pid of
// the test's own. No attempt does harm if it succeeds.
var attempts = map[string]func(target string) error{
	"connect": func(path string) error {
		_, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		return err
	},
	"listen": func(path string) error {
		_, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	},
	"udp": func(string) error {
		_, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
		return err
	},
	"send-by-socket": func(path string) error {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return sendTo(fd, path)
	},
	"send-by-pair": func(path string) error {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return sendTo(fds[0], path)
	},
	"send-by-card": func(path string) error { return sendTo(cardFD, path) },
	"io_uring": func(string) error {
		var params [120]byte
		_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&params)), 0)
		return errorOf(errno)
	},
	"i386": func(string) error {
		// This is "mov eax, 20; int 0x80; ret", which calls getpid as a 32-bit program does.
		code := must(unix.Mmap(-1, 0, 8, unix.PROT_READ|unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANON))
		copy(code, "\xb8\x14\x00\x00\x00\xcd\x80\xc3")
		entry := &struct{ code *byte }{&code[0]}
		getpid := *(*func() int32)(unsafe.Pointer(&entry))
		return errorOf(syscall.Errno(-min(getpid(), 0)))
	},
	"chmod":    func(path string) error { return os.Chmod(path, 0o600) },
	"touch":    func(path string) error { return unix.Utimes(path, nil) },
	"truncate": func(path string) error { return os.Truncate(path, 0) },
	"open-truncating": func(path string) error {
		_, _, errno := unix.Syscall(unix.SYS_OPEN, uintptr(unsafe.Pointer(must(unix.BytePtrFromString(path)))), unix.O_TRUNC, 0)
		return errorOf(errno)
	},
	"openat-truncating": func(path string) error {
		_, err := unix.Openat(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_TRUNC, 0)
		return err
	},
	"openat2-truncating": func(path string) error {
		_, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_TRUNC})
		return err
	},
	"open-without-access": func(path string) error {
		_, err := unix.Openat(unix.AT_FDCWD, path, unix.O_ACCMODE|unix.O_TRUNC, 0)
		return err
	},
	"rewrite": func(path string) error { return os.WriteFile(path, nil, 0o600) },
	"keyring": func(string) error {
		_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, true)
		return err
	},
	"fork": func(string) error {
		// The child fails at once, since there is no such program.
		_, err := syscall.ForkExec("/absent", nil, nil)
		if errors.Is(err, unix.ENOENT) {
			return nil
		}
		return err
	},
	"kill":   func(pid string) error { return unix.Kill(number(pid), 0) },
	"tgkill": func(pid string) error { return unix.Tgkill(number(pid), number(pid), 0) },
	"tkill": func(pid string) error {
		_, _, errno := unix.Syscall(unix.SYS_TKILL, uintptr(number(pid)), 0, 0)
		return errorOf(errno)
	},
	"sigio": func(pid string) error {
		_, err := unix.FcntlInt(cardFD, unix.F_SETOWN, number(pid))
		return err
	},
	"sigio-by-ioctl": func(pid string) error { return unix.IoctlSetPointerInt(cardFD, unix.SIOCSPGRP, number(pid)) },
	"limits":         func(pid string) error { return unix.Prlimit(number(pid), unix.RLIMIT_CORE, nil, new(unix.Rlimit)) },
	"descriptor": func(pid string) error {
		process, err := unix.PidfdOpen(number(pid), 0)
		if err == nil {
			_, err = unix.PidfdGetfd(process, 0, 0)
		}
		return err
	},
	"memory": func(pid string) error {
		_, err := os.Open("/proc/" + pid + "/mem")
		return err
	},
	"environment": func(pid string) error {
		_, err := os.ReadFile("/proc/" + pid + "/environ")
		return err
	},
	"signal-itself": func(string) error { return unix.Tgkill(os.Getpid(), unix.Gettid(), 0) },
	"signal-a-thread": func(signal string) error {
		_, _, errno := unix.Syscall(unix.SYS_TKILL, uintptr(unix.Gettid()), uintptr(number(signal)), 0)
		return errorOf(errno)
	},
}

func number(text string) int { return must(strconv.Atoi(text)) }

func sendTo(fd int, path string) error {
	return unix.Sendmsg(fd, []byte("hello"), nil, &unix.SockaddrUnix{Name: path}, 0)
}

func errorOf(errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

// outcome tells a refusal from any other failure, which would mean that the attempt is wrong.
func outcome(err error) string {
	switch {
	case err == nil:
		return "done"
	case errors.Is(err, os.ErrPermission), errors.Is(err, unix.ENOSYS):
		return "refused"
	}
	return err.Error()
}

// oldestJail returns the weakest jail: one without namespaces, and with the first version of Landlock.
func oldestJail(t *testing.T) *Jail {
	if hostLandlockABI() == 0 {
		t.Skip("the kernel has no Landlock")
	}
	return WithoutNamespaces(1)
}

// tryIn has an inmate make each attempt, and returns the outcomes.
func tryIn(t *testing.T, j *Jail, spec Spec, orders ...string) []string {
	ours, theirs, err := PacketPair()
	must(0, err)
	defer ours.Close()
	defer theirs.Close()
	spec.Inherit = []*os.File{theirs}
	for _, order := range orders {
		spec.Args = append(spec.Args, "try "+order)
	}
	printed, err := j.Run(t.Context(), spec)
	if err != nil {
		t.Fatal(printed, err)
	}
	return strings.Split(strings.TrimSpace(printed), "\n")
}

func TestWithoutNamespacesAnInmateReachesNoSocketProcessOrFileOfItsUser(t *testing.T) {
	j := oldestJail(t)
	dir := t.TempDir()
	file, stream, datagrams := filepath.Join(dir, "file"), filepath.Join(dir, "s"), filepath.Join(dir, "d")
	abstract := fmt.Sprint("@ramet-jail-test-", os.Getpid())
	must(0, os.WriteFile(file, nil, 0o600))
	defer must(net.ListenUnix("unix", &net.UnixAddr{Name: stream})).Close()
	defer must(net.ListenUnix("unix", &net.UnixAddr{Name: abstract})).Close()
	defer must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: datagrams})).Close()
	// The neighbour has the inmate's uid and capabilities, so only the jail keeps the two apart.
	neighbour := strconv.Itoa(startWaiting(t, j, inmate()).Pid())

	orders := []string{
		"connect " + stream, "connect " + abstract, "udp", "io_uring",
		"send-by-socket " + datagrams, "send-by-pair " + datagrams,
		"chmod " + file, "touch " + file, "truncate " + file, "keyring", "fork",
	}
	for name := range strings.FieldsSeq("kill tgkill tkill sigio sigio-by-ioctl limits descriptor memory environment") {
		orders = append(orders, name+" "+neighbour)
	}
	for _, listens := range []bool{false, true} {
		spec := inmate()
		spec.Listens = listens
		for i, got := range tryIn(t, j, spec, orders...) {
			if got != "refused" {
				t.Errorf("with Listens %t, %s: %s", listens, orders[i], got)
			}
		}
	}
}

func TestAnInmateEmptiesOnlyTheFilesThatItMayWrite(t *testing.T) {
	readable, hidden := filepath.Join(t.TempDir(), "kernel"), filepath.Join(t.TempDir(), "key")
	for _, path := range []string{readable, hidden} {
		must(0, os.WriteFile(path, []byte("content"), 0o600))
	}
	spec := inmate()
	spec.Reads = append(spec.Reads, readable)
	got := tryIn(t, oldestJail(t), spec, "rewrite own", "open-without-access "+hidden,
		"open-truncating "+readable, "openat-truncating "+readable, "openat2-truncating "+readable)
	if fmt.Sprint(got) != "[done refused refused refused refused]" {
		t.Errorf("got %s", got)
	}
	for _, path := range []string{readable, hidden} {
		if len(must(os.ReadFile(path))) == 0 {
			t.Errorf("%s was emptied", path)
		}
	}
}

func TestTheSocketOfACardSendsOnlyToItsPeer(t *testing.T) {
	path := filepath.Join(t.TempDir(), "d")
	server := must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path}))
	defer server.Close()
	tryIn(t, oldestJail(t), inmate(), "send-by-card "+path)

	must(server.WriteTo([]byte("last"), server.LocalAddr()))
	first := make([]byte, 16)
	if got := string(first[:must(server.Read(first))]); got != "last" {
		t.Errorf("another socket got %q", got)
	}
}

func TestAnInmateCannotCallAsA32BitProgram(t *testing.T) {
	spec := inmate("try i386")
	if got, err := Unconfined.Run(t.Context(), spec); got != "done\n" {
		t.Skip("the kernel has no 32-bit calls:", err)
	}
	if got, err := oldestJail(t).Run(t.Context(), spec); got != "refused\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnInmateListensAndSignalsItsThreadsOnlyAsItsSpecSays(t *testing.T) {
	j := oldestJail(t)
	orders := []string{"signal-itself", "listen api", fmt.Sprint("signal-a-thread ", int(unix.SIGURG))}
	spec := inmate()
	if got := fmt.Sprint(tryIn(t, j, spec, orders...)); got != "[done refused refused]" {
		t.Errorf("by default: %s", got)
	}
	spec.Listens = true
	spec.ThreadSignal = unix.SIGURG
	if got := fmt.Sprint(tryIn(t, j, spec, orders...)); got != "[done done done]" {
		t.Errorf("when allowed: %s", got)
	}
}

func TestNothingStartsWithNeitherNamespacesNorLandlock(t *testing.T) {
	_, err := WithoutNamespaces(0).Run(t.Context(), inmate("say ran"))
	if api.CodeOf(err) != api.CodeHostUnsupported || !strings.Contains(err.Error(), "Landlock") {
		t.Errorf("got %v", err)
	}
}
