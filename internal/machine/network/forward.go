package network

import (
	"context"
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

// connection is a TCP connection, UDP conversation or lookup that the guest asked for, whether or
// not it was allowed.
type connection struct {
	protocol string
	// target is zero for a connection to the stack's own name server. Its address never changes
	// after admit, and Stack.mu guards its name.
	target target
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
		c.target, reason = s.judgeAddressLocked(to)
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

// judgeAddressLocked returns the target for an address that the guest connects to, and why it is
// refused, or "" if it is allowed.
//
// The guest may mean any of the names that resolved to the address, so one allowed name is enough.
// If all are refused, the target and the reason are those of the newest name.
func (s *Stack) judgeAddressLocked(to netip.AddrPort) (t target, reason string) {
	names, _ := s.names.Get(to.Addr())
	if len(names) == 0 {
		names = []string{""}
	}
	if to.Addr() == hostAddr {
		to = netip.AddrPortFrom(loopback, to.Port())
	}
	for _, name := range slices.Backward(names) {
		t = target{name: name, addr: to}
		reason = s.host.judge(s.rules.Load(), t)
		if reason == "" {
			break
		}
	}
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

// guestConn is the guest's side of a TCP connection.
type guestConn struct {
	counted
	endpoint tcpip.Endpoint
}

func (g guestConn) CloseWrite() error { return g.Conn.(*gonet.TCPConn).CloseWrite() }

// SetLinger resets the connection. relay.Abort calls it just before Close.
func (g guestConn) SetLinger(int) error {
	g.endpoint.Abort()
	return nil
}

// acceptTCP serves one TCP connection from the guest until it ends. It completes the guest's
// handshake only after the server has accepted, so that a closed port looks closed to the guest.
func (s *Stack) acceptTCP(r *tcp.ForwarderRequest) {
	id := flowOf(r.ID())
	c := s.admit("tcp", id.Remote)
	if c == nil {
		r.Complete(true)
		return
	}
	defer s.finish(c)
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
	f.endpoint = endpoint
	f.starting = false
	s.mu.Unlock()
	if failure != nil {
		return
	}
	// Without keep-alives, a connection that the guest has forgotten would stay open for ever.
	endpoint.SocketOptions().SetKeepAlive(true)
	guest := guestConn{counted: counted{Conn: gonet.NewTCPConn(&events, endpoint), of: c}, endpoint: endpoint}
	defer guest.Close()
	defer context.AfterFunc(c.life, endpoint.Abort)()
	if server == nil {
		s.serveDNSOverTCP(c.life, guest)
	} else {
		s.relayTCP(c, guest, server)
	}
}

// acceptUDP is called for the first datagram of a conversation, which it serves in a new goroutine.
// It returns false to refuse the datagram.
func (s *Stack) acceptUDP(r *udp.ForwarderRequest) (handled bool) {
	c := s.admit("udp", flowOf(r.ID()).Remote)
	if c == nil {
		return false
	}
	var events waiter.Queue
	endpoint, failure := r.CreateEndpoint(&events)
	if failure != nil {
		s.finish(c)
		return false
	}
	go func() {
		defer s.finish(c)
		guest := gonet.NewUDPConn(&events, endpoint)
		defer guest.Close()
		defer context.AfterFunc(c.life, endpoint.Close)()
		if !c.target.addr.IsValid() {
			s.serveDNSOverUDP(c.life, guest)
		} else if server, err := s.host.Dial(c.life, "udp", c.target.addr.String()); err == nil {
			joinUDP(counted{guest, c}, server)
		}
	}()
	return true
}

// joinUDP passes datagrams between a and b. It closes both when a read fails, or when neither has
// sent anything for udpIdle.
func joinUDP(a, b net.Conn) {
	end := func() { _, _ = a.Close(), b.Close() }
	idle := time.AfterFunc(udpIdle, end)
	defer idle.Stop()
	pass := func(to, from net.Conn) {
		defer end()
		datagram := make([]byte, 1<<16)
		for {
			n, err := from.Read(datagram)
			if err != nil {
				return
			}
			// A failed write is a lost datagram, which UDP allows.
			_, _ = to.Write(datagram[:n])
			idle.Reset(udpIdle)
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(a, b) })
	pass(b, a)
	back.Wait()
}
