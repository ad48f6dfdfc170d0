// Package guestlink is the host's side of the link to a guest's agent. It keeps
// the table of running commands, and writes what they print to the branch's log.
// The guest is not trusted: a message that makes no sense ends the session.
package guestlink

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// stateVersion is the version of State's JSON, which commits store.
const stateVersion = 1

// State is all that the host knows of a guest at one instant.
type State struct {
	Version    int                  `json:"version"`
	Link       guestproto.LinkState `json:"link"`
	LastHandle uint64               `json:"last_handle"`
	Commands   []*Command           `json:"commands"` // oldest first
	Files      Files                `json:"files,omitzero"`
	Alone      bool                 `json:"alone,omitempty"`    // no process but the agent remained when the last command ended
	Protocol   int                  `json:"protocol,omitempty"` // the agent's version; 0 if it is before 3
	Work       uint64               `json:"work,omitempty"`     // activity.go says what it counts
	Clock      time.Duration        `json:"clock_ns,omitempty"` // how long the vCPUs have run
}

// NewState returns the state for a guest that is about to boot.
func NewState() State {
	var key [8]byte
	rand.Read(key[:])
	return State{Version: stateVersion, Protocol: guestproto.Version, Link: guestproto.LinkState{Key: binary.LittleEndian.Uint64(key[:]) | 1}}
}

// ParseState reads what Capture returned.
func ParseState(data []byte) (s State, err error) {
	// The version is read even if another field has a type that it did not have here.
	switch err := json.Unmarshal(data, &s); {
	case s.Version > stateVersion:
		return s, fmt.Errorf("%w: link state version %d", seal.ErrNewer, s.Version)
	case err != nil:
		return s, fmt.Errorf("%w: the link's state: %w", seal.ErrDamaged, err)
	case s.Version < 1:
		return s, fmt.Errorf("%w: link state version %d", seal.ErrDamaged, s.Version)
	}
	return s, nil
}

// Log takes a guest's output, as output.Log does.
type Log interface {
	Reserve(context.Context) error
	Append(execID string, stream api.Stream, data []byte)
	Head() uint64
}

// ErrClosed means that the session ended before the call took effect.
var ErrClosed = errors.New("the machine has stopped")

// Session is the link to one running VM. It is safe for concurrent use.
type Session struct {
	// HangLimit is how long Watch lets the guest leave a ping unanswered. Change it before any other use.
	HangLimit time.Duration

	link     *guestproto.Link
	streams  *guestproto.Streams
	log      Log
	ended    func()
	over     chan struct{} // closed once the session is
	protocol int
	alert    chan struct{} // has Watch look again
	heard    atomic.Bool   // a message has come since Watch last looked

	mu         sync.Mutex
	changed    chan struct{} // closed and replaced at every change but output
	lastHandle uint64
	commands   []*Command
	files      Files
	alone      bool
	ready      int64 // the last Identify that was answered
	sealed     *guestproto.DiskSealed
	probes     map[uint64]*guestproto.Probed // by handle; nil until it is answered
	clock      runClock
	work       uint64
	inputs     uint64
	workers    int  // calls of BeginWork that have not ended
	waiters    int  // calls of expectAnswer that have not ended
	booting    bool // the agent has never spoken, and may take long to
	backedUp   bool // the log takes no output, so nothing else is received either
	frozen     bool
	closed     error // nil while the session is open
}

// New returns a session that carries on from state, which it keeps. ended is
// called, with no lock held, each time that a command ends or is refused.
func New(state State, log Log, ended func()) *Session {
	link := guestproto.NewLink(state.Link)
	s := &Session{
		HangLimit: DefaultHangLimit,
		link:      link, streams: guestproto.NewStreams(link), log: log, ended: ended, over: make(chan struct{}),
		protocol: state.Protocol, alert: make(chan struct{}, 1), changed: make(chan struct{}), probes: map[uint64]*guestproto.Probed{},
		lastHandle: state.LastHandle, commands: state.Commands, files: state.Files, alone: state.Alone,
		clock: runClock{before: state.Clock}, work: state.Work, booting: state.Link.Received == 0,
	}
	s.noteCapture()
	return s
}

