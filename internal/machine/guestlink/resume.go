package guestlink

import (
	"bytes"
	"slices"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// This file has what a stored State needs when its VM ran on after it was stored, and was then lost.

// Find returns the command with an id, or nil.
func (st State) Find(id string) *Command {
	if i := slices.IndexFunc(st.Commands, func(c *Command) bool { return c.ID == id }); i >= 0 {
		return st.Commands[i]
	}
	return nil
}

// Abandon forgets a command, and has the guest kill it before it takes any new message.
func (st *State) Abandon(id string) {
	c := st.Find(id)
	if c == nil {
		return
	}
	link := guestproto.NewLink(st.Link)
	link.Send(&guestproto.Signal{Handle: c.Handle, Number: int64(syscall.SIGKILL)})
	st.Link, st.Alone = link.State(), false
	st.Commands = slices.DeleteFunc(st.Commands, func(other *Command) bool { return other == c })
}

// InputPosition says how much input and how many signals a command has got. It only grows. Keys
// that were typed on a terminal do not count, since a person sees which are missing and types them again.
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

// UnnotedInput returns a command's InputPosition. ahead is true if the command has got input since
// it was last captured, and none of that was noted yet. A command that was never captured is in no
// saved machine, so its input needs no note.
func (s *Session) UnnotedInput(id string) (position int64, ahead bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.find(id)
	if c == nil || !c.captured {
		return 0, false
	}
	return c.InputPosition(), c.InputPosition() > c.capturedInput && c.notedInput <= c.capturedInput
}

// NoteInput says that a record outside the machine has a command's InputPosition.
func (s *Session) NoteInput(id string, position int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.find(id); c != nil {
		c.notedInput = position
	}
}

// maxEcho is stated in docs/guarantees.md.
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

// dropEcho returns what is new in a command's output. Once the command prints something
// else than it did before, all is new from the start of that line.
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
