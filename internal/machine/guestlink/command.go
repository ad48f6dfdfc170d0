package guestlink

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Command is a command that was sent to the guest, and whose end is not in a commit yet. Its JSON
// is part of State.
type Command struct {
	// The caller of Start sets the fields from here to Timeout.
	ID         string         `json:"id"`
	Invocation api.Invocation `json:"invocation"`
	Stdin      bool           `json:"stdin,omitempty"`
	Terminal   bool           `json:"terminal,omitempty"`
	StartedAt  time.Time      `json:"started_at"`
	// AfterSeq is the last frame of the log before the command's output.
	AfterSeq uint64            `json:"after_seq"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Env has the command's own variables, without those of its branch.
	Env    map[string]string `json:"env,omitempty"`
	Traced bool              `json:"traced,omitempty"`
	// Baseline is nil unless the command is to be rolled back if it fails. It is what other callers
	// had done when the command started.
	Baseline *Baseline `json:"baseline,omitempty"`
	// Timeout is how long the vCPUs may run before the command is killed, or 0 for no limit.
	Timeout time.Duration `json:"timeout_ns,omitempty"`

	// Deadline is the instant of State.Clock at which Timeout expires.
	Deadline time.Duration `json:"deadline_ns,omitempty"`
	// TimedOut says that the deadline has passed, and that the guest was told to kill the command.
	TimedOut bool `json:"timed_out,omitempty"`

	// Handle names the command on the link.
	Handle uint64 `json:"handle"`
	// Started says that the agent has answered with Started, which also brings the PID.
	Started bool  `json:"started,omitempty"`
	PID     int64 `json:"pid,omitempty"`
	// InputSent counts the bytes of input that were sent to the agent, and InputTaken those that it
	// has passed on.
	InputSent   int64 `json:"input_sent,omitempty"`
	InputTaken  int64 `json:"input_taken,omitempty"`
	InputClosed bool  `json:"input_closed,omitempty"`
	// Signals counts the signals that callers have sent.
	Signals int64 `json:"signals,omitempty"`
	// InputLost counts the bytes that were typed on the command's terminal in a VM that was then
	// lost. Callers' offsets include them.
	InputLost int64 `json:"input_lost,omitempty"`
	// Echo is output that the log already has from a lost VM, and that the guest will send again.
	Echo map[api.Stream][]byte `json:"echo,omitempty"`
	// Measured is the last measurement of the command's CPU time, or nil.
	Measured *Measurement `json:"measured,omitempty"`

	// A command that has ended has an Outcome, a Refusal or both. If it has a Refusal, its end must
	// not be committed.
	Outcome *api.Outcome `json:"outcome,omitempty"`
	Refusal *api.Error   `json:"refusal,omitempty"`
	// EndedAt is set together with Outcome.
	EndedAt time.Time `json:"ended_at,omitzero"`

	// output takes the command's output in place of the log, unless it is nil.
	output *Tail
	// captured says that a stored machine may hold the command.
	captured bool
	// capturedInput is the command's InputPosition in the latest stored machine.
	capturedInput int64
	// notedInput is the position that NoteInput last gave.
	notedInput int64
}

// Ended reports whether the command has exited or was refused.
func (c *Command) Ended() bool { return c.Outcome != nil || c.Refusal != nil }

// Start sends a command to the guest, and does not wait for the answer. It fills in the Handle of
// both c and start. A command that is too large for a frame is not sent, since the link would never
// get past it. It ends at once, with a Refusal.
func (s *Session) Start(ctx context.Context, c Command, start guestproto.Start) error {
	var tooLarge bool
	err := s.waitUntil(ctx, func() (bool, error) {
		c.Handle = s.newHandle()
		c.Deadline = s.clock.now() + c.Timeout
		s.commands = append(s.commands, &c)
		s.countWork(&c)
		s.alertWatch()

		start.Handle = c.Handle
		// Every command before the oldest in the table has been recorded and forgotten.
		start.Recorded = s.commands[0].Handle
		tooLarge = !guestproto.Fits(&start)
		if tooLarge {
			c.Refusal = api.Errorf(api.CodeInvalidRequest, "the command and its variables are too large").
				WithHint("Send the data on standard input.")
		} else {
			s.link.Send(&start)
		}
		return true, nil
	})
	if tooLarge {
		s.ended()
	}
	return err
}

// find returns the command with the given id, or nil. The caller holds mu.
func (s *Session) find(id string) *Command { return State{Commands: s.commands}.Find(id) }

// byHandle returns the command with the given handle, or nil. The caller holds mu.
func (s *Session) byHandle(handle uint64) *Command {
	if i := slices.IndexFunc(s.commands, func(c *Command) bool { return c.Handle == handle }); i >= 0 {
		return s.commands[i]
	}
	return nil
}

// Await waits until reached is true of a command, or until the command is forgotten. It calls
// reached with the session's lock held.
func (s *Session) Await(ctx context.Context, id string, reached func(*Command) bool) error {
	return s.waitUntil(ctx, func() (bool, error) {
		c := s.find(id)
		return c == nil || reached(c), nil
	})
}

// FirstEnded returns a copy of the oldest command that has ended and is not yet forgotten.
func (s *Session) FirstEnded() (Command, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.commands, (*Command).Ended); i >= 0 {
		return *s.commands[i], true
	}
	return Command{}, false
}

// Running returns copies of the commands that have not ended, oldest first.
func (s *Session) Running() (running []Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.running() {
		running = append(running, *c)
	}
	return running
}

// running returns the commands that have not ended. The caller holds mu.
func (s *Session) running() []*Command {
	return slices.DeleteFunc(slices.Clone(s.commands), (*Command).Ended)
}

// AwaitBusy waits until a command is running, or has an end that is not yet recorded.
func (s *Session) AwaitBusy(ctx context.Context) error {
	return s.waitUntil(ctx, func() (bool, error) { return len(s.commands) > 0, nil })
}

// Forget drops a command whose end has been recorded.
func (s *Session) Forget(id string) {
	s.update(func() {
		s.commands = slices.DeleteFunc(s.commands, func(c *Command) bool { return c.ID == id })
	})
}

// withRunning is like waitUntil, but passes try the command with the given id. It fails once that
// command has ended.
func (s *Session) withRunning(ctx context.Context, id string, try func(*Command) (bool, error)) error {
	return s.waitUntil(ctx, func() (bool, error) {
		c := s.find(id)
		if c == nil || c.Ended() {
			return false, Ended(id)
		}
		return try(c)
	})
}

// Ended returns the error for a call that needs a running command, when that command has ended.
func Ended(id string) error {
	return api.Errorf(api.CodeExecEnded, "exec %s has ended", id).
		WithHint("`ramet attach` gives its output and its exit code.")
}

// Signal sends a signal to a running command.
func (s *Session) Signal(ctx context.Context, id string, number int) error {
	return s.withRunning(ctx, id, func(c *Command) (bool, error) {
		s.link.Send(&guestproto.Signal{Handle: c.Handle, Number: int64(number)})
		c.Signals++
		s.countWork(c)
		return true, nil
	})
}

// Resize changes the size of a command's terminal.
func (s *Session) Resize(ctx context.Context, id string, size api.TerminalSize) error {
	return s.withRunning(ctx, id, func(c *Command) (bool, error) {
		s.link.Send(&guestproto.Resize{Handle: c.Handle, Rows: uint16(size.Rows), Cols: uint16(size.Cols)})
		return true, nil
	})
}
