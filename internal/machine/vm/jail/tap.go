package jail

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Tap names the TAP device in a jail's own network, which leads nowhere else.
const Tap = "tap0"

const tunDevice = "/dev/net/tun"

// CheckTap says why a jail on this host cannot have a TAP.
func (j *Jail) CheckTap(ctx context.Context) error {
	if j.walls >= landlockOnly {
		return errors.New("VMMs have no namespaces")
	}
	_, err := j.Run(ctx, Spec{Name: "a trial jail", Tap: true})
	return err
}

// makeTap leaves a TAP that the VMM may open, and returns a socket on its far side.
func (p *plan) makeTap() (int, error) {
	tun, err := unix.Open(tunDevice, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", tunDevice, err)
	}
	defer unix.Close(tun)
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	req, _ := unix.NewIfreq(Tap) // fails only for a long name
	set := func(fd int, request uint, value uint16) error {
		req.SetUint16(value)
		return unix.IoctlIfreq(fd, request, req)
	}
	owner := os.Geteuid()
	if p.Walls == ownUser {
		owner = p.UID
	}
	err = errors.Join(
		set(tun, unix.TUNSETIFF, unix.IFF_TAP|unix.IFF_NO_PI|unix.IFF_VNET_HDR),
		unix.IoctlSetInt(tun, unix.TUNSETOWNER, owner), unix.IoctlSetInt(tun, unix.TUNSETPERSIST, 1),
	)
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+Tap+"/disable_ipv6", []byte("1"), 0) // it would only chatter
	err = errors.Join(err, set(socket, unix.SIOCSIFMTU, guestproto.MTU), set(socket, unix.SIOCSIFFLAGS, unix.IFF_UP), set(socket, unix.SIOCGIFINDEX, 0))
	if err != nil {
		return 0, err
	}
	// A full buffer drops frames. Only root gets more than the host's limit.
	for _, option := range []int{unix.SO_RCVBUF, unix.SO_RCVBUFFORCE} {
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, option, 4<<20)
	}
	const ipv4 = 0x0008 // in network order
	return socket, unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: ipv4, Ifindex: int(req.Uint32())})
}

// awaitReady reads the helper's byte, and the socket that may come with it.
func awaitReady(control *os.File) (card *os.File, err error) {
	raw, err := control.SyscallConn()
	if err != nil {
		return nil, err
	}
	var n, extra int
	rights := make([]byte, unix.CmsgSpace(4))
	waitErr := raw.Read(func(fd uintptr) bool {
		n, extra, _, _, err = unix.Recvmsg(int(fd), []byte{0}, rights, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = errors.Join(err, waitErr); err != nil || n == 0 {
		return nil, errors.Join(errors.New("the helper ended"), err)
	}
	if extra == 0 {
		return nil, nil
	}
	messages, err := unix.ParseSocketControlMessage(rights[:extra])
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), Tap), nil
}
