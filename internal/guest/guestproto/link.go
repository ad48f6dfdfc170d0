package guestproto

import (
	"fmt"
	"slices"
	"sync"
)

const (
	// sendWindow is how many bytes may be unacknowledged before WaitRoom blocks.
	sendWindow = 512 << 10
	// maxBacklog is how many bytes may be unacknowledged before Backlog holds back streams, input
	// and a listener's connections. Each has a limit of its own, but a hostile guest could keep making
	// room within that limit without acknowledging any message.
	maxBacklog = 8 << 20
	// ackAfter is how many bytes may arrive before this end sends a bare acknowledgement. Until
	// then, acknowledgements only ride on messages.
	ackAfter = sendWindow / 4
)

// LinkState is everything that one end of a link must keep when its connection is cut. The host's
// state is stored in every commit, and the agent's is in the guest's memory.
type LinkState struct {
	// Key is a random number, never 0, that the host chooses at boot. It keeps a user's data from
	// passing for a hello.
	Key uint64 `json:"key,string"`
	// Received is the sequence number of the last message that took effect at this end.
	Received uint64 `json:"received"`
	// Acked is the sequence number of the last message known to have taken effect at the other end.
	Acked uint64 `json:"acked"`
	// Unacked has the encoded messages after Acked, in order.
	Unacked [][]byte `json:"unacked"`
}

// Link is one end of an ordered, exactly-once stream of messages that outlives
// its connections. It is safe for concurrent use, with one Conn at a time.
type Link struct {
	// mu guards the fields below, and some fields of the link's Conn.
	mu      sync.Mutex
	changed sync.Cond
	state   LinkState
	// unackedBytes is the size of state.Unacked as frames.
	unackedBytes int
	// bytesToAck is how much has been received since this end last sent an acknowledgement.
	bytesToAck int
	// backlogCleared is the channel that Backlog has handed out, or nil if nobody waits.
	backlogCleared chan struct{}
}

// NewLink returns a link that carries on from state.
func NewLink(state LinkState) *Link {
	state.Unacked = slices.Clone(state.Unacked)
	l := &Link{state: state}
	l.changed.L = &l.mu
	for _, payload := range state.Unacked {
		l.unackedBytes += frameOverhead + len(payload)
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

// Fits reports whether m is small enough for a frame. The receiver cannot tell an oversized frame
// from a cut stream, so the link would never get past such a message.
func Fits(m Message) bool { return len(encode(m)) <= maxPayload }

// Send queues a message, which must be small enough for Fits. It never blocks and does not retain
// m.
func (l *Link) Send(m Message) {
	payload := encode(m)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Unacked = append(l.state.Unacked, payload)
	l.unackedBytes += frameOverhead + len(payload)
	l.changed.Broadcast()
}

// WaitRoom waits until the other end has caught up enough for more bulk data.
func (l *Link) WaitRoom() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unackedBytes >= sendWindow {
		l.changed.Wait()
	}
}

// Backlog returns nil if the sender may go on. If too many bytes are unacknowledged, it returns a
// channel that is closed once the other end has caught up.
func (l *Link) Backlog() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unackedBytes >= maxBacklog && l.backlogCleared == nil {
		l.backlogCleared = make(chan struct{})
	}
	return l.backlogCleared
}

// lastQueued returns the sequence number of the newest message. The caller holds mu.
func (l *Link) lastQueued() uint64 { return l.state.Acked + uint64(len(l.state.Unacked)) }

// acknowledge drops the messages up to and including seq. The caller holds mu.
func (l *Link) acknowledge(seq uint64) error {
	if seq < l.state.Acked || seq > l.lastQueued() {
		return fmt.Errorf("%w: message %d is acknowledged, but %d to %d are outstanding",
			ErrViolation, seq, l.state.Acked+1, l.lastQueued())
	}
	count := int(seq - l.state.Acked)
	if count == 0 {
		return nil
	}
	for _, payload := range l.state.Unacked[:count] {
		l.unackedBytes -= frameOverhead + len(payload)
	}
	l.state.Acked = seq
	l.state.Unacked = slices.Delete(l.state.Unacked, 0, count)
	l.changed.Broadcast()
	if l.backlogCleared != nil && l.unackedBytes < maxBacklog {
		close(l.backlogCleared)
		l.backlogCleared = nil
	}
	return nil
}
