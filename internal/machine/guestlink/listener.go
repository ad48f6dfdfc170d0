package guestlink

import (
	"context"
	"errors"
	"io"
	"net/netip"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// ErrCannotListen means that the guest's agent is older than guestproto.ListenVersion.
var ErrCannotListen = errors.New("the guest's agent cannot listen")

// Listener is a socket in the guest whose connections the host takes. It ends with its VM, and a
// machine that is loaded from a commit closes it. One goroutine may call Accept while another calls
// Close.
type Listener struct {
	// Port is the port that the guest listens at, or 0 for a Unix socket.
	Port uint16

	session  *Session
	stream   *guestproto.Stream
	messages *guestproto.Job
}

// Listen has the guest listen where m says. It fills in m's Service, and is otherwise like Open.
func (s *Session) Listen(ctx context.Context, m guestproto.StreamOpen) (*Listener, error) {
	if s.protocol < guestproto.ListenVersion {
		return nil, ErrCannotListen
	}
	answered := s.expectAnswer()
	defer answered()
	m.Service = guestproto.ServiceListen
	stream, err := s.Open(ctx, m)
	if err != nil {
		return nil, err
	}
	stopClosing := context.AfterFunc(ctx, func() { _ = stream.Close() })
	defer stopClosing()
	messages := guestproto.NewJob(stream)
	listening, err := guestproto.Next[*guestproto.Listening](messages)
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return &Listener{Port: listening.Port, session: s, stream: stream, messages: messages}, nil
}

// Accept waits for a connection, and returns it with the address that it comes from, which is not
// valid for a Unix socket. After an error the listener is of no more use.
func (l *Listener) Accept(ctx context.Context) (*guestproto.Stream, netip.AddrPort, error) {
	incoming, err := guestproto.Next[*guestproto.Incoming](l.messages)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	// A hostile guest could announce connections forever, and acknowledge none of the answers.
	if cleared := l.session.link.Backlog(); cleared != nil {
		select {
		case <-cleared:
		case <-l.stream.Done():
			return nil, netip.AddrPort{}, io.ErrClosedPipe
		case <-ctx.Done():
			return nil, netip.AddrPort{}, context.Cause(ctx)
		}
	}
	address, _ := netip.AddrFromSlice(incoming.Address)
	conn, err := l.session.Open(ctx, guestproto.StreamOpen{Service: guestproto.ServiceAccept, Listener: l.stream.Handle()})
	return conn, netip.AddrPortFrom(address, incoming.Port), err
}

// Close interrupts Accept. The guest stops listening before it handles any later message.
func (l *Listener) Close() { _ = l.stream.Close() }
