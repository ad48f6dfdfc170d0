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

// serveHost calls serve for each stream from the host, one after another. It
// returns only on failure.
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

func openPort() (port *os.File) {
	until(func() bool {
		paths, _ := filepath.Glob("/sys/class/virtio-ports/*/name")
		for _, path := range paths {
			if name, _ := os.ReadFile(path); strings.TrimSpace(string(name)) == guestproto.PortName {
				port, _ = os.OpenFile("/dev/"+filepath.Base(filepath.Dir(path)), os.O_RDWR, 0)
			}
		}
		return port != nil
	})
	// Until the VMM says that the host's end is open, a read would see EOF.
	control(port, func(fd int) {
		until(func() bool {
			fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
			_, err := unix.Poll(fds, 0)
			return err == nil && fds[0].Revents == unix.POLLOUT
		})
	})
	return port
}

// serveVsock lets each connection from the host end the one before, of whose
// loss the guest may never be told.
func serveVsock(serve func(io.ReadWriteCloser) error) error {
	fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err == nil {
		err = errors.Join(unix.Bind(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: guestproto.VsockPort}), unix.Listen(fd, 16))
	}
	if err != nil {
		return fmt.Errorf("listen on vsock: %w", err)
	}
	streams := make(chan vsockStream)
	go acceptAll(os.NewFile(uintptr(fd), "vsock"), streams)
	for stream := range streams {
		if err := serve(stream); !errors.Is(err, errCut) {
			return err
		}
	}
	return errors.New("the vsock listener failed")
}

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
				return false // the host tries again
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

type vsockStream struct{ *os.File }

// Close tells the host, which a plain close does not if the guest's kernel has
// reset the connection.
func (s vsockStream) Close() error {
	control(s.File, func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RDWR) })
	return s.File.Close()
}
