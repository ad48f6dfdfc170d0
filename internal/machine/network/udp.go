package network

import (
	"context"
	"net"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/ramet-vm/ramet/internal/machine/network/sniff"
)

// udpIdle is how long a quiet UDP conversation keeps its socket on the host.
const udpIdle = time.Minute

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
		if c.target.addr.IsValid() {
			s.relayUDP(c, guest)
		} else {
			s.serveDNSOverUDP(c.life, guest)
		}
	}()
	return true
}

// relayUDP passes datagrams between the guest and a server, until the conversation falls idle.
func (s *Stack) relayUDP(c *connection, guest net.Conn) {
	server, err := s.host.Dial(c.life, "udp", c.target.addr.String())
	if err != nil {
		return
	}
	checkQUIC := sync.OnceValue(func() error { return s.checkNameless(c, "QUIC") })
	joinUDP(counted{quicGuard{guest, checkQUIC}, c}, server)
}

// quicGuard is the guest's side of a UDP conversation. QUIC encrypts its hello, so it could be for any
// site at the address. A read of a QUIC packet fails if check does.
type quicGuard struct {
	net.Conn
	check func() error
}

func (g quicGuard) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if sniff.IsQUIC(p[:n]) {
		err = g.check()
	}
	return n, err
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
