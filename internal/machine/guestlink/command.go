package guestlink

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Command is a command that was sent to the guest, and whose end is in no
// commit yet. Its JSON is part of State.
type Command struct {
	ID         string         `json:"id"`
	Invocation api.Invocation `json:"invocation"`
	Stdin      bool           `json:"stdin,omitempty"`
	Terminal   bool           `json:"terminal,omitempty"`
	StartedAt  time.Time      `json:"started_at"`
	AfterSeq   uint64         `json:"after_seq"` // its output comes after this frame

	Metadata map[string]string `json:"metadata,omitempty"`
	Env      map[string]string `json:"env,omitempty"` // its own, without the branch's
	Traced   bool              `json:"traced,omitempty"`
	Baseline *Baseline         `json:"baseline,omitempty"` // if its failure is to be undone: what other callers had done at its start

	// Deadline is on the clock of State, and TimedOut is set once that has passed.
	Timeout  time.Duration `json:"timeout_ns,omitempty"`
	Deadline time.Duration `json:"deadline_ns,omitempty"`
	TimedOut bool          `json:"timed_out,omitempty"`

	Handle      uint64                `json:"handle"`
	Started     bool                  `json:"started,omitempty"`
	PID         int64                 `json:"pid,omitempty"`
	InputSent   int64                 `json:"input_sent,omitempty"`
	InputTaken  int64                 `json:"input_taken,omitempty"`
	InputClosed bool                  `json:"input_closed,omitempty"`
	Signals     int64                 `json:"signals,omitempty"`    // how many its callers have sent
	InputLost   int64                 `json:"input_lost,omitempty"` // keys that were typed on a VM that was lost
	Echo        map[api.Stream][]byte `json:"echo,omitempty"`       // output that the log has, and that the guest will send again
	Measured    *Measurement          `json:"measured,omitempty"`

	// A command that has ended has one of these or both. With a Refusal, its end is not to be committed.
	Outcome *api.Outcome `json:"outcome,omitempty"`
	Refusal *api.Error   `json:"refusal,omitempty"`

	EndedAt time.Time `json:"ended_at,omitzero"` // with Outcome

	captured      bool  // some stored machine may hold it
	capturedInput int64 // its InputPosition in the latest of those
	notedInput    int64 // as NoteInput last gave it
}

// Ended reports whether the guest has said its last about c.
func (c *Command) Ended() bool { return c.Outcome != nil || c.Refusal != nil }

// Start sends a command. It fills in both handles. A command that is too large
// for a frame is refused here, since the link would never get past it.
func (s *Session) Start(ctx context.Context, c Command, start guestproto.Start) error {
	var refused bool
	err := s.when(ctx, func() (bool, error) {
		s.lastHandle++
		c.Handle, start.Handle = s.lastHandle, s.lastHandle
		c.Deadline = s.clock.now() + c.Timeout
		s.commands = append(s.commands, &c)
		s.countWork(&c)
		s.alertWatch()
		start.Recorded = s.commands[0].Handle
		if refused = !guestproto.Fits(&start); refused {
			c.Refusal = api.Errorf(api.CodeInvalidRequest, "the command and its variables are too large").
				WithHint("Send the data on standard input.")
		} else {
			s.link.Send(&start)
		}
		return true, nil
	})
	if refused {
		s.ended()
	}
	return err
}

func (s *Session) find(id string) *Command { return State{Commands: s.commands}.Find(id) }

func (s *Session) byHandle(handle uint64) *Command {
	if i := slices.IndexFunc(s.commands, func(c *Command) bool { return c.Handle == handle }); i >= 0 {
		return s.commands[i]
	}
	return nil
}

// Await waits until reached is true of a command, or the command is forgotten.
func (s *Session) Await(ctx context.Context, id string, reached func(*Command) bool) error {
	return s.when(ctx, func() (bool, error) {
		c := s.find(id)
		return c == nil || reached(c), nil
	})
}

// FirstEnded returns the oldest command that has ended.
func (s *Session) FirstEnded() (Command, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.commands, (*Command).Ended); i >= 0 {
		return *s.commands[i], true
	}
	return Command{}, false
}

