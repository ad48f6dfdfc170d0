package network

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// probePatience is how long a guest is probed that drops the probes.
const probePatience = time.Minute

type flowID struct {
	Guest  netip.AddrPort `json:"guest"`
	Remote netip.AddrPort `json:"remote"`
}

// flow is a TCP connection that the guest may take to be open.
type flow struct {
	flowID
	// Those of the guest's last segment.
	Seq uint32 `json:"seq"`
	Ack uint32 `json:"ack"`

	starting bool           // its handshake is under way
	probed   time.Time      // when it first was, if ever
	endpoint tcpip.Endpoint // nil if it was open in the commit
}

func (f *flow) is(states ...tcp.EndpointState) bool {
	return f.endpoint != nil && slices.Contains(states, tcp.EndpointState(f.endpoint.State()))
}

// finished reports whether the guest has acknowledged the flow's end.
func (f *flow) finished() bool { return f.is(tcp.StateTimeWait, tcp.StateClose) }

// lost reports whether it has ended here, and the guest may not know.
func (f *flow) lost() bool { return f.endpoint == nil && !f.starting || f.is(tcp.StateError) }

// observe notes where the guest is in a flow.
func (s *Stack) observe(ip header.IPv4) {
	segment := header.TCP(ip.Payload())
	if ip.TransportProtocol() != tcp.ProtocolNumber || ip.FragmentOffset() != 0 || len(segment) < header.TCPMinimumSize {
		return
	}
	id := flowID{
		netip.AddrPortFrom(address(ip.SourceAddress()), segment.SourcePort()),
		netip.AddrPortFrom(address(ip.DestinationAddress()), segment.DestinationPort()),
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
	if len(s.flows) > 2*maxConnections { // a machine may go long without a pause
		maps.DeleteFunc(s.flows, func(_ flowID, f *flow) bool { return f.finished() || f.lost() })
	}
	s.flows[id] = &flow{flowID: id, starting: true}
	return s.flows[id]
}

// Probe has the connections that ended while the guest stood still fail at once.
// Each gets a keep-alive, whose answer the stack meets with a reset that fits. A
// commit may come before that, so it is kept until the guest resets a later one.
func (s *Stack) Probe() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var probes [][]byte
	for id, f := range s.flows {
		if f.lost() {
			probes, f.probed = append(probes, f.keepAlive()), cmp.Or(f.probed, time.Now())
		}
		if f.lost() && time.Since(f.probed) > probePatience || f.finished() {
			delete(s.flows, id)
		}
	}
	if len(probes) > 0 && s.life.Err() == nil {
		s.jobs.Go(func() {
			for _, frame := range probes {
				_, _ = s.card.Write(frame) // fails only once the VM has ended
			}
		})
	}
}

func (f *flow) keepAlive() []byte {
	const size = header.IPv4MinimumSize + header.TCPMinimumSize
	frame := slices.Concat(frameHeader, make([]byte, size))
	from, to := tcpip.AddrFrom4(f.Remote.Addr().As4()), tcpip.AddrFrom4(f.Guest.Addr().As4())
	ip := header.IPv4(frame[len(frameHeader):])
	ip.Encode(&header.IPv4Fields{TotalLength: size, TTL: 64, Protocol: uint8(tcp.ProtocolNumber), SrcAddr: from, DstAddr: to})
	ip.SetChecksum(^ip.CalculateChecksum())
	segment := header.TCP(ip.Payload())
	segment.Encode(&header.TCPFields{
		SrcPort: f.Remote.Port(), DstPort: f.Guest.Port(), SeqNum: f.Ack - 1, AckNum: f.Seq,
		DataOffset: header.TCPMinimumSize, Flags: header.TCPFlagAck, WindowSize: 1024,
	})
	segment.SetChecksum(^segment.CalculateChecksum(header.PseudoHeaderChecksum(tcp.ProtocolNumber, from, to, header.TCPMinimumSize)))
	return frame
}
