package engine

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// docs/limits.md states these.
const (
	// slowAfter is how long a call may wait for its client, in all, before it counts as slow.
	slowAfter = time.Second
	// stalledAfter is how long a client may move no byte before it can be cut off.
	stalledAfter = 30 * time.Second
	// maxSlow is how many slow calls of one kind an org may have, beside those in its slots.
	maxSlow = 8
)

var errStalled = api.Errorf(api.CodeRateLimited, "the client moved no data for %v, while the org had too many slow transfers", stalledAfter).
	WithHint("Try again, and read or send without stopping.")

// slots bounds the calls of one kind that take much memory, and keeps slow clients from
// holding up the others. A call that turns out slow gives its slot up, and goes on in a
// slow lane. That is bounded too. When it is full, a stalled client is cut off to make room.
type slots struct {
	free tokens

	mu   sync.Mutex // guards slow, and the fields of every slot
	slow map[*slot]bool
}

// slot is one call's place. Its reader or writer is for one goroutine at a time.
type slot struct {
	of      *slots
	endCall context.CancelCauseFunc // nil for a call that has no client

	give         func()        // frees the slot; nil once that is done
	waited       time.Duration // for the client, before waitingSince
	waitingSince time.Time     // zero unless the call waits for its client now
	timer        *time.Timer   // runs while it waits and has the slot
}

func newSlots(n int) *slots {
	return &slots{free: make(tokens, n), slow: map[*slot]bool{}}
}

// take waits for a slot, which the caller must release.
func (s *slots) take(ctx context.Context) (*slot, error) {
	give, err := s.free.take(ctx)
	if err != nil {
		return nil, err
	}
	endCall, _ := ctx.Value(endCallKey{}).(context.CancelCauseFunc)
	return &slot{of: s, endCall: endCall, give: give}, nil
}

func (s *slot) release() {
	s.of.mu.Lock()
	defer s.of.mu.Unlock()
	delete(s.of.slow, s)
	s.vacate()
}

// vacate is called under mu.
func (s *slot) vacate() {
	if s.give != nil {
		s.give()
		s.give = nil
	}
}

// awaitClient calls move, which reads from the client or writes to it, and times that.
func (s *slot) awaitClient(move func([]byte) (int, error), p []byte) (int, error) {
	s.of.mu.Lock()
	s.waitingSince = time.Now()
	if s.give != nil {
		s.timer = time.AfterFunc(slowAfter-s.waited, s.moveToSlowLane)
	}
	s.of.mu.Unlock()

	n, err := move(p)

	s.of.mu.Lock()
	defer s.of.mu.Unlock()
	s.waited += time.Since(s.waitingSince)
	s.waitingSince = time.Time{}
	if s.timer != nil {
		s.timer.Stop()
	}
	return n, err
}

// moveToSlowLane frees the slot of a call that waits for its client. While the lane has
// no room, it tries again for as long as the call waits.
func (s *slot) moveToSlowLane() {
	s.of.mu.Lock()
	defer s.of.mu.Unlock()
	if s.give == nil || s.waitingSince.IsZero() {
		return
	}
	if len(s.of.slow) >= maxSlow && !s.of.cutOffStalled() {
		s.timer.Reset(slowAfter)
		return
	}
	s.of.slow[s] = true
	s.vacate()
}

// cutOffStalled ends one slow call whose client has stalled, and reports whether there was one.
// It is called under mu.
func (s *slots) cutOffStalled() bool {
	for call := range s.slow {
		if call.endCall != nil && !call.waitingSince.IsZero() && time.Since(call.waitingSince) >= stalledAfter {
			call.endCall(errStalled)
			delete(s.slow, call)
			return true
		}
	}
	return false
}

// clientStream is a client's side of a call, as a reader or as a writer.
type clientStream struct {
	slot *slot
	move func([]byte) (int, error)
}

func (c clientStream) Read(p []byte) (int, error)  { return c.slot.awaitClient(c.move, p) }
func (c clientStream) Write(p []byte) (int, error) { return c.slot.awaitClient(c.move, p) }

// reader and writer return the client's stream, through which the slot learns of its pace.
func (s *slot) reader(client io.Reader) io.Reader { return clientStream{s, client.Read} }
func (s *slot) writer(client io.Writer) io.Writer { return clientStream{s, client.Write} }
