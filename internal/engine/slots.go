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
	// stalledAfter is how long a client may move no byte before its earlier pace no longer counts.
	stalledAfter = 30 * time.Second
	// maxSlow is how many slow calls of one kind an org may have, beside those in its slots.
	maxSlow = 8
)

var errSlowest = api.Errorf(api.CodeRateLimited, "the org had too many slow transfers, and the slowest was cut off to make room for another call").
	WithHint("Try again when fewer are under way, and read or send without stopping.")

// slots bounds the calls of one kind that take much memory, and keeps slow clients from
// holding up the others. A call that turns out slow gives its slot up, and goes on in a
// slow lane. That is bounded too. When it is full, a slow call keeps its slot only until
// another call needs one, and then the slowest client is cut off.
type slots struct {
	free tokens

	mu     sync.Mutex // guards what follows, and the fields of every slot
	demand int        // the calls that have a slot or wait for one
	slow   map[*slot]bool
}

// slot is one call's place. Its reader or writer is for one goroutine at a time.
type slot struct {
	of      *slots
	endCall context.CancelCauseFunc // nil for a call that has no client

	give         func()        // frees the slot; nil once that is done
	moved        int64         // bytes, to or from the client
	waited       time.Duration // for the client, before waitingSince
	waitingSince time.Time     // zero unless the call waits for its client now
	timer        *time.Timer   // runs while it waits and has the slot
}

func newSlots(n int) *slots {
	return &slots{free: make(tokens, n), slow: map[*slot]bool{}}
}

// take waits for a slot, which the caller must release.
func (s *slots) take(ctx context.Context) (*slot, error) {
	s.addDemand(1)
	give, err := s.free.take(ctx)
	if err != nil {
		s.addDemand(-1)
		return nil, err
	}
	endCall, _ := ctx.Value(endCallKey{}).(context.CancelCauseFunc)
	return &slot{of: s, endCall: endCall, give: give}, nil
}

func (s *slots) addDemand(calls int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand += calls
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
		s.of.demand--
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
	s.moved += int64(n)
	s.waited += time.Since(s.waitingSince)
	s.waitingSince = time.Time{}
	if s.timer != nil {
		s.timer.Stop()
	}
	return n, err
}

// moveToSlowLane frees the slot of a call that waits for its client. While the lane is full
// and no call needs the slot, it tries again for as long as the call waits.
func (s *slot) moveToSlowLane() {
	s.of.mu.Lock()
	defer s.of.mu.Unlock()
	if s.give == nil || s.waitingSince.IsZero() {
		return
	}
	s.of.slow[s] = true
	if len(s.of.slow) > maxSlow {
		slowest, needed := s.of.slowest(), s.of.demand > cap(s.of.free)
		if !needed || slowest == nil {
			delete(s.of.slow, s)
			s.timer.Reset(slowAfter)
			return
		}
		slowest.endCall(errSlowest)
		delete(s.of.slow, slowest)
	}
	s.vacate()
}

// slowest returns the call in the slow lane whose client has the lowest pace, of those that
// wait for their clients now and can be cut off. It is called under mu.
func (s *slots) slowest() (slowest *slot) {
	for call := range s.slow {
		if call.endCall == nil || call.waitingSince.IsZero() {
			continue
		}
		if slowest == nil || call.pace() < slowest.pace() {
			slowest = call
		}
	}
	return slowest
}

// pace returns the bytes that the client has moved for each second that the call waited for it,
// or 0 if it has stalled. It is called under mu, while the call waits.
func (s *slot) pace() float64 {
	waiting := time.Since(s.waitingSince)
	if waiting >= stalledAfter {
		return 0
	}
	// One byte is added so that, of two clients that have moved nothing, the earlier is the slower.
	return float64(s.moved+1) / (s.waited + waiting).Seconds()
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
