package admission

import (
	"context"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/caller"
)

const (
	// slowAfter is how long a call may wait for its client, in all, before it counts as slow.
	slowAfter = time.Second
	// stalledAfter is how long a client may move no byte before its earlier pace no longer counts.
	stalledAfter = 30 * time.Second
	// maxSlow is how many slow calls of one kind an org may have, beside the calls in its slots.
	maxSlow = 8
)

var errSlowest = api.Errorf(api.CodeRateLimited, "the org had too many slow transfers, and the slowest was cut off to make room for another call").
	WithHint("Try again when fewer are under way, and read or send without stopping.")

// Slots bounds the calls of one kind that take much memory, and keeps slow clients from
// holding up the others. A call that turns out slow gives its slot up, and goes on in a
// slow lane, which is bounded too. When that lane is full, a slow call keeps its slot only
// until another call needs one, and then the slowest client is cut off.
type Slots struct {
	size int
	free *semaphore.Weighted

	// mu guards the fields below, and the changing fields of every Slot.
	mu     sync.Mutex
	demand int // The number of calls that have a slot or wait for one.
	slow   map[*Slot]bool
}

// Slot is one call's place. Its reader or writer is for one goroutine at a time.
type Slot struct {
	slots   *Slots
	endCall context.CancelCauseFunc // Nil for a call that has no client.

	vacated      bool          // The call has ended, or has moved to the slow lane.
	movedBytes   int64         // The bytes sent to or read from the client.
	waited       time.Duration // The time spent waiting for the client before waitingSince.
	waitingSince time.Time     // Zero unless the call waits for its client now.
	timer        *time.Timer   // Runs while the call waits and has not vacated.
}

// NewSlots returns Slots for size calls at a time.
func NewSlots(size int) *Slots {
	return &Slots{size: size, free: semaphore.NewWeighted(int64(size)), slow: map[*Slot]bool{}}
}

// Take waits for a slot, which the caller must release.
func (s *Slots) Take(ctx context.Context) (*Slot, error) {
	s.addDemand(1)
	if s.free.Acquire(ctx, 1) != nil {
		s.addDemand(-1)
		return nil, context.Cause(ctx)
	}
	return &Slot{slots: s, endCall: caller.CutOff(ctx)}, nil
}

func (s *Slots) addDemand(calls int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand += calls
}

// Release ends the call's use of its slot or of the slow lane.
func (s *Slot) Release() {
	s.slots.mu.Lock()
	defer s.slots.mu.Unlock()
	delete(s.slots.slow, s)
	s.vacate()
}

// vacate frees the slot for another call. The caller holds Slots.mu.
func (s *Slot) vacate() {
	if s.vacated {
		return
	}
	s.vacated = true
	s.slots.free.Release(1)
	s.slots.demand--
}

// awaitClient calls move, which reads from the client or writes to it, and times that.
func (s *Slot) awaitClient(move func([]byte) (int, error), p []byte) (int, error) {
	s.slots.mu.Lock()
	s.waitingSince = time.Now()
	if !s.vacated {
		s.timer = time.AfterFunc(slowAfter-s.waited, s.moveToSlowLane)
	}
	s.slots.mu.Unlock()

	n, err := move(p)

	s.slots.mu.Lock()
	defer s.slots.mu.Unlock()
	s.movedBytes += int64(n)
	s.waited += time.Since(s.waitingSince)
	s.waitingSince = time.Time{}
	if s.timer != nil {
		s.timer.Stop()
	}
	return n, err
}

// moveToSlowLane frees the slot of a call that waits for its client. While the lane is full
// and no call needs the slot, it tries again for as long as the call waits.
func (s *Slot) moveToSlowLane() {
	all := s.slots
	all.mu.Lock()
	defer all.mu.Unlock()
	if s.vacated || s.waitingSince.IsZero() {
		return
	}
	all.slow[s] = true
	if len(all.slow) > maxSlow {
		slowest := all.slowest()
		if all.demand <= all.size || slowest == nil {
			delete(all.slow, s)
			s.timer.Reset(slowAfter)
			return
		}
		slowest.endCall(errSlowest)
		delete(all.slow, slowest)
	}
	s.vacate()
}

// slowest returns the call in the slow lane whose client has the lowest pace, among the calls that
// wait for their clients now and can be cut off. The caller holds mu.
func (s *Slots) slowest() (slowest *Slot) {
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
// or 0 if it has stalled. The caller holds Slots.mu, and the call is waiting.
func (s *Slot) pace() float64 {
	waiting := time.Since(s.waitingSince)
	if waiting >= stalledAfter {
		return 0
	}
	// One byte is added so that, of two clients that have moved nothing, the earlier is the slower.
	return float64(s.movedBytes+1) / (s.waited + waiting).Seconds()
}

// clientStream is a client's side of a call, as a reader or as a writer.
type clientStream struct {
	slot *Slot
	move func([]byte) (int, error)
}

func (c clientStream) Read(p []byte) (int, error)  { return c.slot.awaitClient(c.move, p) }
func (c clientStream) Write(p []byte) (int, error) { return c.slot.awaitClient(c.move, p) }

// Reader wraps the stream from the client, so that the slot learns the client's pace.
func (s *Slot) Reader(client io.Reader) io.Reader { return clientStream{s, client.Read} }

// Writer wraps the stream to the client, so that the slot learns the client's pace.
func (s *Slot) Writer(client io.Writer) io.Writer { return clientStream{s, client.Write} }
