package guest

import (
	"os"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// endOfTransmission is Ctrl-D, which ends the input of a terminal.
const endOfTransmission = 4

// input writes what the host sends to a command's standard input. The host stays within
// guestproto.InputWindow of the last InputTaken, which bounds the queue.
type input struct {
	link   *guestproto.Link
	handle uint64
	file   *os.File
	// isTerminal says that file is also the command's output. The output then closes it.
	isTerminal bool
	// wake tells pump that the queue has grown. stop closes it.
	wake chan struct{}

	// mu guards queue.
	mu    sync.Mutex
	queue []*guestproto.Input
}

// enqueue hands a message to pump without blocking. It does nothing if in is nil, and must not be
// called after stop.
func (in *input) enqueue(m *guestproto.Input) {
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

func (in *input) takeQueue() []*guestproto.Input {
	in.mu.Lock()
	defer in.mu.Unlock()
	queue := in.queue
	in.queue = nil
	return queue
}

// stop makes pump return. It does nothing if in is nil.
func (in *input) stop() {
	if in == nil {
		return
	}
	// A write may be blocked for good, if a child of the command holds the pipe and never reads.
	_ = in.file.SetWriteDeadline(longAgo)
	close(in.wake)
}

// pump writes the queued input to the command, until the input ends or stop is called.
func (in *input) pump() {
	if !in.isTerminal {
		defer in.file.Close()
	}
	var total, reported int64
	midLine := false
	for range in.wake {
		for _, m := range in.takeQueue() {
			if len(m.Data) > 0 {
				// If the command has closed its input, the data is dropped.
				_, _ = in.file.Write(m.Data)
				midLine = m.Data[len(m.Data)-1] != '\n'
			}
			total += int64(len(m.Data))
			if total-reported >= guestproto.InputWindow/4 {
				in.link.Send(&guestproto.InputTaken{Handle: in.handle, Total: total})
				reported = total
			}
			if m.EOF {
				if in.isTerminal {
					in.endTerminal(midLine)
				}
				return
			}
		}
	}
}

// endTerminal types Ctrl-D again and again until the command ends. Once is not enough: a Ctrl-D is
// lost if the terminal changes its mode before it is read, as happens at each prompt of a shell.
func (in *input) endTerminal(midLine bool) {
	const firstWait, maxWait = 250 * time.Millisecond, 5 * time.Second
	if midLine {
		// In the middle of a line, Ctrl-D only ends that line.
		_, _ = in.file.Write([]byte{endOfTransmission})
	}
	for wait := firstWait; ; wait = min(2*wait, maxWait) {
		_, _ = in.file.Write([]byte{endOfTransmission})
		select {
		case _, running := <-in.wake:
			if !running {
				return
			}
		case <-time.After(wait):
		}
	}
}
