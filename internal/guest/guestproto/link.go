package guestproto

import (
	"fmt"
	"slices"
	"sync"
)

const (
	// sendWindow bounds what WaitRoom lets a sender keep for resending.
	sendWindow = 512 << 10
	// backlog bounds the same for streams and input. They have windows of their own, but
	// a hostile guest could open those without acknowledging anything.
	backlog = 8 << 20
	// ackAfter is how much may arrive before an acknowledgement is sent by
	// itself. Below it, acknowledgements ride on messages.
	ackAfter = sendWindow / 4
)

// LinkState is all that one end of a link must keep across a cut. The host's
// is stored in every commit, and the agent's is in the guest's memory.
type LinkState struct {
	// Key is chosen by the host at boot, at random and not 0. It keeps a user's
	// bytes from passing for a hello.
	Key      uint64   `json:"key,string"`
	Received uint64   `json:"received"` // the last message that took effect here
	Acked    uint64   `json:"acked"`    // the last one that took effect there
	Unacked  [][]byte `json:"unacked"`  // the encoded messages after Acked
}

// Link is one end of an ordered, exactly-once stream of messages that outlives
// its connections. It is safe for concurrent use, with one Conn at a time.
type Link struct {
	mu      sync.Mutex
	changed sync.Cond
	state   LinkState
	unacked int           // bytes of state.Unacked, as frames
	owed    int           // bytes received since the last acknowledgement went out
	room    chan struct{} // nil unless someone waits for Backlog to end
}

// NewLink returns a link that carries on from state.
func NewLink(state LinkState) *Link {
	state.Unacked = slices.Clone(state.Unacked)
	l := &Link{state: state}
	l.changed.L = &l.mu
	for _, payload := range state.Unacked {
		l.unacked += frameOverhead + len(payload)
	}
	return l
}

// State returns a copy of the link's state.
func (l *Link) State() LinkState {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.state
	state.Unacked = slices.Clone(state.Unacked)
	return state
}

// Fits reports whether m is small enough for a frame. The other end cannot tell
// a larger one from a cut, so the link would never get past it.
func Fits(m Message) bool { return len(encode(m)) <= maxPayload }

// Send queues a message that Fits. It never waits, and does not keep m.
func (l *Link) Send(m Message) {
	payload := encode(m)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Unacked = append(l.state.Unacked, payload)
	l.unacked += frameOverhead + len(payload)
	l.changed.Broadcast()
}

// WaitRoom waits until the other end has caught up enough for more bulk data.
func (l *Link) WaitRoom() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unacked >= sendWindow {
		l.changed.Wait()
	}
}

// Backlog returns nil, or if too much is unacknowledged, a channel that is closed once less is.
func (l *Link) Backlog() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unacked >= backlog && l.room == nil {
		l.room = make(chan struct{})
	}
	return l.room
}

// sent returns the number of the last message queued.
func (l *Link) sent() uint64 { return l.state.Acked + uint64(len(l.state.Unacked)) }

// acknowledge drops the messages up to seq. The caller holds mu.
func (l *Link) acknowledge(seq uint64) error {
	if seq < l.state.Acked || seq > l.sent() {
		return fmt.Errorf("%w: message %d is acknowledged, but %d to %d are outstanding", ErrViolation, seq, l.state.Acked+1, l.sent())
	}
	if n := int(seq - l.state.Acked); n > 0 {
		for _, payload := range l.state.Unacked[:n] {
			l.unacked -= frameOverhead + len(payload)
		}
		l.state.Acked, l.state.Unacked = seq, slices.Delete(l.state.Unacked, 0, n)
		l.changed.Broadcast()
		if l.room != nil && l.unacked < backlog {
			close(l.room)
			l.room = nil
		}
	}
	return nil
}
