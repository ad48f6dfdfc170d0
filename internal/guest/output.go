package guest

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// terminalBacklog is more than a terminal's buffers can hold.
const terminalBacklog = 256 << 10

// readBuffer is shared, so that a command dirties no buffer of its own.
var readBuffer struct {
	sync.Mutex
	bytes [guestproto.MaxData]byte
}

// output forwards one pipe or terminal to the host.
type output struct {
	link    *guestproto.Link
	handle  uint64
	stderr  bool
	file    *os.File
	ended   chan struct{} // closed once the process has ended
	drained chan struct{} // closed after the last byte that is the command's own
}

func (o *output) processEnded() {
	_ = o.file.SetReadDeadline(time.Unix(0, 1)) // interrupts forward
	close(o.ended)
}

func (o *output) pump(isPipe bool) {
	defer o.file.Close()
	o.forward()
	<-o.ended // closing a terminal sooner would hang up on the process
	_ = o.file.SetReadDeadline(time.Time{})

	// All that the process wrote is in the buffer now. What comes later is its
	// children's.
	control(o.file, func(fd int) {
		left := terminalBacklog
		if isPipe {
			left, _ = unix.IoctlGetInt(fd, unix.TIOCINQ)
		}
		for n := 1; left > 0 && n > 0; left -= n {
			o.link.WaitRoom()
			n, _ = o.sendSome(fd, left)
		}
	})
	o.handle = 0
	close(o.drained)
	o.forward()
}

// forward sends until the last writer is gone or the read deadline passes.
func (o *output) forward() {
	raw, err := o.file.SyscallConn()
	for n := 1; err == nil && n > 0; {
		o.link.WaitRoom()
		err = raw.Read(func(fd uintptr) bool {
			var err error
			n, err = o.sendSome(int(fd), guestproto.MaxData)
			return !errors.Is(err, unix.EAGAIN)
		})
	}
}

// sendSome forwards what one read gives, without waiting.
func (o *output) sendSome(fd, limit int) (n int, err error) {
	readBuffer.Lock()
	defer readBuffer.Unlock()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		n, err = unix.Read(fd, readBuffer.bytes[:min(limit, guestproto.MaxData)])
	}
	if n > 0 {
		o.link.Send(&guestproto.Output{Handle: o.handle, Stderr: o.stderr, Data: readBuffer.bytes[:n]})
	}
	return n, err
}
