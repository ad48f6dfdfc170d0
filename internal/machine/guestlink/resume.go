package guestlink

import (
	"bytes"
	"slices"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// A VM may run on after its State was stored, and then be lost. The machine resumes from the stored
// State, although callers have seen and done more. This file reconciles the two.

// Find returns the command with the given id, or nil.
func (st State) Find(id string) *Command {
	if i := slices.IndexFunc(st.Commands, func(c *Command) bool { return c.ID == id }); i >= 0 {
		return st.Commands[i]
	}
	return nil
}

// Abandon forgets a command, and queues a SIGKILL for it. A guest that resumes from the state takes
// that signal before any new message.
func (st *State) Abandon(id string) {
	c := st.Find(id)
	if c == nil {
		return
	}
	link := guestproto.NewLink(st.Link)
	link.Send(&guestproto.Signal{Handle: c.Handle, Number: int64(syscall.SIGKILL)})
	st.Link = link.State()
	st.Alone = false
	st.Commands = slices.DeleteFunc(st.Commands, func(other *Command) bool { return other == c })
}

// InputPosition is a number that grows whenever the command gets input, the end of its input, or a
// signal. Keys that were typed on a terminal do not count, since a person sees which are missing
// and types them again.
func (c *Command) InputPosition() (position int64) {
	position = c.Signals
	if !c.Terminal {
		position += c.InputSent
	}
	if c.InputClosed {
		position++
	}
	return position
}

// UnnotedInput returns a command's InputPosition, and whether the caller must record it and call
// NoteInput. That is so if the command has got input since it was last captured, and nothing has
// been noted since that capture. A command that was never captured is in no stored machine, so it
// never needs a note.
func (s *Session) UnnotedInput(id string) (position int64, needsNote bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.find(id)
	if c == nil || !c.captured {
		return 0, false
	}
	position = c.InputPosition()
	return position, position > c.capturedInput && c.notedInput <= c.capturedInput
}

// NoteInput tells the session that a command's InputPosition has been recorded outside the machine.
func (s *Session) NoteInput(id string, position int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.find(id); c != nil {
		c.notedInput = position
	}
}

// maxEcho bounds the output that ExpectAgain keeps for each stream of a command.
// docs/reference/guarantees.md states it.
const maxEcho = 4 << 20

// ExpectAgain takes a frame that the lost VM printed after the state was stored. The command
// is about to print it again, and the log is not to have it twice. The frame counts as work, since
// callers have seen it. ExpectAgain reports whether it has room for more.
func (st *State) ExpectAgain(f api.Frame) (more bool) {
	c := st.Find(f.ExecID)
	if c == nil {
		return true
	}
	st.Work++
	c.excuseWork()
	if c.Terminal {
		return true
	}
	if c.Echo == nil {
		c.Echo = map[api.Stream][]byte{}
	}
	c.Echo[f.Stream] = append(c.Echo[f.Stream], f.Data...)
	return len(c.Echo[f.Stream]) < maxEcho
}

// dropEcho returns the part of a command's output that the log does not have yet. Once the command
// prints something other than it did in the lost VM, everything from the start of that line counts
// as new.
func (c *Command) dropEcho(stream api.Stream, data []byte) []byte {
	echo := c.Echo[stream]
	if len(echo) == 0 {
		return data
	}
	same := 0
	for same < len(data) && same < len(echo) && data[same] == echo[same] {
		same++
	}
	if same == len(data) || same == len(echo) {
		c.Echo[stream] = echo[same:]
		return data[same:]
	}
	delete(c.Echo, stream)
	return data[bytes.LastIndexByte(data[:same], '\n')+1:]
}
