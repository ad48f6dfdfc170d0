package network

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/ramet-vm/ramet/internal/relay"
)

// udpIdle is how long a quiet UDP conversation keeps its socket on the host.
const udpIdle = time.Minute

// connection is one that was let out.
type connection struct {
	target target // zero for the stack's own name server; guarded by Stack.mu
	life   context.Context
	abort  context.CancelFunc

	protocol       string
	tallies        []*tally // of the commands that ran when it was opened
	refused        string   // why it was ended, if the rules did; guarded by Stack.mu
	sent, received atomic.Int64
}

func identify(id stack.TransportEndpointID) flowID {
	return flowID{netip.AddrPortFrom(address(id.RemoteAddress), id.RemotePort), netip.AddrPortFrom(address(id.LocalAddress), id.LocalPort)}
}

// admit returns nil for a connection that is refused, and otherwise one that
// must be dismissed.
func (s *Stack) admit(protocol string, to netip.AddrPort) *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, why := &connection{protocol: protocol}, ""
	if to != netip.AddrPortFrom(gateway, 53) {
		names, _ := s.names.Get(to.Addr())
		if to.Addr() == hostAddr {
			to = netip.AddrPortFrom(loopback, to.Port())
		}
		c.tallies = slices.Collect(maps.Values(s.tallies))
		// Any of its names may be the one that the guest means. A refusal tells of the newest.
		c.target.addr = to
		if len(names) == 0 {
			names = []string{""}
		}
		for _, c.target.name = range slices.Backward(names) {
			if why = s.host.judge(s.rules.Load(), c.target); why == "" {
				break
			}
		}
	}
	if why == "" && len(s.open) >= maxConnections {
		why = "the machine has too many connections"
	}
	if why != "" {
		s.refuseLocked(c, why)
		c.settle()
	}
	if why != "" || s.life.Err() != nil {
		return nil
	}
	c.life, c.abort = context.WithCancel(s.life)
	s.open[c] = struct{}{}
	s.jobs.Add(1)
	return c
}

func (s *Stack) dismiss(c *connection) {
	c.abort()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, c)
	c.settle()
	s.jobs.Done()
}

// guestConn is the guest's side of a TCP connection.
type guestConn struct {
	counted
	endpoint tcpip.Endpoint
}

func (g guestConn) CloseWrite() error { return g.Conn.(*gonet.TCPConn).CloseWrite() }

// SetLinger is for relay.Abort.
func (g guestConn) SetLinger(int) error {
	g.endpoint.Abort()
	return nil
}

// acceptTCP answers the guest only once the server has, so that a port which is
// closed looks closed.
func (s *Stack) acceptTCP(r *tcp.ForwarderRequest) {
	id := identify(r.ID())
	c := s.admit("tcp", id.Remote)
	if c == nil {
		r.Complete(true)
		return
	}
	defer s.dismiss(c)
	var server net.Conn
	if c.target.addr.IsValid() {
		var err error
		if server, err = s.host.Dial(c.life, "tcp", c.target.addr.String()); err != nil {
			r.Complete(true)
			return
		}
		defer server.Close()
		defer context.AfterFunc(c.life, func() { relay.Abort(server.(relay.Conn)) })()
	}
	var events waiter.Queue
	f := s.track(id)
	endpoint, failure := r.CreateEndpoint(&events)
	r.Complete(failure != nil)
	s.mu.Lock()
	f.endpoint, f.starting = endpoint, false
	s.mu.Unlock()
	if failure != nil {
		return
	}
	// Without this, a guest that forgets the connection would leave it open for good.
	endpoint.SocketOptions().SetKeepAlive(true)
	guest := guestConn{counted{gonet.NewTCPConn(&events, endpoint), c}, endpoint}
	defer guest.Close()
	defer context.AfterFunc(c.life, endpoint.Abort)()
	if server == nil {
		s.serveNamesTCP(c.life, guest)
	} else {
		s.carry(c, guest, server)
	}
}

func (s *Stack) acceptUDP(r *udp.ForwarderRequest) (handled bool) {
	c := s.admit("udp", identify(r.ID()).Remote)
	if c == nil {
		return false
	}
	var events waiter.Queue
	endpoint, failure := r.CreateEndpoint(&events)
	if failure != nil {
		s.dismiss(c)
		return false
	}
	go func() {
		defer s.dismiss(c)
		guest := gonet.NewUDPConn(&events, endpoint)
		defer guest.Close()
		defer context.AfterFunc(c.life, endpoint.Close)()
		if !c.target.addr.IsValid() {
			s.serveNamesUDP(c.life, guest)
		} else if server, err := s.host.Dial(c.life, "udp", c.target.addr.String()); err == nil {
			joinUDP(counted{guest, c}, server)
		}
	}()
	return true
}

// joinUDP closes both once either fails, or neither has spoken for a while.
func joinUDP(a, b net.Conn) {
	end := func() { _, _ = a.Close(), b.Close() }
	idle := time.AfterFunc(udpIdle, end)
	defer idle.Stop()
	pass := func(to, from net.Conn) {
		defer end()
		for datagram := make([]byte, 1<<16); ; idle.Reset(udpIdle) {
			n, err := from.Read(datagram)
			if err != nil {
				return
			}
			_, _ = to.Write(datagram[:n]) // a network may lose packets
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(a, b) })
	pass(b, a)
	back.Wait()
}
