package guestproto

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
)

// StreamWindow is how many bytes a stream's writer may send beyond the reader's last StreamTaken.
const StreamWindow = 256 << 10

// Service is what the agent connects a stream to.
type Service uint8

// The values of Service.
const (
	ServiceTCP    Service = iota // ServiceTCP is a TCP connection that the guest makes.
	ServiceJobs                  // ServiceJobs carries out one Request, as root.
	ServiceSFTP                  // ServiceSFTP is an SFTP server of version 3, which runs as the user.
	ServiceListen                // ServiceListen is a socket that listens in the guest until the stream ends.
	ServiceAccept                // ServiceAccept is the connection that a listener has announced with Incoming.
	ServiceStep                  // ServiceStep runs one Step of a build.
)

// StreamOpen starts a byte stream. The agent accepts with StreamTaken, or refuses with StreamClose.
type StreamOpen struct {
	Handle  uint64
	Service Service

	// Address and Port are for ServiceTCP. Address has 4 or 16 bytes, or is empty for the guest
	// itself. They are also where ServiceListen listens: an empty Address is then the loopback, and
	// port 0 is any free port.
	Address []byte
	Port    uint16

	// User and WorkDir are for the other services, and mean the same as in Start.
	User    string
	WorkDir string

	// Socket, unless it is empty, makes ServiceListen listen at the Unix socket SocketPrefix+Socket,
	// which belongs to User.
	Socket string
	// Listener is for ServiceAccept. It is the handle of a stream of ServiceListen.
	Listener uint64
}

// StreamData carries bytes of a stream. EOF ends that direction of the stream after Data.
type StreamData struct {
	Handle uint64
	Data   []byte
	EOF    bool
}

// StreamTaken reports the total bytes that a stream's reader has read, which lets the writer send
// more.
type StreamTaken struct {
	Handle uint64
	Total  int64
}

// StreamClose ends both directions of a stream. Failure is the reason, or empty for an orderly
// close.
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
	text(c, &m.Socket)
	number(c, &m.Listener)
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

// UnknownUserPrefix starts the ClosedError with which every agent refuses a stream for a user that the
// guest does not have.
const UnknownUserPrefix = "the user "

// ClosedError means that the other end closed a stream. Its text is the reason given, if any.
type ClosedError string

func (e ClosedError) Error() string { return cmp.Or(string(e), "the other end closed the stream") }

// Streams is the table of open streams at one end of a link. Streams survive a cut of the link's
// connection, but a commit does not store them: a host that loads a commit starts with none, and
// the agent resets its own table.
type Streams struct {
	link *Link

	// mu guards open, and the state of each Stream in it. It is taken before the link's lock.
	mu   sync.Mutex
	open map[uint64]*Stream
}

// NewStreams returns an empty table of streams that run over link.
func NewStreams(link *Link) *Streams { return &Streams{link: link, open: map[uint64]*Stream{}} }

// Stream is one end of a byte stream. It may have one reader and one writer at a time.
type Stream struct {
	table  *Streams
	handle uint64
	done   chan struct{}

	// table.mu guards the remaining fields.
	changed  sync.Cond
	accepted bool
	// err is why the stream has ended, or nil while it is open.
	err error

	// These fields are the incoming direction.
	unread        []byte
	bytesReceived int64
	bytesRead     int64
	bytesReported int64 // the total in this end's last StreamTaken
	gotEOF        bool

	// These fields are the outgoing direction.
	bytesSent  int64
	bytesTaken int64 // the total in the other end's last StreamTaken
}

// Add makes this end of the stream with the given handle. It sends nothing.
func (table *Streams) Add(handle uint64) *Stream {
	table.mu.Lock()
	defer table.mu.Unlock()
	s := &Stream{table: table, handle: handle, done: make(chan struct{})}
	s.changed.L = &table.mu
	table.open[handle] = s
	return s
}

