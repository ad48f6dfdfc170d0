package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// port is the host's end of the guest's serial port, which stays connected for
// the life of the VM.
//
// It is not read while the VM is paused. QEMU sends the guest's queued bytes
// whenever the socket has room, paused or not, and notes that in the guest's
// memory, which would then disagree with the saved devices.
type port struct {
	socket *os.File
	gate   vm.PauseGate
}

// Dial implements vm.VM. Each stream is a duplicate of the port's socket, so closing a stream
// leaves the port connected.
func (m *machine) Dial(context.Context) (io.ReadWriteCloser, error) {
	var duplicate int
	err := jail.WithDescriptor(m.port.socket, func(fd int) (err error) {
		duplicate, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open guest port: %w", err)
	}
	s := &portStream{File: os.NewFile(uintptr(duplicate), "guest port"), gate: &m.port.gate}
	s.open, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// portStream is a stream on the port whose reads wait while the VM is paused.
type portStream struct {
	*os.File
	gate *vm.PauseGate
	// open is cancelled by Close, which ends a read that waits for the VM to resume.
	open   context.Context
	cancel context.CancelFunc
}

func (s *portStream) Close() error {
	s.cancel()
	return s.File.Close()
}

func (s *portStream) Read(buf []byte) (int, error) {
	for {
		n, resumed, err := s.readUnlessPaused(buf)
		if err != nil {
			return 0, err
		}
		if resumed == nil {
			return n, nil
		}
		select {
		case <-resumed:
		case <-s.open.Done():
			return 0, os.ErrClosed
		}
	}
}

// readUnlessPaused waits for bytes and reads them. If it finds the VM paused, it reads nothing, and
// returns a channel that is closed at the resume.
func (s *portStream) readUnlessPaused(buf []byte) (n int, resumed <-chan struct{}, err error) {
	raw, err := s.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	var readErr error
	err = raw.Read(func(fd uintptr) (done bool) {
		resumed = s.gate.IfRunning(func() { n, readErr = unix.Read(int(fd), buf) })
		return resumed != nil || !errors.Is(readErr, unix.EAGAIN)
	})
	switch {
	case err != nil:
		return 0, nil, err
	case resumed != nil:
		return 0, resumed, nil
	case readErr != nil:
		return 0, nil, readErr
	case n == 0:
		return 0, nil, io.EOF
	}
	return n, nil, nil
}
