package network

import (
	"cmp"
	"context"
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
)

// docs/reference/limits.md states these limits of each stack.
const (
	maxConnections = 4096
	// maxNames is the number of addresses whose names are remembered.
	maxNames    = 1024
	maxRefusals = 64
)

// queuedPackets is how many packets may wait to be written to the guest.
const queuedPackets = 1024

var (
	// gateway is the guest's router and name server.
	gateway = netip.AddrFrom4(guestproto.Gateway)
	// hostAddr is the address at which the guest reaches the host's loopback.
	hostAddr = netip.AddrFrom4(guestproto.HostIP)
)

// Stack is one VM's network. It is safe for concurrent use.
type Stack struct {
	host *Host
	// card is nil if the VM has no network card. Every read and write then fails, which is harmless.
	card  *os.File
	link  *channel.Endpoint
	stack *stack.Stack
	// rules may be loaded at any time, but is replaced only under mu.
	rules atomic.Pointer[Rules]

	// life lasts until Close calls end. Close then waits for jobs, which counts the stack's
	// goroutines and its open connections.
	life context.Context
	end  context.CancelFunc
	jobs sync.WaitGroup

	// mu guards the fields below.
	mu sync.Mutex
	// names holds the names that resolved to each address, with the newest first.
	names *simplelru.LRU[netip.Addr, []string]
	flows map[flowID]*flow
	open  map[*connection]struct{}
	// refusals has the latest refusal of each target, with the oldest first.
	refusals []api.Refusal
	// tallies belong to the running commands, and inheritedTallies to the commands in the commit
	// that the VM started from. The keys are the commands' ids.
	tallies          map[string]*tally
	inheritedTallies map[string]tally
}

// Attach starts a stack that serves a guest's network card. Each read and write of card is one
// Ethernet frame, and the stack's Close closes it. If rules is nil, nothing is allowed.
//
// from is the state in the commit that the VM starts from. The guest's ends of the connections that
// were open in that commit fail once ResetLostConnections is called.
func (h *Host) Attach(card *os.File, from State, rules *Rules) *Stack {
	s := &Stack{
		host:             h,
		card:             card,
		flows:            map[flowID]*flow{},
		open:             map[*connection]struct{}{},
		tallies:          map[string]*tally{},
		inheritedTallies: from.Tallies,
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.rules.Store(cmp.Or(rules, &Rules{Branch: Policy{mode: api.EgressNone}}))
	// NewLRU fails only for a size that is not positive.
	s.names, _ = simplelru.NewLRU[netip.Addr, []string](maxNames, nil)
	for _, resolved := range from.Names {
		s.names.Add(resolved.Addr, resolved.Names)
	}
	for _, f := range from.Flows {
		s.flows[f.flowID] = &f
	}
	s.startProtocols()
	s.jobs.Go(s.fromGuest)
	s.jobs.Go(s.toGuest)
	return s
}

// startProtocols sets up gVisor's TCP/IP stack, which hands every new connection to acceptTCP or
// acceptUDP.
func (s *Stack) startProtocols() {
	s.link = channel.New(queuedPackets, guestproto.MTU, "")
	// Checksums are not verified. A card that offloads them leaves them unfinished, and there is no
	// wire that could corrupt a packet.
	s.link.LinkEPCapabilities = stack.CapabilityRXChecksumOffload
	s.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol, icmp.NewProtocol4},
	})
	tcpForwarder := tcp.NewForwarder(s.stack, 0, maxConnections, s.acceptTCP)
	s.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, tcpForwarder.HandlePacket)
	udpForwarder := udp.NewForwarder(s.stack, s.acceptUDP)
	s.stack.SetTransportProtocolHandler(udp.ProtocolNumber, udpForwarder.HandlePacket)

	// None of the calls below can fail on a new stack.
	_ = s.stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPSACKEnabled(true)))
	// RACK is turned off, because it mistakes the delays of a busy guest for lost packets.
	_ = s.stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPRecovery(0)))
	const nic = 1
	_ = s.stack.CreateNIC(nic, s.link)
	// The stack stands in for every address, so it must accept packets to any and send from any.
	_ = s.stack.SetPromiscuousMode(nic, true)
	_ = s.stack.SetSpoofing(nic, true)
	// It answers a ping only at an address of its own.
	own := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: tcpip.AddrFrom4(gateway.As4()).WithPrefix()}
	_ = s.stack.AddProtocolAddress(nic, own, stack.AddressProperties{})
	s.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
}

// fromGuest passes the guest's IPv4 packets to the stack, until the card is closed.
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
		if !ip.IsValid(len(ip)) {
			continue
		}
		// Only the gateway may be pinged. The stack cannot tell whether another address would answer.
		if ip.TransportProtocol() == icmp.ProtocolNumber4 && address(ip.DestinationAddress()) != gateway {
			continue
		}
		s.observe(ip)
		packet := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(ip)})
		s.link.InjectInbound(ipv4.ProtocolNumber, packet)
		packet.DecRef()
	}
}

// frameHeader is the Ethernet header of every packet to the guest: the guest's address, a made-up
// source address, and the type of IPv4.
var frameHeader = slices.Concat(guestproto.GuestMAC[:], []byte{2, 0, 0, 0, 0, 1, 0x08, 0x00})

// toGuest writes the stack's packets to the guest, until the stack is closed.
func (s *Stack) toGuest() {
	frame := slices.Clone(frameHeader)
	for packet := s.link.ReadContext(s.life); packet != nil; packet = s.link.ReadContext(s.life) {
		frame = frame[:len(frameHeader)]
		for _, part := range packet.AsSlices() {
			frame = append(frame, part...)
		}
		packet.DecRef()
		// A failed write is a lost packet, which IP allows.
		_, _ = s.card.Write(frame)
	}
}

func address(a tcpip.Address) netip.Addr { return netip.AddrFrom4(a.As4()) }

// SetRules replaces the rules, and ends the open connections that the new rules refuse.
func (s *Stack) SetRules(rules *Rules) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules.Store(rules)
	for c := range s.open {
		if !c.target.addr.IsValid() {
			continue
		}
		if reason := s.judgeLocked(c); reason != "" {
			s.refuseLocked(c, reason)
			c.abort()
		}
	}
}

// refuseLocked records why c was refused, in c and in the list that Refusals returns.
func (s *Stack) refuseLocked(c *connection, reason string) {
	c.refusal = reason
	s.listRefusalLocked(c.target.String(), reason)
}

// listRefusal tells the user of something that was refused, though the rules allow its connection.
func (s *Stack) listRefusal(what, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listRefusalLocked(what, reason)
}

func (s *Stack) listRefusalLocked(what, reason string) {
	latest := api.Refusal{Target: what, Reason: reason, Time: time.Now().UTC()}
	s.refusals = slices.DeleteFunc(s.refusals, func(old api.Refusal) bool { return old.Target == latest.Target })
	s.refusals = append(s.refusals, latest)
	s.refusals = s.refusals[max(0, len(s.refusals)-maxRefusals):]
}

// Refusals returns the latest refusal of each target, leaving out those before the given time.
func (s *Stack) Refusals(after time.Time) []api.Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.refusals), func(r api.Refusal) bool { return r.Time.Before(after) })
}

// Close ends every connection, and waits until all the stack's goroutines have returned.
func (s *Stack) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	_ = s.card.Close()
	// A handshake that the guest leaves unanswered ends only when its endpoint is closed. Another
	// may begin just after the endpoints were closed, so they are closed again until all jobs have
	// ended.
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
		case <-time.After(100 * time.Millisecond):
		}
	}
	s.stack.Destroy()
	s.link.Close()
}
