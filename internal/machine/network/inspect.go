package network

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/ramet-vm/ramet/internal/relay"
)

// relayTCP passes bytes between the guest and a server until the connection ends.
//
// Many names may share an address. So if a rule or a secret depends on names, relayTCP reads the
// server's name from the guest's TLS hello, and judges the connection again under that name. It
// intercepts the connection if a secret goes to that name.
func (s *Stack) relayTCP(c *connection, guest guestConn, server net.Conn) {
	if !s.rules.Load().dependOnNames() {
		relay.Join(guest, server.(relay.Conn))
		return
	}
	// In some protocols the server speaks first, so its bytes must flow while the guest's hello is
	// awaited.
	earlyCopyDone := make(chan struct{})
	go func() {
		defer close(earlyCopyDone)
		if err := relay.Copy(guest, server); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.abort()
		}
	}()
	name, rewound := readHello(guest)
	// A deadline in the past stops the early copy.
	_ = server.SetReadDeadline(time.Unix(0, 1))
	takeServerBack := func() {
		<-earlyCopyDone
		_ = server.SetReadDeadline(time.Time{})
	}
	switch {
	case name != "" && !s.allowsUnderName(c, name):
		c.abort()
		relay.Abort(guest)
		<-earlyCopyDone
	case name != "" && len(s.rules.Load().secretsFor(name)) > 0:
		takeServerBack()
		s.intercept(c, name, rewound, server)
	default:
		// The early copy may be blocked on a guest that writes before it reads. So only the reading
		// of the server waits for that copy, and the guest's bytes flow at once.
		relay.Join(rewound, &delayedReader{Conn: server.(relay.Conn), wait: takeServerBack})
	}
}

// delayedReader is a connection that calls wait before its first read.
type delayedReader struct {
	relay.Conn
	wait func()
}

func (r *delayedReader) Read(p []byte) (int, error) {
	if r.wait != nil {
		r.wait()
		r.wait = nil
	}
	return r.Conn.Read(p)
}

// allowsUnderName gives c the name from its TLS hello, and reports whether the rules allow c under
// that name. If not, it records the refusal.
func (s *Stack) allowsUnderName(c *connection, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.target.name = name
	reason := s.host.judge(s.rules.Load(), c.target)
	if reason != "" {
		s.refuseLocked(c, reason)
	}
	return reason == ""
}

// replayed is the guest's connection with its reads taken from another reader, which first repeats
// the bytes that were already read.
type replayed struct {
	guestConn
	from io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.from.Read(p) }

// readOnly is a connection whose writes fail.
type readOnly struct{ replayed }

func (readOnly) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

// readHello reads the start of a connection. If that is a TLS hello with a server's name, it
// returns the name. It also returns the connection rewound, as if nothing had been read.
func readHello(guest guestConn) (name string, rewound replayed) {
	const handshakeRecord = 0x16
	first := make([]byte, 1<<10)
	// If this read fails, so does the caller's next read.
	n, _ := guest.Read(first)
	first = first[:n]
	consumed := bytes.NewBuffer(first)
	if n > 0 && first[0] == handshakeRecord {
		// crypto/tls parses the hello. The callback takes the name, and then fails the handshake on
		// purpose.
		config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = plainName(hello.ServerName)
			return nil, io.ErrClosedPipe
		}}
		hello := io.MultiReader(bytes.NewReader(first), io.TeeReader(guest, consumed))
		_, _ = tls.Server(readOnly{replayed{guest, hello}}, config).Read(make([]byte, 1))
	}
	return name, replayed{guest, io.MultiReader(consumed, guest)}
}
