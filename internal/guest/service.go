package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// serveStream connects a stream to a socket of its service, and copies both ways until they have
// ended.
func (a *agent) serveStream(m *guestproto.StreamOpen, stream *guestproto.Stream) {
	isTCP := m.Service == guestproto.ServiceTCP
	open := startHelper
	if isTCP {
		open = dial
	}
	socket, err := open(m)
	if err != nil {
		stream.Fail(err)
		return
	}
	defer socket.Close()
	defer stream.Close()
	stream.Accept()

	inboundDone := make(chan struct{})
	go func() {
		defer close(inboundDone)
		copyToSocket(socket, stream)
	}()
	err = a.copyToStream(stream, socket)
	switch {
	case errors.Is(err, io.EOF):
		// A TCP peer that has finished writing may still read. The host closes the stream once it
		// has finished writing too.
		if err := stream.CloseWrite(); err == nil && isTCP {
			<-inboundDone
		}
	case errors.Is(err, os.ErrDeadlineExceeded):
		// The stream has ended, and copyToSocket interrupted the read.
		<-inboundDone
	}
}

// copyToSocket copies what the host sends, and passes on its EOF. Once the stream has ended
// altogether, it interrupts the reading of the socket.
func copyToSocket(socket *os.File, stream *guestproto.Stream) {
	// The wrapper hides the file's ReadFrom from io.Copy, which then only reads and writes.
	if _, err := io.Copy(struct{ io.Writer }{socket}, stream); err == nil {
		withDescriptor(socket, func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_WR) })
	}
	<-stream.Done()
	_ = socket.SetReadDeadline(longAgo)
}

// copyToStream sends what the socket gives to the host. It returns the error that stopped it, which
// is io.EOF if the socket's peer finished writing.
func (a *agent) copyToStream(stream *guestproto.Stream, socket *os.File) error {
	buf := make([]byte, guestproto.MaxData)
	for {
		n, err := socket.Read(buf)
		if n > 0 {
			a.link.WaitRoom()
			_, err = stream.Write(buf[:n])
		}
		if err != nil {
			return err
		}
	}
}

// dial opens the TCP connection that m asks for. If m has no address, dial tries each of the
// guest's own addresses, and returns the first error if none answers.
func dial(m *guestproto.StreamOpen) (*os.File, error) {
	addresses := [][]byte{m.Address}
	if len(m.Address) == 0 {
		loopback4 := []byte{127, 0, 0, 1}
		loopback6 := []byte{15: 1}
		addresses = [][]byte{loopback4, loopback6, guestproto.GuestIP[:]}
	}
	var firstErr error
	for _, address := range addresses {
		socket, err := connect(address, int(m.Port))
		if err == nil {
			return socket, nil
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	return nil, firstErr
}

// connect opens a TCP connection to an address of 4 or 16 bytes. It makes the system calls itself,
// since the agent cannot import net.
func connect(address []byte, port int) (*os.File, error) {
	family := unix.AF_INET
	var peer unix.Sockaddr = &unix.SockaddrInet4{Addr: [4]byte(address), Port: port}
	if len(address) == 16 {
		family = unix.AF_INET6
		peer = &unix.SockaddrInet6{Addr: [16]byte(address), Port: port}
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

// startHelper starts the process that serves a job or an SFTP session, and returns a socket that is
// connected to its standard input. A job runs as root, and SFTP as the user.
func startHelper(m *guestproto.StreamOpen) (*os.File, error) {
	account, err := lookupUser(m.User)
	if err != nil {
		return nil, fmt.Errorf("%s%q: %w", guestproto.UnknownUserPrefix, m.User, err)
	}
	attr := &syscall.ProcAttr{
		Dir: workingFolder("", m.WorkDir, account.Home),
		Env: []string{"GOMAXPROCS=1"},
		Sys: &syscall.SysProcAttr{Setsid: true},
	}
	if !exists(attr.Dir) {
		attr.Dir = "/"
	}
	argv := []string{jobRole, strconv.Itoa(account.Uid), strconv.Itoa(account.Gid), account.Home}
	if m.Service == guestproto.ServiceSFTP {
		argv = []string{sftpRole}
		attr.Sys.Credential = credential(account)
	}

	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	agentEnd, helperEnd := ends[0], ends[1]
	defer unix.Close(helperEnd)
	attr.Files = []uintptr{uintptr(helperEnd)}
	err = unix.SetNonblock(agentEnd, true)
	if err == nil {
		_, err = syscall.ForkExec(ownProgram, argv, attr)
	}
	if err != nil {
		_ = unix.Close(agentEnd)
		return nil, fmt.Errorf("start a helper: %w", err)
	}
	return os.NewFile(uintptr(agentEnd), "socket"), nil
}