// Serve carries the link over streams from dial, one after another, until ctx
// ends, dial fails or the guest breaks the protocol. The session is then closed.
func (s *Session) Serve(ctx context.Context, dial func(context.Context) (io.ReadWriteCloser, error)) error {
	defer s.close(ctx)
	for ctx.Err() == nil {
		stream, err := dial(ctx)
		if err != nil {
			return err
		}
		if err := s.serveStream(ctx, stream); errors.Is(err, guestproto.ErrViolation) {
			return err
		}
	}
	return context.Cause(ctx)
}

// close fails every call from now on. If ctx ended because the guest hangs, the error says so.
func (s *Session) close(ctx context.Context) {
	why := ErrClosed
	if errors.Is(context.Cause(ctx), ErrHung) {
		why = fmt.Errorf("%w: %w", ErrClosed, ErrHung)
	}
	s.update(func() { s.closed = why })
	s.streams.Reset(why)
	close(s.over)
}

func (s *Session) serveStream(ctx context.Context, stream io.ReadWriteCloser) error {
	conn := s.link.Dial(stream)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	for {
		m, err := conn.Receive()
		if err != nil {
			return err
		}
		s.heard.Store(true)
		if _, prints := m.(*guestproto.Output); prints {
			if err := s.reserveLog(ctx); err != nil {
				return err
			}
		}
		var ended bool
		if err := s.when(ctx, func() (bool, error) {
			if ended, err = s.deliver(m); err == nil {
				conn.Consume()
			}
			return true, err
		}); err != nil {
			return err
		}
		if ended {
			s.ended()
		}
	}
}

// reserveLog waits until the log has room for a frame.
func (s *Session) reserveLog(ctx context.Context) error {
	setBackedUp := func(backedUp bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.backedUp = backedUp
	}
	setBackedUp(true)
	defer setBackedUp(false)
	return s.log.Reserve(ctx)
}

// when calls try under the lock, while the session is not frozen, after every
// change until it is done or fails.
func (s *Session) when(ctx context.Context, try func() (done bool, err error)) error {
	for {
		var done bool
		var err error
		s.mu.Lock()
		if s.closed != nil {
			err = s.closed
		} else if !s.frozen {
			done, err = try()
		}
		changed := s.changed
		s.mu.Unlock()
		if done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *Session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.notify()
}

func (s *Session) notify() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Freeze stops everything from taking effect, in both directions, until thaw is
// called. It is for the last commit of a VM, after which nothing may be lost or
// happen twice.
func (s *Session) Freeze() (thaw func()) {
	var was bool
	s.update(func() { was, s.frozen = s.frozen, true })
	return func() { s.update(func() { s.frozen = was }) }
}

// Capture returns the session's state, and the last frame of output that goes
// with it. The VM must be paused. The command named without is left out.
func (s *Session) Capture(without string) (state []byte, outputSeq uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	commands := slices.DeleteFunc(slices.Clone(s.commands), func(c *Command) bool { return c.ID == without })
	state, err = json.Marshal(State{
		Version: stateVersion, Link: s.link.State(), LastHandle: s.lastHandle, Commands: commands, Files: s.files, Alone: s.alone,
		Protocol: s.protocol, Work: s.work, Clock: s.clock.now(),
	})
	s.noteCapture()
	return state, s.log.Head(), err
}

func (s *Session) noteCapture() {
	for _, c := range s.commands {
		c.captured, c.capturedInput = true, c.InputPosition()
	}
}

// lateness is the delay beyond which the guest's clock is set again.
const lateness = 250 * time.Millisecond

// Identify gives the guest its clock, fresh randomness and its name, and waits
// until it has them. With hold, it first stops its programs for good.
func (s *Session) Identify(ctx context.Context, hostname string, hold bool) error {
	defer s.expectAnswer()()
	sent := time.Now()
	m := &guestproto.Identify{UnixNanos: sent.UnixNano(), Seed: make([]byte, 32), Hostname: hostname, Hold: hold}
	rand.Read(m.Seed)
	s.link.Send(m)
	err := s.when(ctx, func() (bool, error) { return s.ready == m.UnixNanos, nil })
	if err == nil && time.Since(sent) > lateness {
		s.SetClock()
	}
	return err
}

// Identified reports whether this VM's guest has answered Identify.
func (s *Session) Identified() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ready != 0
}

// SetClock sets the guest's wall clock to the host's.
func (s *Session) SetClock() { s.link.Send(&guestproto.SetClock{UnixNanos: time.Now().UnixNano()}) }
