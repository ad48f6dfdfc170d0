package network

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// probePatience is how long the stack goes on probing a flow whose guest does not answer.
const probePatience = time.Minute

// flowID is the two ends of a connection, as the guest sees them.
type flowID struct {
	Guest  netip.AddrPort `json:"guest"`
	Remote netip.AddrPort `json:"remote"`
}

// flow is a TCP connection that the guest may believe to be open. Commits keep flows so that the
// stack of a later VM can reset them. Stack.mu guards every flow.
type flow struct {
	flowID
	// Seq and Ack are the numbers in the last segment that the guest sent.
	Seq uint32 `json:"seq"`
	Ack uint32 `json:"ack"`

	// starting is true during the handshake.
	starting bool
	// firstProbed is when the first probe was sent, or zero if none was.
	firstProbed time.Time
	// endpoint is the stack's end of the connection. It is nil before the handshake has succeeded,
	// and for a flow that comes from a commit.
	endpoint tcpip.Endpoint
}

func (f *flow) inState(states ...tcp.EndpointState) bool {
	return f.endpoint != nil && slices.Contains(states, tcp.EndpointState(f.endpoint.State()))
}

// finished reports whether the guest has acknowledged the flow's end.
func (f *flow) finished() bool { return f.inState(tcp.StateTimeWait, tcp.StateClose) }

// lost reports whether the flow has ended in the stack, though the guest may not know that.
func (f *flow) lost() bool { return f.endpoint == nil && !f.starting || f.inState(tcp.StateError) }

// observe notes the sequence numbers in a packet from the guest, and forgets a flow that the guest
// resets.
func (s *Stack) observe(ip header.IPv4) {
	segment := header.TCP(ip.Payload())
	if ip.TransportProtocol() != tcp.ProtocolNumber || ip.FragmentOffset() != 0 || len(segment) < header.TCPMinimumSize {
		return
	}
	id := flowID{
		Guest:  netip.AddrPortFrom(address(ip.SourceAddress()), segment.SourcePort()),
		Remote: netip.AddrPortFrom(address(ip.DestinationAddress()), segment.DestinationPort()),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch f := s.flows[id]; {
	case f == nil:
	case segment.Flags().Contains(header.TCPFlagRst):
		delete(s.flows, id)
	case segment.Flags().Contains(header.TCPFlagAck):
		f.Seq, f.Ack = segment.SequenceNumber(), segment.AckNumber()
	}
}

// track returns the record of a flow whose handshake is about to start.
func (s *Stack) track(id flowID) *flow {
	s.mu.Lock()
	defer s.mu.Unlock()
	// ResetLostConnections drops the flows that have ended, but it runs only after a pause, and a
	// machine may go long without pausing.
	if len(s.flows) > 2*maxConnections {
		maps.DeleteFunc(s.flows, func(_ flowID, f *flow) bool { return f.finished() || f.lost() })
	}
	s.flows[id] = &flow{flowID: id, starting: true}
	return s.flows[id]
}

// ResetLostConnections makes the guest's ends of lost connections fail at once. These are the
// connections that were open in the VM's commit, or that ended while the VM was paused.
//
// It sends each a keep-alive. The guest acknowledges it, and the stack answers that with a reset
// whose sequence number the guest accepts. A commit may come in between, so the flow is kept until
// the guest answers a later keep-alive with a reset of its own.
func (s *Stack) ResetLostConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var probes [][]byte
	for id, f := range s.flows {
		if f.lost() {
			probes = append(probes, f.keepAlive())
			if f.firstProbed.IsZero() {
				f.firstProbed = time.Now()
			}
		}
		if f.lost() && time.Since(f.firstProbed) > probePatience || f.finished() {
			delete(s.flows, id)
		}
	}
	if len(probes) > 0 && s.life.Err() == nil {
		s.jobs.Go(func() {
			for _, frame := range probes {
				// The write fails only once the VM has ended.
				_, _ = s.card.Write(frame)
			}
		})
	}
}

// keepAlive returns an Ethernet frame with a TCP keep-alive from the flow's remote end.
func (f *flow) keepAlive() []byte {
	const size = header.IPv4MinimumSize + header.TCPMinimumSize
	frame := slices.Concat(frameHeader, make([]byte, size))
	from, to := tcpip.AddrFrom4(f.Remote.Addr().As4()), tcpip.AddrFrom4(f.Guest.Addr().As4())
	ip := header.IPv4(frame[len(frameHeader):])
	ip.Encode(&header.IPv4Fields{TotalLength: size, TTL: 64, Protocol: uint8(tcp.ProtocolNumber), SrcAddr: from, DstAddr: to})
	ip.SetChecksum(^ip.CalculateChecksum())
	segment := header.TCP(ip.Payload())
	segment.Encode(&header.TCPFields{
		SrcPort: f.Remote.Port(),
		DstPort: f.Guest.Port(),
		// A keep-alive repeats the last byte that the guest has acknowledged.
		SeqNum:     f.Ack - 1,
		AckNum:     f.Seq,
		DataOffset: header.TCPMinimumSize,
		Flags:      header.TCPFlagAck,
		WindowSize: 1024,
	})
	pseudoHeader := header.PseudoHeaderChecksum(tcp.ProtocolNumber, from, to, header.TCPMinimumSize)
	segment.SetChecksum(^segment.CalculateChecksum(pseudoHeader))
	return frame
}
