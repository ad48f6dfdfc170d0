package guestlink

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Append, as the offset for Write, puts the data after all earlier input.
const Append = -1

// Write sends data to a command's standard input, and blocks while the command is too far behind in
// reading. offset is the position of data in the whole input, which makes a retry safe: bytes that
// the command already got are skipped. Write returns how many bytes of data were sent or skipped.
func (s *Session) Write(ctx context.Context, id string, offset int64, data []byte) (n int, err error) {
	if cleared := s.link.Backlog(); cleared != nil {
		select {
		case <-cleared:
		case <-s.done:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
	err = s.withRunning(ctx, id, func(c *Command) (bool, error) {
		if offset != Append {
			received, err := c.inputReceivedFrom(offset)
			if err != nil {
				return false, err
			}
			n = int(min(received, int64(len(data))))
		}
		if n < len(data) && c.InputClosed {
			return false, api.Errorf(api.CodeInvalidRequest, "the input of exec %s is closed", id).
				WithHint("Start another command.")
		}
		n += s.sendInput(c, data[n:])
		return n == len(data), nil
	})
	return n, err
}

// inputReceivedFrom returns how many bytes of input from offset on the command has already got. An
// offset beyond the input so far is an error, except on a terminal: there the missing keys were
// typed in a VM that was lost, and are counted in InputLost.
func (c *Command) inputReceivedFrom(offset int64) (int64, error) {
	if offset > c.InputSent+c.InputLost {
		if !c.Terminal {
			return 0, api.Errorf(api.CodeInvalidRequest,
				"input at offset %d would leave a gap after the %d bytes that exec %s got", offset, c.InputSent, c.ID).
				WithHint("Send the input again from offset %d.", c.InputSent)
		}
		c.InputLost = offset - c.InputSent
	}
	return c.InputSent + c.InputLost - offset, nil
}

// sendInput sends as much of data as the command's window allows, and returns how much that was.
// The caller holds mu.
func (s *Session) sendInput(c *Command, data []byte) (sent int) {
	for {
		room := int(guestproto.InputWindow - (c.InputSent - c.InputTaken))
		size := min(len(data)-sent, guestproto.MaxData, room)
		if size <= 0 {
			return sent
		}
		s.link.Send(&guestproto.Input{Handle: c.Handle, Data: data[sent : sent+size]})
		c.InputSent += int64(size)
		sent += size
		s.countInput(c)
	}
}

// CloseInput ends a command's standard input. A second call does nothing.
func (s *Session) CloseInput(ctx context.Context, id string) error {
	return s.withRunning(ctx, id, func(c *Command) (bool, error) {
		if !c.InputClosed {
			s.link.Send(&guestproto.Input{Handle: c.Handle, EOF: true})
			c.InputClosed = true
			s.countWork(c)
			// A Write that waits for room must now fail.
			s.notify()
		}
		return true, nil
	})
}
