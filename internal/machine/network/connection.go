package network

import (
	"context"
	"net/netip"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// connection is a TCP connection, UDP conversation or lookup that the guest asked for, whether or
// not it was allowed.
type connection struct {
	protocol string
	// target is zero for a connection to the stack's own name server. Its address never changes
	// after admit, and Stack.mu guards the rest.
	target target
	// lookedUp holds the names that the guest had looked up for the address, with the newest first.
	lookedUp []string
	// nameless is empty while the target's name is all that the guest can be talking to. Otherwise it
	// says what the guest sent that could be for any site at the address. Stack.mu guards it.
	nameless string
	// refusal says why the rules refused or ended the connection, or is empty. Stack.mu guards it.
	refusal string
	// tallies are those of the commands that were running when the connection was opened.
	tallies []*tally
	// sent and received count bytes from the guest's point of view.
	sent, received atomic.Int64

	// life ends when abort is called or the stack closes. Both are nil unless the connection was
	// admitted.
	life  context.Context
	abort context.CancelFunc
}

// flowOf returns a connection's ends. The stack stands in for the remote host, so its local end is
// the guest's remote end.
func flowOf(id stack.TransportEndpointID) flowID {
	return flowID{
		Guest:  netip.AddrPortFrom(address(id.RemoteAddress), id.RemotePort),
		Remote: netip.AddrPortFrom(address(id.LocalAddress), id.LocalPort),
	}
}

// admit decides whether the guest may connect to an address. It returns nil if not. Otherwise the
// caller must pass the connection to finish when it has ended.
func (s *Stack) admit(protocol string, to netip.AddrPort) *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &connection{protocol: protocol}
	var reason string
	if to != netip.AddrPortFrom(gateway, dnsPort) {
		c.tallies = s.runningTalliesLocked()
		c.lookedUp, _ = s.names.Get(to.Addr())
		c.target, reason = s.judgeAddress(to, c.lookedUp)
	}
	if reason == "" && protocol == "udp" && c.target.standIn {
		reason = "only the host's proxy can find it, and that carries no UDP"
	}
	if reason == "" && len(s.open) >= maxConnections {
		reason = "the machine has too many connections"
	}
	if reason != "" {
		s.refuseLocked(c, reason)
		c.addToTalliesLocked()
		return nil
	}
	if s.life.Err() != nil {
		return nil
	}
	c.life, c.abort = context.WithCancel(s.life)
	s.open[c] = struct{}{}
	s.jobs.Add(1)
	return c
}

// judgeAddress returns the target for an address that the guest connects to, and why it is refused,
// or "" if it is allowed.
//
// The guest may mean any of the names that resolved to the address, so one allowed name is enough.
func (s *Stack) judgeAddress(to netip.AddrPort, names []string) (target, string) {
	t := target{addr: to, standIn: len(names) > 0 && s.host.Proxy != nil && standIns.Contains(to.Addr())}
	if to.Addr() == hostAddr {
		t.addr = netip.AddrPortFrom(loopback, to.Port())
	}
	if len(names) == 0 {
		names = []string{""}
	}
	return s.judgeUnderAny(t, names)
}

// judgeUnderAny returns t under the first of the names that is allowed. If all are refused, it
// returns t under the first name, and the reason.
func (s *Stack) judgeUnderAny(t target, names []string) (_ target, reason string) {
	for i, name := range names {
		t.name = name
		refusal := s.host.judge(s.rules.Load(), t)
		if refusal == "" {
			return t, ""
		}
		if i == 0 {
			reason = refusal
		}
	}
	t.name = names[0]
	return t, reason
}

// finish forgets a connection that admit returned, and adds it to its tallies.
func (s *Stack) finish(c *connection) {
	c.abort()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, c)
	c.addToTalliesLocked()
	s.jobs.Done()
}