// Reset fails every stream, and does not tell the other end.
func (table *Streams) Reset(why error) {
	table.mu.Lock()
	defer table.mu.Unlock()
	for _, s := range table.open {
		s.end(why)
	}
}

// Deliver applies a StreamData, StreamTaken or StreamClose to its stream. It ignores a message for
// a stream that is not open, and never blocks.
func (table *Streams) Deliver(m Message) error {
	table.mu.Lock()
	defer table.mu.Unlock()
	switch m := m.(type) {
	case *StreamData:
		if s := table.open[m.Handle]; s != nil {
			return s.receive(m)
		}
	case *StreamTaken:
		if s := table.open[m.Handle]; s != nil {
			s.accepted = true
			// A hostile peer may claim any total.
			s.bytesTaken = max(s.bytesTaken, min(m.Total, s.bytesSent))
			s.changed.Broadcast()
		}
	case *StreamClose:
		if s := table.open[m.Handle]; s != nil {
			s.end(ClosedError(m.Failure))
		}
	}
	return nil
}

// receive queues incoming bytes for Read, and takes ownership of m.Data. The caller holds table.mu.
func (s *Stream) receive(m *StreamData) error {
	s.bytesReceived += int64(len(m.Data))
	if s.bytesReceived-s.bytesReported > StreamWindow {
		return fmt.Errorf("%w: a stream ran past its window", ErrViolation)
	}
	if len(s.unread) == 0 {
		s.unread = m.Data
	} else {
		s.unread = append(s.unread, m.Data...)
	}
	s.gotEOF = s.gotEOF || m.EOF
	s.changed.Broadcast()
	return nil
}

// end removes an open stream from its table, and wakes its reader and writer. The caller holds
// table.mu.
func (s *Stream) end(why error) {
	s.err = why
	delete(s.table.open, s.handle)
	close(s.done)
	s.changed.Broadcast()
}

// Handle returns the number that names the stream on the link.
func (s *Stream) Handle() uint64 { return s.handle }

// Accept tells the host that the agent has connected the stream to its service.
func (s *Stream) Accept() { s.table.link.Send(&StreamTaken{Handle: s.handle}) }

// Accepted waits until the agent has accepted the stream, or returns why the stream ended first.
func (s *Stream) Accepted() error {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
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

// Read returns the bytes that have arrived, even after the stream has ended. It returns io.EOF only
// if the other end called CloseWrite.
func (s *Stream) Read(p []byte) (int, error) {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	for len(s.unread) == 0 {
		if s.gotEOF {
			return 0, io.EOF
		}
		if s.err != nil {
			return 0, s.err
		}
		s.changed.Wait()
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	s.bytesRead += int64(n)
	if s.bytesRead-s.bytesReported >= StreamWindow/4 && s.err == nil {
		s.table.link.Send(&StreamTaken{Handle: s.handle, Total: s.bytesRead})
		s.bytesReported = s.bytesRead
	}
	return n, nil
}

// Write sends all of p. It blocks while the stream's window or the link's backlog is full.
func (s *Stream) Write(p []byte) (n int, err error) {
	if cleared := s.table.link.Backlog(); cleared != nil {
		select {
		case <-cleared:
		case <-s.done:
		}
	}
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	for n < len(p) && s.err == nil {
		room := int(StreamWindow - (s.bytesSent - s.bytesTaken))
		size := min(len(p)-n, MaxData, room)
		if size == 0 {
			s.changed.Wait()
			continue
		}
		s.table.link.Send(&StreamData{Handle: s.handle, Data: p[n : n+size]})
		s.bytesSent += int64(size)
		n += size
	}
	return n, s.err
}

// CloseWrite ends the outgoing direction, so that the other end reads io.EOF.
func (s *Stream) CloseWrite() error {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	if s.err == nil {
		s.table.link.Send(&StreamData{Handle: s.handle, EOF: true})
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
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	if s.err == nil {
		s.table.link.Send(&StreamClose{Handle: s.handle, Failure: why.Error()})
		s.end(io.ErrClosedPipe)
	}
}
