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

// maxText bounds the text that a guest can put in a row.
const maxText = 4096

// deliver makes a message from the guest take effect, under the lock, and
// reports whether it ended a command.
func (s *Session) deliver(m guestproto.Message) (ended bool, err error) {
	switch m := m.(type) {
	case *guestproto.Output:
		return false, s.print(m)
	case *guestproto.StreamData, *guestproto.StreamTaken, *guestproto.StreamClose:
		return false, s.streams.Deliver(m)
	case *guestproto.Ready:
		s.ready, s.booting = m.UnixNanos, false
	case *guestproto.Probed:
		if _, awaited := s.probes[m.Handle]; awaited {
			s.probes[m.Handle] = m
		}
	case *guestproto.DiskSealed:
		s.sealed = m
	case *guestproto.Started:
		err = s.about(m.Handle, func(c *Command) { s.started(c, m) })
	case *guestproto.InputTaken:
		err = s.about(m.Handle, func(c *Command) { c.InputTaken = max(c.InputTaken, min(m.Total, c.InputSent)) })
	case *guestproto.Refused:
		err = s.about(m.Handle, func(c *Command) { c.Refusal, ended = refusal(c, m), true })
	case *guestproto.Exited:
		s.files.Used, s.alone = max(m.Used, 0), m.Alone
		err = s.about(m.Handle, func(c *Command) {
			s.end(c, m)
			ended = true
		})
	default:
		err = fmt.Errorf("%w: the guest sent %T", guestproto.ErrViolation, m)
	}
	s.notify()
	return ended, err
}

// started also starts the command's time anew, so that a slow start does not count against it.
func (s *Session) started(c *Command, m *guestproto.Started) {
	if !c.Started {
		c.Deadline = s.clock.now() + c.Timeout
	}
	c.Started, c.Invocation.Cwd, c.PID = true, guestText(m.Cwd), m.PID
}

// end gives a command its outcome. One that exited by itself before the host's kill came has not timed out.
func (s *Session) end(c *Command, m *guestproto.Exited) {
	m.TimedOut = m.TimedOut || c.TimedOut && m.Signal == int64(syscall.SIGKILL)
	c.Outcome, c.EndedAt, s.alone = outcome(m), time.Now().UTC(), m.Alone
	s.countWork(c)
	s.notify()
}

// about applies a message to its command. One that has ended is left alone,
// since a report of its input may come late.
func (s *Session) about(handle uint64, apply func(*Command)) error {
	if handle == 0 || handle > s.lastHandle {
		return fmt.Errorf("%w: the guest speaks of command %d, which it was never given", guestproto.ErrViolation, handle)
	}
	if c := s.byHandle(handle); c != nil && !c.Ended() {
		apply(c)
	}
	return nil
}

func (s *Session) print(m *guestproto.Output) (err error) {
	if len(m.Data) == 0 || len(m.Data) > guestproto.MaxData {
		return fmt.Errorf("%w: %d bytes of output in one message", guestproto.ErrViolation, len(m.Data))
	}
	id, stream := "", api.Stdout
	if m.Stderr {
		stream = api.Stderr
	}
	data := m.Data
	if m.Handle != 0 {
		err = s.about(m.Handle, func(c *Command) {
			id, data = c.ID, c.dropEcho(stream, data)
			s.countWork(c)
		})
	}
	if err == nil && len(data) > 0 {
		s.log.Append(id, stream, data)
	}
	return err
}

func guestText(s string) string { return strings.ToValidUTF8(s[:min(len(s), maxText)], "\uFFFD") }

func refusal(c *Command, m *guestproto.Refused) *api.Error {
	detail := guestText(m.Detail)
	switch m.Why {
	case guestproto.RefusedCwd:
		return api.Errorf(api.CodeInvalidCwd, "cannot run in %s", detail).WithHint("Make the folder first, or name another. No shell expands a ~ in it.")
	case guestproto.RefusedUser:
		return api.Errorf(api.CodeInvalidUser, "cannot run as %q: %s", c.Invocation.User, detail).
			WithHint("Add the user first, with useradd, or give a number.")
	default:
		return api.Errorf(api.CodeVMFailed, "the guest cannot start the command: %s", detail).
			WithHint("End some of its processes, or restore an earlier commit.")
	}
}

func outcome(m *guestproto.Exited) *api.Outcome {
	code := int(m.Code & 0xff)
	o := &api.Outcome{
		ExitCode: &code, TimedOut: m.TimedOut, OutOfMemory: m.OutOfMemory,
		DurationMS: float64(max(m.Duration, 0)) / float64(time.Millisecond),
	}
	if number := int(m.Signal & 0x7f); number != 0 {
		code, o.Signal = 128+number, cmp.Or(unix.SignalName(syscall.Signal(number)), "SIG"+strconv.Itoa(number))
	}
	if m.TimedOut {
		code = api.ExitTimedOut
	}
	return o
}
