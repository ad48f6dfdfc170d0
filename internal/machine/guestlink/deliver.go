package guestlink

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// maxGuestText bounds each text from a guest that may end up in the catalog or in an error.
const maxGuestText = 4096

// deliver applies one message from the guest, and reports whether it ended a command. An error
// means that the guest broke the protocol. The caller holds mu.
func (s *Session) deliver(m guestproto.Message) (ended bool, err error) {
	switch m := m.(type) {
	// Output and streams change nothing that a caller of waitUntil waits for, so they wake nobody.
	case *guestproto.Output:
		return false, s.appendOutput(m)
	case *guestproto.StreamData, *guestproto.StreamTaken, *guestproto.StreamClose:
		return false, s.streams.Deliver(m)

	case *guestproto.Ready:
		s.readyFor = m.UnixNanos
		s.booting = false
	case *guestproto.Probed:
		if _, awaited := s.probes[m.Handle]; awaited {
			s.probes[m.Handle] = m
		}
	case *guestproto.DiskSealed:
		s.sealed = m
	case *guestproto.Started:
		err = s.applyToCommand(m.Handle, func(c *Command) { s.markStarted(c, m) })
	case *guestproto.InputTaken:
		err = s.applyToCommand(m.Handle, func(c *Command) {
			// A hostile guest may claim any total.
			c.InputTaken = max(c.InputTaken, min(m.Total, c.InputSent))
		})
	case *guestproto.Refused:
		err = s.applyToCommand(m.Handle, func(c *Command) {
			c.Refusal = refusalError(c, m)
			ended = true
		})
	case *guestproto.Exited:
		s.files.Used = max(m.Used, 0)
		s.alone = m.Alone
		err = s.applyToCommand(m.Handle, func(c *Command) {
			s.end(c, m)
			ended = true
		})
	default:
		err = fmt.Errorf("%w: the guest sent %T", guestproto.ErrViolation, m)
	}
	s.service.notice(m)
	s.notify()
	return ended, err
}

// markStarted records that a command has started. It also restarts the command's timeout, so that a
// slow start does not count against the command.
func (s *Session) markStarted(c *Command, m *guestproto.Started) {
	if !c.Started {
		c.Deadline = s.clock.now() + c.Timeout
	}
	c.Started = true
	c.Invocation.Cwd = sanitize(m.Cwd)
	c.PID = m.PID
}

// end gives a command its outcome. The caller holds mu.
func (s *Session) end(c *Command, m *guestproto.Exited) {
	// A command that exited by itself before the host's SIGKILL reached it has not timed out.
	if c.TimedOut && m.Signal == int64(syscall.SIGKILL) {
		m.TimedOut = true
	}
	c.Outcome = outcome(m)
	c.EndedAt = time.Now().UTC()
	s.alone = m.Alone
	s.countWork(c)
	s.notify()
}

// applyToCommand calls apply with the command that a message names. It ignores a command that has
// ended or is forgotten, since a message such as InputTaken may come late.
func (s *Session) applyToCommand(handle uint64, apply func(*Command)) error {
	if handle == 0 || handle > s.lastHandle {
		return fmt.Errorf("%w: the guest speaks of command %d, which it was never given",
			guestproto.ErrViolation, handle)
	}
	if c := s.byHandle(handle); c != nil && !c.Ended() {
		apply(c)
	}
	return nil
}

// appendOutput writes output to the log. Output that belongs to no running command is logged
// without an id.
func (s *Session) appendOutput(m *guestproto.Output) error {
	if len(m.Data) == 0 || len(m.Data) > guestproto.MaxData {
		return fmt.Errorf("%w: %d bytes of output in one message", guestproto.ErrViolation, len(m.Data))
	}
	stream := api.Stdout
	if m.Stderr {
		stream = api.Stderr
	}
	var id string
	data := m.Data
	if m.Handle != 0 {
		err := s.applyToCommand(m.Handle, func(c *Command) {
			id = c.ID
			data = c.dropEcho(stream, data)
			s.countWork(c)
			if c.output != nil {
				_, _ = c.output.Write(data)
				data = nil
			}
		})
		if err != nil {
			return err
		}
	}
	if len(data) > 0 {
		s.log.Append(id, stream, data)
	}
	return nil
}

// sanitize makes a text from the guest safe to store: valid UTF-8, of a bounded length.
func sanitize(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxGuestText)], "\uFFFD")
}

// refusalError explains to the user why the agent did not start a command.
func refusalError(c *Command, m *guestproto.Refused) *api.Error {
	detail := sanitize(m.Detail)
	switch m.Why {
	case guestproto.RefusedCwd:
		return api.Errorf(api.CodeInvalidCwd, "cannot run in %s", detail).
			WithHint("Make the folder first, or name another. No shell expands a ~ in it.")
	case guestproto.RefusedUser:
		return api.Errorf(api.CodeInvalidUser, "cannot run as %q: %s", c.Invocation.User, detail).
			WithHint("Add the user first, with useradd, or give a number.")
	default:
		return api.Errorf(api.CodeVMFailed, "the guest cannot start the command: %s", detail).
			WithHint("End some of its processes, or restore an earlier commit.")
	}
}

// outcome translates an Exited for the API. As in a shell, a command that a signal ended has the
// exit code 128 plus the signal's number.
func outcome(m *guestproto.Exited) *api.Outcome {
	// The guest is not trusted, so its numbers are cut to the bits that a wait status has.
	const codeMask, signalMask = 0xff, 0x7f
	code := int(m.Code & codeMask)
	var signalName string
	if number := int(m.Signal & signalMask); number != 0 {
		code = 128 + number
		signalName = cmp.Or(unix.SignalName(syscall.Signal(number)), "SIG"+strconv.Itoa(number))
	}
	if m.TimedOut {
		code = api.ExitTimedOut
	}
	return &api.Outcome{
		ExitCode:    &code,
		Signal:      signalName,
		TimedOut:    m.TimedOut,
		OutOfMemory: m.OutOfMemory,
		DurationMS:  float64(max(m.Duration, 0)) / float64(time.Millisecond),
	}
}
