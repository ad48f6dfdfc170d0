package jail

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// SocketPair returns two connected stream sockets that support deadlines.
func SocketPair() (ours, theirs *os.File, err error) { return socketPair(unix.SOCK_STREAM) }

// PacketPair returns two connected sockets that keep the bounds of each message, and support deadlines.
// They are not datagram sockets, with which a VMM could also send to any socket of the host.
func PacketPair() (ours, theirs *os.File, err error) { return socketPair(unix.SOCK_SEQPACKET) }

func socketPair(kind int) (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// WithDescriptor calls use with f's descriptor, and fails if f is closed. The descriptor stays open
// until use returns. Otherwise a concurrent Kill could close it, and another VM's file could get
// its number.
func WithDescriptor(f *os.File, use func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}
