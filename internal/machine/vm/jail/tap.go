package jail

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Tap is the name of the TAP device in a jail. It is in the jail's own network namespace, which has
// no other way out.
const Tap = "tap0"

const (
	tunDevice = "/dev/net/tun"
	// tapBufferBytes is the size of the buffer for frames that the guest has sent.
	tapBufferBytes = 4 << 20
)

// CheckTap returns nil if a jail on this host can have a TAP, and otherwise the reason why not.
func (j *Jail) CheckTap(ctx context.Context) error {
	if !j.level.hasNamespaces() {
		return errors.New("VMMs have no namespaces")
	}
	_, err := j.Run(ctx, Spec{Name: "a trial jail", Tap: true})
	return err
}

// makeTap makes a persistent TAP that the VMM may open. It returns a packet socket that is bound to
// the TAP, through which the daemon exchanges frames with the guest.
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
	// NewIfreq fails only for a name that is too long.
	req, _ := unix.NewIfreq(Tap)
	set := func(fd int, request uint, value uint16) error {
		req.SetUint16(value)
		return unix.IoctlIfreq(fd, request, req)
	}
	owner := os.Geteuid()
	if p.Level == ownUser {
		owner = p.UID
	}
	err = errors.Join(
		set(tun, unix.TUNSETIFF, unix.IFF_TAP|unix.IFF_NO_PI|unix.IFF_VNET_HDR),
		unix.IoctlSetInt(tun, unix.TUNSETOWNER, owner),
		unix.IoctlSetInt(tun, unix.TUNSETPERSIST, 1),
	)
	// With IPv6 on, the host's kernel would send the guest frames of its own.
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+Tap+"/disable_ipv6", []byte("1"), 0)
	err = errors.Join(err,
		set(socket, unix.SIOCSIFMTU, guestproto.MTU),
		set(socket, unix.SIOCSIFFLAGS, unix.IFF_UP),
		// This request leaves the TAP's index in req.
		set(socket, unix.SIOCGIFINDEX, 0),
	)
	if err != nil {
		return 0, err
	}
	// A full buffer drops frames. Only root gets more than the host's limit.
	for _, option := range []int{unix.SO_RCVBUF, unix.SO_RCVBUFFORCE} {
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, option, tapBufferBytes)
	}
	// This is ETH_P_IP in network byte order.
	const ipv4 = 0x0008
	return socket, unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: ipv4, Ifindex: int(req.Uint32())})
}

// awaitReady waits for the byte by which the helper says that the jail is built. It returns the
// TAP's socket, which comes with that byte, or nil if the jail has no TAP.
func awaitReady(control *os.File) (card *os.File, err error) {
	raw, err := control.SyscallConn()
	if err != nil {
		return nil, err
	}
	var n, rightsLen int
	rights := make([]byte, unix.CmsgSpace(4))
	waitErr := raw.Read(func(fd uintptr) bool {
		n, rightsLen, _, _, err = unix.Recvmsg(int(fd), []byte{0}, rights, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = errors.Join(err, waitErr); err != nil || n == 0 {
		return nil, errors.Join(errors.New("the helper ended"), err)
	}
	if rightsLen == 0 {
		return nil, nil
	}
	messages, err := unix.ParseSocketControlMessage(rights[:rightsLen])
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), Tap), nil
}
