package network

import (
	"context"
	"net"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// stream is one end of a TCP connection, or of TLS over one.
type stream interface {
	net.Conn
	CloseWrite() error
}

// guestConn is the guest's side of a TCP connection.
type guestConn struct {
	counted
	endpoint tcpip.Endpoint
}

func (g guestConn) CloseWrite() error { return g.Conn.(*gonet.TCPConn).CloseWrite() }

// acceptTCP serves one TCP connection from the guest until it ends.
//
// It completes the guest's handshake only after the server has accepted, so that a closed port looks
// closed to the guest. That cannot be done if the route depends on what the guest is going to speak.
func (s *Stack) acceptTCP(r *tcp.ForwarderRequest) {
	id := flowOf(r.ID())
	c := s.admit("tcp", id.Remote)
	if c == nil {
		r.Complete(true)
		return
	}
	defer s.finish(c)
	var server stream
	if c.target.addr.IsValid() && !s.host.mayUseProxy(c.target) {
		var err error
		if server, err = s.host.dial(c.life, route{to: c.target}); err != nil {
			r.Complete(true)
			return
		}
		defer server.Close()
	}
	guest, ok := s.shakeHands(c, r)
	if !ok {
		return
	}
	defer guest.Close()
	stopWatching := context.AfterFunc(c.life, guest.endpoint.Abort)
	if c.target.addr.IsValid() {
		s.relayTCP(c, guest, server)
	} else {
		s.serveDNSOverTCP(c.life, guest)
	}
	if !stopWatching() {
		// The reset must come before Close, which would end the connection cleanly.
		guest.endpoint.Abort()
	}
}

// shakeHands completes the guest's handshake, and tracks the new flow.
func (s *Stack) shakeHands(c *connection, r *tcp.ForwarderRequest) (_ guestConn, ok bool) {
	var events waiter.Queue
	f := s.track(flowOf(r.ID()))
	endpoint, failure := r.CreateEndpoint(&events)
	r.Complete(failure != nil)
	s.mu.Lock()
	f.endpoint = endpoint
	f.starting = false
	s.mu.Unlock()
	if failure != nil {
		return guestConn{}, false
	}
	// Without keep-alives, a connection that the guest has forgotten would stay open for ever.
	endpoint.SocketOptions().SetKeepAlive(true)
	return guestConn{counted: counted{Conn: gonet.NewTCPConn(&events, endpoint), of: c}, endpoint: endpoint}, true
}
