package guest

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// terminalBacklog is more than a terminal's buffers can hold. It bounds what is read from a
// terminal as a command's own output after the command has ended.
const terminalBacklog = 256 << 10

// readBuffer is shared by all outputs, so that a command does not dirty the pages of a new buffer.
var readBuffer struct {
	sync.Mutex
	bytes [guestproto.MaxData]byte
}

// output forwards one pipe or terminal to the host.
type output struct {
	link *guestproto.Link
	// handle labels the output. It becomes 0 once the command's own output has all been sent.
	handle  uint64
	stderr  bool
	file    *os.File
	log     *serviceLog   // takes the output in place of the host, unless it is nil
	ended   chan struct{} // closed once the command's process has ended
	drained chan struct{} // closed once the command's own output has all been sent
}

// processEnded tells pump that the command's process has ended.
func (o *output) processEnded() {
	_ = o.file.SetReadDeadline(longAgo)
	close(o.ended)
}

// pump forwards the command's output, and then that of any children which outlive the command. It
// closes the file when the last writer is gone.
func (o *output) pump(isPipe bool) {
	defer o.file.Close()
	o.forward()
	// Closing a terminal before its process has ended would send the process SIGHUP.
	<-o.ended
	_ = o.file.SetReadDeadline(time.Time{})

	// All that the process wrote is in the kernel's buffer now. Whatever comes later is from its
	// children.
	withDescriptor(o.file, func(fd int) { o.sendBuffered(fd, isPipe) })
	o.handle = 0
	close(o.drained)
	o.forward()
}

// sendBuffered forwards what the kernel's buffer holds now. It stops there even if a child keeps
// writing.
func (o *output) sendBuffered(fd int, isPipe bool) {
	left := terminalBacklog
	if isPipe {
		left, _ = unix.IoctlGetInt(fd, unix.TIOCINQ)
	}
	for left > 0 {
		o.link.WaitRoom()
		n, _ := o.sendSome(fd, left)
		if n <= 0 {
			return
		}
		left -= n
	}
}

// forward sends output until the last writer is gone, or processEnded interrupts it.
func (o *output) forward() {
	raw, err := o.file.SyscallConn()
	if err != nil {
		return
	}
	var sent int
	// RawConn.Read calls trySend again whenever the file becomes readable, until it is done. So the
	// shared buffer is not held during the wait.
	trySend := func(fd uintptr) (done bool) {
		var err error
		sent, err = o.sendSome(int(fd), guestproto.MaxData)
		return !errors.Is(err, unix.EAGAIN)
	}
	for {
		o.link.WaitRoom()
		if err := raw.Read(trySend); err != nil || sent <= 0 {
			return
		}
	}
}

// sendSome forwards up to limit bytes from one non-blocking read, and returns that read's result.
func (o *output) sendSome(fd, limit int) (int, error) {
	if o.log != nil {
		return o.log.takeSome(fd, limit)
	}
	readBuffer.Lock()
	defer readBuffer.Unlock()
	buf := readBuffer.bytes[:min(limit, guestproto.MaxData)]
	n, err := readUninterrupted(fd, buf)
	if n > 0 {
		o.link.Send(&guestproto.Output{Handle: o.handle, Stderr: o.stderr, Data: buf[:n]})
	}
	return n, err
}

func readUninterrupted(fd int, buf []byte) (int, error) {
	n, err := unix.Read(fd, buf)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(fd, buf)
	}
	return n, err
}
