package guest

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// listenerTable has the sockets at which the agent listens for the host. Each lasts as long as its
// stream. Listeners are opened and closed before the host's next message is handled, so a command
// that follows finds a port as the host left it.
type listenerTable struct {
	// mu guards byHandle.
	mu       sync.Mutex
	byHandle map[uint64]*listener
}

// listener is one stream of guestproto.ServiceListen.
type listener struct {
	stream *guestproto.Stream
	// sockets has one Unix socket, or a TCP socket for each IP version.
	sockets []*os.File
	port    int
	// path is empty for TCP.
	path string

	// announcing is held from a connection's announcement until the host has taken it from offered.
	// It also guards messages.
	announcing sync.Mutex
	messages   *guestproto.Job
	offered    chan *os.File
}

// open starts to listen as m asks, or fails the stream.
func (t *listenerTable) open(m *guestproto.StreamOpen, stream *guestproto.Stream) {
	l := &listener{stream: stream, offered: make(chan *os.File)}
	bind := l.bindTCP
	if m.Socket != "" {
		bind = l.bindUnix
	}
	if err := bind(m); err != nil {
		l.close()
		stream.Fail(err)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byHandle == nil {
		t.byHandle = map[uint64]*listener{}
	}
	t.byHandle[m.Handle] = l
	stream.Accept()
	go l.serve()
}

// closeEnded closes the listeners whose streams have ended.
func (t *listenerTable) closeEnded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for handle, l := range t.byHandle {
		select {
		case <-l.stream.Done():
			l.close()
			delete(t.byHandle, handle)
		default:
		}
	}
}

var errListenerClosed = errors.New("the listener is closed")

// take returns the connection that a listener has announced, for a stream of
// guestproto.ServiceAccept.
func (t *listenerTable) take(m *guestproto.StreamOpen) (*os.File, error) {
	t.mu.Lock()
	l := t.byHandle[m.Listener]
	t.mu.Unlock()
	if l == nil {
		return nil, errListenerClosed
	}
	select {
	case conn := <-l.offered:
		return conn, nil
	case <-l.stream.Done():
		return nil, errListenerClosed
	}
}

// resetIfCut has the closing of a taken connection reset it, if a fork or a sleep has cut its stream.
// The peer then cannot take half an answer for a whole one, and no closing connection keeps the port.
func resetIfCut(conn *os.File, stream *guestproto.Stream) {
	if _, err := stream.Write(nil); errors.Is(err, errCut) {
		withDescriptor(conn, func(fd int) {
			_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		})
	}
}

// bindTCP listens at m's address. On the loopback and on all addresses it listens for IPv6 too, if
// it can, since programs differ in which version they take localhost to mean.
func (l *listener) bindTCP(m *guestproto.StreamOpen) error {
	address, ok := netip.AddrFromSlice(m.Address)
	if !ok {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	l.port = int(m.Port)
	if err := l.bindAddress(address); err != nil {
		return err
	}
	switch {
	case !ok:
		_ = l.bindAddress(netip.IPv6Loopback())
	case address == netip.IPv4Unspecified():
		_ = l.bindAddress(netip.IPv6Unspecified())
	}
	return nil
}

// bindAddress adds a TCP socket at l.port. If that is 0, it becomes the port that the kernel chose.
func (l *listener) bindAddress(address netip.Addr) error {
	family := unix.AF_INET6
	var local unix.Sockaddr = &unix.SockaddrInet6{Addr: address.As16(), Port: l.port}
	if address.Is4() {
		family = unix.AF_INET
		local = &unix.SockaddrInet4{Addr: address.As4(), Port: l.port}
	}
	return l.addSocket(family, func(fd int) error {
		// If an option cannot be set, the bind fails where the option matters.
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1)
		// Accepted connections inherit this option.
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
		if err := unix.Bind(fd, local); err != nil {
			return err
		}
		bound, err := unix.Getsockname(fd)
		_, l.port = splitSockaddr(bound)
		return err
	})
}

// bindUnix listens at a Unix socket to which only m's user and root can connect.
func (l *listener) bindUnix(m *guestproto.StreamOpen) error {
	account, err := lookupUser(m.User)
	if err != nil {
		return fmt.Errorf("%s%q: %w", guestproto.UnknownUserPrefix, m.User, err)
	}
	path := guestproto.SocketPrefix + m.Socket
	return l.addSocket(unix.AF_UNIX, func(fd int) error {
		if err := unix.Bind(fd, &unix.SockaddrUnix{Name: path}); err != nil {
			return err
		}
		l.path = path
		// Nobody can connect before the socket listens.
		return errors.Join(os.Chmod(path, 0o600), os.Chown(path, account.Uid, account.Gid))
	})
}

// addSocket makes a socket, has bind give it its address, and listens on it.
func (l *listener) addSocket(family int, bind func(fd int) error) error {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	err = bind(fd)
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return err
	}
	l.sockets = append(l.sockets, os.NewFile(uintptr(fd), "listener"))
	return nil
}

// close frees the listener's addresses before it returns. The connections that the host has taken
// go on.
func (l *listener) close() {
	for _, socket := range l.sockets {
		_ = socket.Close()
	}
	if l.path != "" {
		// A user may have removed it.
		_ = os.Remove(l.path)
	}
}

// serve tells the host the port, and then starts to offer it connections.
func (l *listener) serve() {
	l.messages = guestproto.NewJob(l.stream)
	l.send(&guestproto.Listening{Port: uint16(l.port)})
	for _, socket := range l.sockets {
		go l.offerAll(socket)
	}
}

// send ignores a failure, which means that the stream has ended.
func (l *listener) send(m guestproto.Message) {
	_ = l.messages.Send(m)
	_ = l.messages.Flush()
}

// acceptRetry is how long a listener waits after a failure, such as a lack of memory.
const acceptRetry = 100 * time.Millisecond

// offerAll offers the host each connection to a socket, until the socket is closed.
func (l *listener) offerAll(socket *os.File) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	for {
		var fd int
		var peer unix.Sockaddr
		closed := raw.Read(func(listening uintptr) (done bool) {
			fd, peer, err = unix.Accept4(int(listening), unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
			return !errors.Is(err, unix.EAGAIN)
		})
		switch {
		case closed != nil:
			return
		case err != nil:
			time.Sleep(acceptRetry)
		default:
			l.offer(os.NewFile(uintptr(fd), "socket"), peer)
		}
	}
}

// offer announces a connection, and waits until the host has taken it or the stream has ended.
func (l *listener) offer(conn *os.File, peer unix.Sockaddr) {
	l.announcing.Lock()
	defer l.announcing.Unlock()
	address, port := splitSockaddr(peer)
	l.send(&guestproto.Incoming{Address: address, Port: uint16(port)})
	select {
	case l.offered <- conn:
	case <-l.stream.Done():
		_ = conn.Close()
	}
}

// splitSockaddr returns the parts of an IP socket's address, and zeros for any other.
func splitSockaddr(sockaddr unix.Sockaddr) (address []byte, port int) {
	switch sockaddr := sockaddr.(type) {
	case *unix.SockaddrInet4:
		return sockaddr.Addr[:], sockaddr.Port
	case *unix.SockaddrInet6:
		return sockaddr.Addr[:], sockaddr.Port
	}
	return nil, 0
}
