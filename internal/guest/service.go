package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// serveStream connects a stream to its service, and relays until both have ended.
func (a *agent) serveStream(m *guestproto.StreamOpen, stream *guestproto.Stream) {
	open := a.startHelper
	if m.Service == guestproto.ServiceTCP {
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
	inward := make(chan struct{})
	go func() {
		defer close(inward)
		if _, err := io.Copy(struct{ io.Writer }{socket}, stream); err == nil {
			control(socket, func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_WR) })
		}
		<-stream.Done()
		_ = socket.SetReadDeadline(time.Unix(0, 1))
	}()
	for buf := make([]byte, guestproto.MaxData); err == nil; {
		var n int
		if n, err = socket.Read(buf); n > 0 {
			a.link.WaitRoom()
			_, err = stream.Write(buf[:n])
		}
	}
	// The host closes the stream once it has written all, too.
	if errors.Is(err, io.EOF) && stream.CloseWrite() == nil && m.Service == guestproto.ServiceTCP || errors.Is(err, os.ErrDeadlineExceeded) {
		<-inward
	}
}

// dial takes no address for any of the guest's own.
func dial(m *guestproto.StreamOpen) (socket *os.File, err error) {
	addresses := [][]byte{m.Address}
	if len(m.Address) == 0 {
		addresses = [][]byte{{127, 0, 0, 1}, {15: 1}, guestproto.GuestIP[:]}
	}
	for _, address := range addresses {
		var failure error
		if socket, failure = connect(address, int(m.Port)); failure == nil {
			return socket, nil
		}
		if err == nil {
			err = failure
		}
	}
	return nil, err
}

func connect(address []byte, port int) (*os.File, error) {
	family, to := unix.AF_INET, unix.Sockaddr(&unix.SockaddrInet4{Addr: [4]byte(address), Port: port})
	if len(address) == 16 {
		family, to = unix.AF_INET6, &unix.SockaddrInet6{Addr: [16]byte(address), Port: port}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, to)
	}
	if err == nil || errors.Is(err, unix.EISCONN) {
		err = errors.Join(unix.SetNonblock(fd, true), unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// startHelper runs this program again, with a socket as its standard input.
func (a *agent) startHelper(m *guestproto.StreamOpen) (*os.File, error) {
	who, err := lookupUser(m.User)
	if err != nil {
		return nil, fmt.Errorf("the user %q: %w", m.User, err)
	}
	attr := &syscall.ProcAttr{Env: []string{"GOMAXPROCS=1"}, Sys: &syscall.SysProcAttr{Setsid: true}}
	if attr.Dir = workingFolder(&guestproto.Start{WorkDir: m.WorkDir}, who.Home); unix.Access(attr.Dir, unix.F_OK) != nil {
		attr.Dir = "/"
	}
	argv := []string{jobRole, strconv.Itoa(who.Uid), strconv.Itoa(who.Gid), who.Home}
	if m.Service == guestproto.ServiceSFTP {
		argv, attr.Sys.Credential = []string{sftpRole}, credential(who)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(ends[1])
	attr.Files = []uintptr{uintptr(ends[1])}
	if err = unix.SetNonblock(ends[0], true); err == nil {
		_, err = syscall.ForkExec(self, argv, attr)
	}
	if err != nil {
		_ = unix.Close(ends[0])
		return nil, fmt.Errorf("start a helper: %w", err)
	}
	return os.NewFile(uintptr(ends[0]), "socket"), nil
}
