package guest

import (
	"errors"
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// dial opens the TCP connection that m asks for.
func dial(m *guestproto.StreamOpen) (*os.File, error) {
	if address, ok := netip.AddrFromSlice(m.Address); ok {
		return connect(address, m.Port)
	}
	return dialOwnPort(m.Port)
}

// dialOwnPort connects to a port on whichever of the guest's addresses has a server for it. If none
// does, it returns the error of 127.0.0.1.
func dialOwnPort(port uint16) (*os.File, error) {
	// Nearly all servers answer at one of these two, which takes less time than a search.
	socket, firstErr := connect(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	if firstErr == nil {
		return socket, nil
	}
	if socket, err := connect(netip.IPv6Loopback(), port); err == nil {
		return socket, nil
	}
	// A firewall rule can redirect the network card's port to a container, without any listener.
	for _, address := range append(findListeners(port), netip.AddrFrom4(guestproto.GuestIP)) {
		if socket, err := connect(address, port); err == nil {
			return socket, nil
		}
	}
	return nil, firstErr
}

// connect opens a TCP connection. The address's zone, if it has one, is the index of a device. It
// makes the system calls itself, since the agent cannot import net.
func connect(address netip.Addr, port uint16) (*os.File, error) {
	// Without a zone, device is 0.
	device, _ := strconv.Atoi(address.Zone())
	family := unix.AF_INET6
	var peer unix.Sockaddr = &unix.SockaddrInet6{Addr: address.As16(), Port: int(port), ZoneId: uint32(device)}
	if address.Is4() {
		family = unix.AF_INET
		peer = &unix.SockaddrInet4{Addr: address.As4(), Port: int(port)}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := connectSocket(fd, peer); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// connectSocket connects a blocking socket, and then makes it non-blocking for Go's poller.
func connectSocket(fd int, peer unix.Sockaddr) error {
	err := unix.Connect(fd, peer)
	for errors.Is(err, unix.EINTR) {
		err = unix.Connect(fd, peer)
	}
	// EISCONN means that an interrupted attempt succeeded meanwhile.
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return err
	}
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
}
