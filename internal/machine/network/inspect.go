package network

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/relay"
)

// carry relays a TCP connection. Many names may share an address, so where one
// matters, that of a TLS hello is judged too.
func (s *Stack) carry(c *connection, guest guestConn, server net.Conn) {
	rules := s.rules.Load()
	if len(rules.Secrets) == 0 && !slices.ContainsFunc(slices.Concat(rules.Org.allow, rules.Org.deny, rules.Branch.allow, rules.Branch.deny), func(r rule) bool { return r.name != "" }) {
		relay.Join(guest, server.(relay.Conn))
		return
	}
	// In some protocols the server speaks first.
	early := make(chan struct{})
	go func() {
		defer close(early)
		if err := relay.Copy(guest, server); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.abort()
		}
	}()
	name, rest := readHello(guest)
	_ = server.SetReadDeadline(time.Unix(0, 1))
	switch {
	case name != "" && !s.rename(c, name):
		c.abort()
		relay.Abort(guest)
		<-early
	case name != "" && slices.ContainsFunc(s.rules.Load().Secrets, func(secret Secret) bool { return secret.goesTo(name) }):
		<-early
		_ = server.SetReadDeadline(time.Time{})
		s.intercept(c, name, rest, server)
	default:
		// The copy may be waiting for a guest that writes before it reads.
		relay.Join(rest, &handedOver{Conn: server.(relay.Conn), wait: func() {
			<-early
			_ = server.SetReadDeadline(time.Time{})
		}})
	}
}

// handedOver is a connection that is read only once an earlier reader has left.
type handedOver struct {
	relay.Conn
	wait func()
}

func (h *handedOver) Read(p []byte) (int, error) {
	if h.wait != nil {
		h.wait()
		h.wait = nil
	}
	return h.Conn.Read(p)
}

// rename reports whether c is allowed under the name that it turned out to have.
func (s *Stack) rename(c *connection, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.target.name = name
	why := s.host.judge(s.rules.Load(), c.target)
	if why != "" {
		s.refuseLocked(c, why)
	}
	return why == ""
}

// replayed is a connection with another reader.
type replayed struct {
	guestConn
	from io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.from.Read(p) }

type mute struct{ replayed }

func (mute) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

// readHello returns the server's name if guest starts with a TLS hello that has
// one, and the connection as if nothing was read.
func readHello(guest guestConn) (name string, rest replayed) {
	const handshakeRecord = 0x16
	seen := make([]byte, 1<<10)
	n, _ := guest.Read(seen) // a failure comes again
	start := bytes.NewBuffer(seen[:n])
	if n > 0 && seen[0] == handshakeRecord {
		from := io.MultiReader(bytes.NewReader(seen[:n]), io.TeeReader(guest, start))
		config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = plainName(hello.ServerName)
			return nil, io.ErrClosedPipe
		}}
		_, _ = tls.Server(mute{replayed{guest, from}}, config).Read(make([]byte, 1)) // it always fails
	}
	return name, replayed{guest, io.MultiReader(start, guest)}
}
