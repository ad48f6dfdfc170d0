package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// port is the host's end of the guest's serial port, which stays connected for
// the life of the VM.
//
// It is not read while the VM is paused. QEMU sends the guest's queued bytes
// whenever the socket has room, paused or not, and notes that in the guest's
// memory, which would then disagree with the saved devices.
type port struct {
	socket *os.File

	mu     sync.Mutex
	thawed chan struct{} // non-nil while paused
}

func (p *port) freeze() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.thawed == nil {
		p.thawed = make(chan struct{})
	}
}

func (p *port) thaw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.thawed != nil {
		close(p.thawed)
		p.thawed = nil
	}
}

// Dial implements vm.VM.
func (m *machine) Dial(context.Context) (io.ReadWriteCloser, error) {
	raw, err := m.port.socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var dup int
	var dupErr error
	err = raw.Control(func(fd uintptr) { dup, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(err, dupErr); err != nil {
		return nil, fmt.Errorf("open guest port: %w", err)
	}
	s := &portStream{File: os.NewFile(uintptr(dup), "guest port"), port: &m.port}
	s.open, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

type portStream struct {
	*os.File
	port   *port
	open   context.Context
	cancel context.CancelFunc
}

func (s *portStream) Close() error {
	s.cancel()
	return s.File.Close()
}

func (s *portStream) Read(buf []byte) (n int, err error) {
	raw, err := s.SyscallConn()
	for err == nil {
		var thawed chan struct{}
		var readErr error
		err = raw.Read(func(fd uintptr) bool {
			s.port.mu.Lock()
			defer s.port.mu.Unlock()
			if thawed = s.port.thawed; thawed == nil {
				n, readErr = unix.Read(int(fd), buf)
			}
			return thawed != nil || !errors.Is(readErr, unix.EAGAIN)
		})
		switch {
		case err != nil:
		case thawed != nil:
			select {
			case <-thawed:
			case <-s.open.Done():
				err = os.ErrClosed
			}
		case n > 0:
			return n, nil
		default:
			err = cmp.Or(readErr, io.EOF)
		}
	}
	return 0, err
}
