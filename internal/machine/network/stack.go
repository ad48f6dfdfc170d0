package network

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/icmp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// docs/limits.md states these.
const (
	maxConnections = 4096
	maxNames       = 1024 // addresses whose names are remembered
	maxRefusals    = 64
)

var (
	gateway  = netip.AddrFrom4(guestproto.Gateway)
	hostAddr = netip.AddrFrom4(guestproto.HostIP)
)

const stateVersion = 1

// State is what a commit keeps of a stack.
type State struct {
	Version int       `json:"version"`
	Names   []learned `json:"names,omitempty"` // oldest first
	Flows   []flow    `json:"flows,omitempty"`
	// Tallies are those of the running commands, by their ids.
	Tallies map[string]tally `json:"tallies,omitempty"`
}

// learned is the names whose lookups gave an address, newest first.
type learned struct {
	Addr  netip.Addr `json:"addr"`
	Names []string   `json:"names"`
}

// ParseState reads what Encode returned.
func ParseState(data []byte) (s State, err error) {
	if len(data) == 0 {
		return s, nil
	}
	if err = json.Unmarshal(data, &s); s.Version > stateVersion {
		return s, fmt.Errorf("%w: network state version %d", seal.ErrNewer, s.Version)
	} else if err != nil {
		return s, fmt.Errorf("%w: the network's state: %w", seal.ErrDamaged, err)
	}
	return s, nil
}

// Stack is one VM's network. It is safe for concurrent use.
type Stack struct {
	host  *Host
	card  *os.File // nil fails every call
	link  *channel.Endpoint
	stack *stack.Stack
	rules atomic.Pointer[Rules]

	life context.Context
	end  context.CancelFunc
	jobs sync.WaitGroup

	mu       sync.Mutex
	names    *simplelru.LRU[netip.Addr, []string]
	flows    map[flowID]*flow
	open     map[*connection]struct{}
	refusals []api.Refusal
	tallies  map[string]*tally // by command
	earlier  map[string]tally  // from the commit
}

// Attach serves a card, each read and write of which is one Ethernet frame. The
// stack closes it. Without rules, nothing is allowed.
// Connections that were open in from fail once Probe is called.
func (h *Host) Attach(card *os.File, from State, rules *Rules) *Stack {
	s := &Stack{host: h, card: card, link: channel.New(1024, guestproto.MTU, ""), flows: map[flowID]*flow{}, open: map[*connection]struct{}{}, tallies: map[string]*tally{}, earlier: from.Tallies}
	s.life, s.end = context.WithCancel(context.Background())
	s.rules.Store(cmp.Or(rules, &Rules{Branch: Policy{mode: api.EgressNone}}))
	s.names, _ = simplelru.NewLRU[netip.Addr, []string](maxNames, nil) // fails only for a size of 0
	for _, l := range from.Names {
		s.names.Add(l.Addr, l.Names)
	}
	for _, f := range from.Flows {
		s.flows[f.flowID] = &f
	}
	// A card that offloads its checksums leaves them unfinished, and no wire is in between.
	s.link.LinkEPCapabilities = stack.CapabilityRXChecksumOffload
	s.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol, icmp.NewProtocol4},
	})
	s.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(s.stack, 0, maxConnections, s.acceptTCP).HandlePacket)
	s.stack.SetTransportProtocolHandler(udp.ProtocolNumber, udp.NewForwarder(s.stack, s.acceptUDP).HandlePacket)
	// The stack stands in for every address. None of these calls can fail on a new one.
	const nic = 1
	_ = s.stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPSACKEnabled(true)))
	// RACK takes the pauses of a busy guest for losses.
	_ = s.stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPRecovery(0)))
	_ = s.stack.CreateNIC(nic, s.link)
	_ = s.stack.SetPromiscuousMode(nic, true)
	_ = s.stack.SetSpoofing(nic, true)
	s.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	s.jobs.Go(s.fromGuest)
	s.jobs.Go(s.toGuest)
	return s
}

