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
	isAccepted := m.Service == guestproto.ServiceAccept
	if isAccepted {
		open = a.listeners.take
	}
	socket, err := open(m)
	if err != nil {
		stream.Fail(err)
		return
	}
	defer socket.Close()
	defer stream.Close()
	if isAccepted {
		defer resetIfCut(socket, stream)
	}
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
		if err := stream.CloseWrite(); err == nil && (isTCP || isAccepted) {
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
	if m.Service == guestproto.ServiceStep {
		argv = []string{stepRole}
		attr.Sys.Cloneflags = stepNamespaces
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
