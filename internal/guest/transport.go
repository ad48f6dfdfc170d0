package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// serveHost calls serve for each connection from the host, one after another. A serial port is a
// single connection that lasts as long as the machine. serveHost returns only on failure.
func serveHost(serve func(io.ReadWriteCloser) error) error {
	if os.Getenv(guestproto.VsockVariable) != "" {
		return serveVsock(serve)
	}
	err := serve(openPort())
	if errors.Is(err, errCut) {
		// A kernel that is powering off breaks the port first. If process 1 ended
		// now, that would turn into a panic.
		time.Sleep(time.Minute)
	}
	return err
}

// openPort waits until the serial port to the host exists and is connected, and returns it.
func openPort() *os.File {
	var port *os.File
	pollUntil(func() bool {
		port = tryOpenPort()
		return port != nil
	})
	// Until the VMM says that the host's end is open, a read would see EOF.
	withDescriptor(port, func(fd int) {
		pollUntil(func() bool {
			fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
			_, err := unix.Poll(fds, 0)
			return err == nil && fds[0].Revents == unix.POLLOUT
		})
	})
	return port
}

// tryOpenPort returns nil if the kernel has not set up the port yet.
func tryOpenPort() *os.File {
	paths, _ := filepath.Glob("/sys/class/virtio-ports/*/name")
	for _, path := range paths {
		name, _ := os.ReadFile(path)
		if strings.TrimSpace(string(name)) == guestproto.PortName {
			port, _ := os.OpenFile("/dev/"+filepath.Base(filepath.Dir(path)), os.O_RDWR, 0)
			return port
		}
	}
	return nil
}

// serveVsock is serveHost for a machine whose link runs over vsock.
func serveVsock(serve func(io.ReadWriteCloser) error) error {
	listener, err := listenOnVsock()
	if err != nil {
		return fmt.Errorf("listen on vsock: %w", err)
	}
	streams := make(chan vsockStream)
	go acceptAll(listener, streams)
	for stream := range streams {
		if err := serve(stream); !errors.Is(err, errCut) {
			return err
		}
	}
	return errors.New("the vsock listener failed")
}

func listenOnVsock() (*os.File, error) {
	const backlog = 16
	fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: guestproto.VsockPort}); err != nil {
		return nil, err
	}
	if err := unix.Listen(fd, backlog); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "vsock"), nil
}

// acceptAll sends each connection from the host to streams, and refuses those from inside the
// guest. A new connection closes the one before it, because the guest may never be told that the
// old one is lost.
func acceptAll(listener *os.File, streams chan<- vsockStream) {
	defer close(streams)
	raw, err := listener.SyscallConn()
	if err != nil {
		return
	}
	var last vsockStream
	_ = raw.Read(func(listening uintptr) bool {
		for {
			fd, peer, err := unix.Accept4(int(listening), unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
			if err != nil {
				// Wait until the listener is readable again. A host whose connection failed
				// retries.
				return false
			}
			if from, ok := peer.(*unix.SockaddrVM); !ok || from.CID != unix.VMADDR_CID_HOST {
				_ = unix.Close(fd)
				continue
			}
			if last.File != nil {
				_ = last.Close()
			}
			last = vsockStream{os.NewFile(uintptr(fd), "vsock")}
			streams <- last
		}
	})
}

// vsockStream is one connection from the host.
type vsockStream struct{ *os.File }

// Close shuts the connection down before it closes it. If the guest's kernel has reset the
// connection, a plain close would not tell the host.
func (s vsockStream) Close() error {
	withDescriptor(s.File, func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RDWR) })
	return s.File.Close()
}
