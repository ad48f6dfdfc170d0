package guestproto

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
)

// StreamWindow is how far a stream's writer may run ahead of its reader.
const StreamWindow = 256 << 10

// Service is what the agent connects a stream to.
type Service uint8

// The services.
const (
	ServiceTCP  Service = iota
	ServiceJobs         // one Request, as root
	ServiceSFTP         // version 3, as the user
)

// StreamOpen starts a byte stream. The agent answers StreamTaken or StreamClose.
type StreamOpen struct {
	Handle  uint64
	Service Service
	Address []byte // for TCP: 4 or 16 bytes, or none for the guest itself
	Port    uint16
	User    string // for the others, as in Start
	WorkDir string
}

// StreamData is bytes in one direction, or their end.
type StreamData struct {
	Handle uint64
	Data   []byte
	EOF    bool
}

// StreamTaken reports all the bytes that were read so far.
type StreamTaken struct {
	Handle uint64
	Total  int64
}

// StreamClose ends both directions.
type StreamClose struct {
	Handle  uint64
	Failure string
}

func (*StreamOpen) kind() byte  { return 15 }
func (*StreamData) kind() byte  { return 16 }
func (*StreamTaken) kind() byte { return 17 }
func (*StreamClose) kind() byte { return 18 }

func (m *StreamOpen) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.Service)
	text(c, &m.Address)
	number(c, &m.Port)
	text(c, &m.User)
	text(c, &m.WorkDir)
}

func (m *StreamData) fields(c *codec) {
	number(c, &m.Handle)
	text(c, &m.Data)
	flag(c, &m.EOF)
}

func (m *StreamTaken) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.Total)
}

func (m *StreamClose) fields(c *codec) {
	number(c, &m.Handle)
	text(c, &m.Failure)
}

// ClosedError means that the other end closed a stream, and says why.
type ClosedError string

func (e ClosedError) Error() string { return cmp.Or(string(e), "the other end closed the stream") }

// Streams is one end's open streams. They last through any cut of the link, but
// are in no commit: after a load the host has none, and the agent resets its own.
type Streams struct {
	link *Link

	mu   sync.Mutex
	open map[uint64]*Stream
}

// NewStreams returns a table with no stream.
func NewStreams(link *Link) *Streams { return &Streams{link: link, open: map[uint64]*Stream{}} }

// Stream is one end of a byte stream. It may have one reader and one writer at a time.
type Stream struct {
	all    *Streams
	handle uint64
	done   chan struct{}

	// Guarded by all.mu.
	changed                  sync.Cond
	queue                    []byte // received, and not yet read
	received, read, reported int64
	sent, taken              int64
	accepted, gotEOF         bool
	err                      error
}

// Add makes this end of a stream.
func (all *Streams) Add(handle uint64) *Stream {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := &Stream{all: all, handle: handle, done: make(chan struct{})}
	s.changed.L, all.open[handle] = &all.mu, s
	return s
}

// Reset fails every stream, and does not tell the other end.
func (all *Streams) Reset(why error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.open {
		s.end(why)
	}
}

// Deliver takes a StreamData, StreamTaken or StreamClose. It ignores one for a
// stream that is not open, and never waits.
func (all *Streams) Deliver(m Message) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	switch m := m.(type) {
	case *StreamData:
		if s := all.open[m.Handle]; s != nil {
			if s.received += int64(len(m.Data)); s.received-s.reported > StreamWindow {
				return fmt.Errorf("%w: a stream ran past its window", ErrViolation)
			}
			if len(s.queue) == 0 {
				s.queue = m.Data
			} else {
				s.queue = append(s.queue, m.Data...)
			}
			s.gotEOF = s.gotEOF || m.EOF
			s.changed.Broadcast()
		}
	case *StreamTaken:
		if s := all.open[m.Handle]; s != nil {
			s.accepted, s.taken = true, max(s.taken, min(m.Total, s.sent))
			s.changed.Broadcast()
		}
	case *StreamClose:
		if s := all.open[m.Handle]; s != nil {
			s.end(ClosedError(m.Failure))
		}
	}
	return nil
}

func (s *Stream) end(why error) {
	s.err = why
	delete(s.all.open, s.handle)
	close(s.done)
	s.changed.Broadcast()
}

// Accept is the agent's yes.
func (s *Stream) Accept() { s.all.link.Send(&StreamTaken{Handle: s.handle}) }

// Accepted waits for the agent's answer.
func (s *Stream) Accepted() error {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	for !s.accepted && s.err == nil {
		s.changed.Wait()
	}
	if s.accepted {
		return nil
	}
	return s.err
}

// Done is closed once nothing more can be sent or arrive.
func (s *Stream) Done() <-chan struct{} { return s.done }

// Read gives io.EOF only if the other end finished its writing.
func (s *Stream) Read(p []byte) (int, error) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	for len(s.queue) == 0 {
		if s.gotEOF {
			return 0, io.EOF
		}
		if s.err != nil {
			return 0, s.err
		}
		s.changed.Wait()
	}
	n := copy(p, s.queue)
	if s.queue, s.read = s.queue[n:], s.read+int64(n); s.read-s.reported >= StreamWindow/4 && s.err == nil {
		s.all.link.Send(&StreamTaken{Handle: s.handle, Total: s.read})
		s.reported = s.read
	}
	return n, nil
}

func (s *Stream) Write(p []byte) (n int, err error) {
	if room := s.all.link.Backlog(); room != nil {
		select {
		case <-room:
		case <-s.done:
		}
	}
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	for n < len(p) && s.err == nil {
		size := min(len(p)-n, MaxData, int(StreamWindow-(s.sent-s.taken)))
		if size == 0 {
			s.changed.Wait()
			continue
		}
		s.all.link.Send(&StreamData{Handle: s.handle, Data: p[n : n+size]})
		n, s.sent = n+size, s.sent+int64(size)
	}
	return n, s.err
}

// CloseWrite gives the other end's reader its io.EOF.
func (s *Stream) CloseWrite() error {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if s.err == nil {
		s.all.link.Send(&StreamData{Handle: s.handle, EOF: true})
	}
	return s.err
}

// Close ends both directions. The other end can still read what was written.
func (s *Stream) Close() error {
	s.Fail(errors.New(""))
	return nil
}

// Fail is Close with a reason for the other end.
func (s *Stream) Fail(why error) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if s.err == nil {
		s.all.link.Send(&StreamClose{Handle: s.handle, Failure: why.Error()})
		s.end(io.ErrClosedPipe)
	}
}
