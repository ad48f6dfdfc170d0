package guest

import (
	"os"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

const endOfTransmission = 4 // Ctrl-D

// input feeds a command's standard input. The host keeps within
// guestproto.InputWindow of what was taken, which bounds the queue. Its methods
// do nothing for nil.
type input struct {
	link       *guestproto.Link
	handle     uint64
	file       *os.File
	isTerminal bool          // the file is also the output, which closes it
	wake       chan struct{} // closed by stop

	mu    sync.Mutex
	queue []*guestproto.Input
}

// add may not be called after stop.
func (in *input) add(m *guestproto.Input) {
	if in == nil {
		return
	}
	in.mu.Lock()
	in.queue = append(in.queue, m)
	in.mu.Unlock()
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *input) stop() {
	if in != nil {
		_ = in.file.SetWriteDeadline(time.Unix(0, 1)) // a child may hold the pipe and never read
		close(in.wake)
	}
}

func (in *input) pump() {
	if !in.isTerminal {
		defer in.file.Close()
	}
	var total, reported int64
	lineOpen := false
	for range in.wake {
		in.mu.Lock()
		queue := in.queue
		in.queue = nil
		in.mu.Unlock()
		for _, m := range queue {
			if len(m.Data) > 0 {
				_, _ = in.file.Write(m.Data) // what a command does not read is dropped
				lineOpen = m.Data[len(m.Data)-1] != '\n'
			}
			if total += int64(len(m.Data)); total-reported >= guestproto.InputWindow/4 {
				in.link.Send(&guestproto.InputTaken{Handle: in.handle, Total: total})
				reported = total
			}
			if m.EOF && in.isTerminal {
				in.endTerminal(lineOpen)
			}
			if m.EOF {
				return
			}
		}
	}
}

// endTerminal types Ctrl-D until the command ends. One is lost if the terminal
// changes its mode before that is read, as a shell's does at every prompt.
func (in *input) endTerminal(lineOpen bool) {
	if lineOpen { // the first only ends the line
		_, _ = in.file.Write([]byte{endOfTransmission})
	}
	for wait, running := 250*time.Millisecond, true; running; wait = min(2*wait, 5*time.Second) {
		_, _ = in.file.Write([]byte{endOfTransmission})
		select {
		case _, running = <-in.wake:
		case <-time.After(wait):
		}
	}
}
