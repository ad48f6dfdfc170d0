// Package guestlink is the host's side of the link to a guest's agent. It keeps the table of
// running commands, and writes what they print to the branch's log. The guest is not trusted: a
// message that makes no sense ends the session.
//
// Start at Session, in session.go. command.go sends commands, and input.go sends their input.
// deliver.go applies the guest's messages, and state.go is what a commit stores. watch.go enforces
// timeouts and detects a guest that hangs.
package guestlink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Log receives a guest's output. *output.Log implements it.
type Log interface {
	// Reserve waits until the log has room for another frame.
	Reserve(context.Context) error
	// Append adds a frame. It is called with the session's lock held, so it must not block. The
	// execID is empty for output that belongs to no command.
	Append(execID string, stream api.Stream, data []byte)
	// Head returns the number of the last frame.
	Head() uint64
}

// ErrClosed means that the session ended before the call took effect.
var ErrClosed = errors.New("the machine has stopped")

// Session is the link to one running VM. It is safe for concurrent use.
type Session struct {
	// HangLimit is how long Watch lets the guest leave a ping unanswered. It may be changed only
	// before the session's first use.
	HangLimit time.Duration

	// These fields never change.
	link      *guestproto.Link
	streams   *guestproto.Streams
	log       Log
	ended     func()        // as in New
	protocol  int           // as in State
	done      chan struct{} // closed once the session is closed
	wakeWatch chan struct{} // makes Watch check the session at once

	// heard says that a message has arrived since Watch last checked.
	heard atomic.Bool

	// mu guards the remaining fields, and each Command in commands. It is taken before the locks of
	// link and streams.
	mu sync.Mutex
	// changed is closed and replaced at every change that waitUntil may be waiting for. Output is
	// no such change.
	changed chan struct{}
	// frozen is set between Freeze and its thaw.
	frozen bool
	// closeErr is the error of every call once the session is closed, and nil before.
	closeErr error

	// These fields are stored in State, which describes them.
	lastHandle uint64
	commands   []*Command
	files      Files
	service    Service
	alone      bool
	clock      runClock
	work       uint64
	trusted    string

	// readyFor is the UnixNanos of the last Identify that the agent answered, or 0 if there is
	// none.
	readyFor int64
	// sealed is the answer to SealDisk, or nil if there is none.
	sealed *guestproto.DiskSealed
	// probes has an entry for each probe that a caller waits for. The entry is nil until the answer
	// arrives.
	probes map[uint64]*guestproto.Probed

	// inputs is Activity.Inputs.
	inputs uint64
	// transfers counts the calls of BeginWork that have not ended.
	transfers int
	// waiters counts the calls of expectAnswer that have not ended.
	waiters int
	// booting says that the agent has never been ready, so it may take long to answer.
	booting bool
	// logFull says that the session is waiting for room in the log, and receives nothing meanwhile.
	logFull bool
}

// New returns a session that continues from state, and takes ownership of it. The session calls
// ended, with no lock held, each time that a command ends or is refused. Its clock stands still
// until SetPaused(false).
func New(state State, log Log, ended func()) *Session {
	link := guestproto.NewLink(state.Link)
	s := &Session{
		HangLimit: DefaultHangLimit,

		link:      link,
		streams:   guestproto.NewStreams(link),
		log:       log,
		ended:     ended,
		protocol:  state.Protocol,
		done:      make(chan struct{}),
		wakeWatch: make(chan struct{}, 1),
		changed:   make(chan struct{}),
		probes:    map[uint64]*guestproto.Probed{},

		lastHandle: state.LastHandle,
		commands:   state.Commands,
		files:      state.Files,
		service:    state.Service,
		alone:      state.Alone,
		clock:      runClock{before: state.Clock},
		work:       state.Work,
		trusted:    state.Trusted,
		booting:    state.Link.Received == 0,
	}
	s.noteCapture()
	return s
}

// Serve carries the link over one connection from dial after another, until ctx ends, dial fails or
// the guest breaks the protocol. It then closes the session.
func (s *Session) Serve(ctx context.Context, dial func(context.Context) (io.ReadWriteCloser, error)) error {
	defer s.close(ctx)
	for ctx.Err() == nil {
		stream, err := dial(ctx)
		if err != nil {
			return err
		}
		if err := s.serveConnection(ctx, stream); errors.Is(err, guestproto.ErrViolation) {
			return err
		}
	}
	return context.Cause(ctx)
}