// Running returns the commands that have not ended.
func (s *Session) Running() (running []Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.running() {
		running = append(running, *c)
	}
	return running
}

func (s *Session) running() []*Command {
	return slices.DeleteFunc(slices.Clone(s.commands), (*Command).Ended)
}

// AwaitBusy waits until a command is running, or has an end that is not yet recorded.
func (s *Session) AwaitBusy(ctx context.Context) error {
	return s.when(ctx, func() (bool, error) { return len(s.commands) > 0, nil })
}

// Forget drops a command whose end was recorded.
func (s *Session) Forget(id string) {
	s.update(func() { s.commands = slices.DeleteFunc(s.commands, func(c *Command) bool { return c.ID == id }) })
}

// whenRunning is when, for a command that must not have ended.
func (s *Session) whenRunning(ctx context.Context, id string, try func(*Command) (bool, error)) error {
	return s.when(ctx, func() (bool, error) {
		c := s.find(id)
		if c == nil || c.Ended() {
			return false, Ended(id)
		}
		return try(c)
	})
}

// Ended is the error of a call that needs a command to be running.
func Ended(id string) error {
	return api.Errorf(api.CodeExecEnded, "exec %s has ended", id).WithHint("`ramet attach` gives its output and its exit code.")
}

// Signal signals a command.
func (s *Session) Signal(ctx context.Context, id string, number int) error {
	return s.whenRunning(ctx, id, func(c *Command) (bool, error) {
		s.link.Send(&guestproto.Signal{Handle: c.Handle, Number: int64(number)})
		c.Signals++
		s.countWork(c)
		return true, nil
	})
}

// Resize changes the size of a command's terminal.
func (s *Session) Resize(ctx context.Context, id string, size api.TerminalSize) error {
	return s.whenRunning(ctx, id, func(c *Command) (bool, error) {
		s.link.Send(&guestproto.Resize{Handle: c.Handle, Rows: uint16(size.Rows), Cols: uint16(size.Cols)})
		return true, nil
	})
}

// Append is the offset of input that follows whatever came before.
const Append = -1

// Write gives a command the input that starts at offset, less what it already
// got, as fast as it reads. It returns how much of data is dealt with.
func (s *Session) Write(ctx context.Context, id string, offset int64, data []byte) (n int, err error) {
	if room := s.link.Backlog(); room != nil {
		select {
		case <-room:
		case <-s.over:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
	err = s.whenRunning(ctx, id, func(c *Command) (bool, error) {
		if c.Terminal && offset > c.InputSent+c.InputLost {
			c.InputLost = offset - c.InputSent
		}
		if offset > c.InputSent+c.InputLost {
			return false, api.Errorf(api.CodeInvalidRequest, "input at offset %d would leave a gap after the %d bytes that exec %s got", offset, c.InputSent, id).
				WithHint("Send the input again from offset %d.", c.InputSent)
		}
		if offset != Append {
			n = int(min(c.InputSent+c.InputLost-offset, int64(len(data))))
		}
		if n < len(data) && c.InputClosed {
			return false, api.Errorf(api.CodeInvalidRequest, "the input of exec %s is closed", id).WithHint("Start another command.")
		}
		for n < len(data) && c.InputSent-c.InputTaken < guestproto.InputWindow {
			room := int(guestproto.InputWindow - (c.InputSent - c.InputTaken))
			chunk := data[n:min(len(data), n+guestproto.MaxData, n+room)]
			s.link.Send(&guestproto.Input{Handle: c.Handle, Data: chunk})
			c.InputSent += int64(len(chunk))
			n += len(chunk)
			s.countInput(c)
		}
		return n == len(data), nil
	})
	return n, err
}

// CloseInput ends a command's input.
func (s *Session) CloseInput(ctx context.Context, id string) error {
	return s.whenRunning(ctx, id, func(c *Command) (bool, error) {
		if !c.InputClosed {
			s.link.Send(&guestproto.Input{Handle: c.Handle, EOF: true})
			c.InputClosed = true
			s.countWork(c)
			s.notify() // a Write may be waiting for room
		}
		return true, nil
	})
}