func (s *Stack) fromGuest() {
	frame := make([]byte, header.EthernetMinimumSize+1<<16)
	for {
		n, err := s.card.Read(frame)
		if err != nil {
			return
		}
		if n < header.EthernetMinimumSize || header.Ethernet(frame).Type() != ipv4.ProtocolNumber {
			continue
		}
		ip := header.IPv4(frame[header.EthernetMinimumSize:n])
		if !ip.IsValid(len(ip)) || ip.TransportProtocol() == icmp.ProtocolNumber4 && address(ip.DestinationAddress()) != gateway {
			continue // the stack would answer a ping for any address
		}
		s.observe(ip)
		packet := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(ip)})
		s.link.InjectInbound(ipv4.ProtocolNumber, packet)
		packet.DecRef()
	}
}

// frameHeader comes before every packet to the guest. Its source is no card's.
var frameHeader = slices.Concat(guestproto.GuestMAC[:], []byte{2, 0, 0, 0, 0, 1, 0x08, 0x00})

func (s *Stack) toGuest() {
	frame := slices.Clone(frameHeader)
	for packet := s.link.ReadContext(s.life); packet != nil; packet = s.link.ReadContext(s.life) {
		frame = frame[:len(frameHeader)]
		for _, part := range packet.AsSlices() {
			frame = append(frame, part...)
		}
		packet.DecRef()
		_, _ = s.card.Write(frame) // a network may lose packets
	}
}

func address(a tcpip.Address) netip.Addr { return netip.AddrFrom4(a.As4()) }

// SetRules also ends the connections that rules do not allow.
func (s *Stack) SetRules(rules *Rules) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules.Store(rules)
	for c := range s.open {
		if !c.target.addr.IsValid() {
			continue
		}
		if why := s.host.judge(rules, c.target); why != "" {
			s.refuseLocked(c, why)
			c.abort()
		}
	}
}

func (s *Stack) refuseLocked(c *connection, why string) {
	c.refused = why
	r := api.Refusal{Target: c.target.String(), Reason: why, Time: time.Now().UTC()}
	s.refusals = append(slices.DeleteFunc(s.refusals, func(old api.Refusal) bool { return old.Target == r.Target }), r)
	s.refusals = s.refusals[max(0, len(s.refusals)-maxRefusals):]
}

// Refusals returns the latest, each target once, that came after a time.
func (s *Stack) Refusals(after time.Time) []api.Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.refusals), func(r api.Refusal) bool { return r.Time.Before(after) })
}

// Capture returns the state for a commit.
func (s *Stack) Capture() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{Version: stateVersion, Tallies: map[string]tally{}}
	for id, t := range s.tallies {
		if sum := s.sum(t); len(sum) > 0 {
			state.Tallies[id] = sum
		}
	}
	for _, addr := range s.names.Keys() {
		names, _ := s.names.Peek(addr)
		state.Names = append(state.Names, learned{addr, names})
	}
	for _, f := range s.flows {
		if !f.finished() {
			state.Flows = append(state.Flows, *f)
		}
	}
	return state
}

// Encode returns nothing until the network is used.
func (s State) Encode() []byte {
	if len(s.Names)+len(s.Flows)+len(s.Tallies) == 0 {
		return nil
	}
	data, _ := json.Marshal(s) // its fields all can be
	return data
}

// Close ends every connection, and waits for that.
func (s *Stack) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	_ = s.card.Close()
	// A handshake that the guest left unanswered ends only with its endpoint.
	ended := make(chan struct{})
	go func() {
		s.jobs.Wait()
		close(ended)
	}()
	for waiting := true; waiting; {
		s.stack.Close()
		select {
		case <-ended:
			waiting = false
		case <-time.After(100 * time.Millisecond): // one may have begun since
		}
	}
	s.stack.Destroy()
	s.link.Close()
}