// close makes every waiting and later call fail with ErrClosed. If ctx ended because the guest
// hangs, that error wraps ErrHung too.
func (s *Session) close(ctx context.Context) {
	why := ErrClosed
	if errors.Is(context.Cause(ctx), ErrHung) {
		why = fmt.Errorf("%w: %w", ErrClosed, ErrHung)
	}
	s.update(func() { s.closeErr = why })
	s.streams.Reset(why)
	close(s.done)
}

// serveConnection applies the guest's messages until the connection fails.
func (s *Session) serveConnection(ctx context.Context, stream io.ReadWriteCloser) error {
	conn := s.link.Dial(stream)
	defer conn.Close()
	stopClosing := context.AfterFunc(ctx, func() { _ = stream.Close() })
	defer stopClosing()
	for {
		if err := s.receive(ctx, conn); err != nil {
			return err
		}
	}
}

// receive waits for one message, and applies it once the session is not frozen.
func (s *Session) receive(ctx context.Context, conn *guestproto.Conn) error {
	m, err := conn.Receive()
	if err != nil {
		return err
	}
	s.heard.Store(true)
	if _, isOutput := m.(*guestproto.Output); isOutput {
		if err := s.reserveLog(ctx); err != nil {
			return err
		}
	}
	var commandEnded bool
	err = s.waitUntil(ctx, func() (done bool, err error) {
		commandEnded, err = s.deliver(m)
		if err != nil {
			return false, err
		}
		// The message is consumed under the same lock as its effect, so Capture sees both or
		// neither.
		conn.Consume()
		return true, nil
	})
	if err != nil {
		return err
	}
	if commandEnded {
		s.ended()
	}
	return nil
}

// reserveLog waits until the log has room for a frame. Watch does not count that time against the
// guest.
func (s *Session) reserveLog(ctx context.Context) error {
	s.setLogFull(true)
	defer s.setLogFull(false)
	return s.log.Reserve(ctx)
}

func (s *Session) setLogFull(full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logFull = full
}

// waitUntil calls try with mu held, at once and again after every change, until try is done or
// fails. It never calls try while the session is frozen, and fails once the session is closed or
// ctx ends.
func (s *Session) waitUntil(ctx context.Context, try func() (done bool, err error)) error {
	for {
		var done bool
		var err error
		s.mu.Lock()
		if s.closeErr != nil {
			err = s.closeErr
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

// update calls change with mu held, even if the session is frozen or closed, and then wakes the
// callers of waitUntil.
func (s *Session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.notify()
}

// notify wakes the callers of waitUntil. The caller holds mu.
func (s *Session) notify() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// newHandle returns a handle for a command, a stream or a probe. The caller holds mu.
func (s *Session) newHandle() uint64 {
	s.lastHandle++
	return s.lastHandle
}

// Freeze holds back the guest's messages, and callers' commands, input and signals, until thaw is
// called. It is for the last commit of a VM: whatever took effect after that commit would be lost,
// or would happen twice.
func (s *Session) Freeze() (thaw func()) {
	var wasFrozen bool
	s.update(func() {
		wasFrozen = s.frozen
		s.frozen = true
	})
	return func() { s.update(func() { s.frozen = wasFrozen }) }
}

// maxIdentifyDelay is how long an Identify may take before the time in it counts as stale.
const maxIdentifyDelay = 250 * time.Millisecond

// Identify gives the guest the time, fresh randomness and its host name, and waits until it has
// them. With hold, the agent first stops the guest's programs permanently.
func (s *Session) Identify(ctx context.Context, hostname string, hold bool) error {
	const seedSize = 32
	answered := s.expectAnswer()
	defer answered()
	sent := time.Now()
	m := &guestproto.Identify{UnixNanos: sent.UnixNano(), Seed: make([]byte, seedSize), Hostname: hostname, Hold: hold}
	rand.Read(m.Seed)
	s.link.Send(m)
	if err := s.waitUntil(ctx, func() (bool, error) { return s.readyFor == m.UnixNanos, nil }); err != nil {
		return err
	}
	if time.Since(sent) > maxIdentifyDelay {
		s.SetClock()
	}
	return nil
}

// Identified reports whether this VM's guest has answered Identify.
func (s *Session) Identified() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.readyFor != 0
}

// SetClock sets the guest's wall clock to the host's.
func (s *Session) SetClock() { s.link.Send(&guestproto.SetClock{UnixNanos: time.Now().UnixNano()}) }
