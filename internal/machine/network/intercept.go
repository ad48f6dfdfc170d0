package network

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/network/sniff"
)

const (
	// handshakePatience is how long a server may take over a TLS handshake.
	handshakePatience = time.Minute
	// freshTime is how long a new connection to a server waits for the guest's first request.
	freshTime = 3 * time.Second
)

var errNeedsCertificate = errors.New("the server demands a client's certificate")

// interception decrypts one of the guest's TLS connections to a secret's host. The guest gets a
// certificate from the Authority, and the server must prove to the host that it has the name.
type interception struct {
	stack *Stack
	c     *connection
	name  string
	// protocols are those to offer to the server. After the first handshake, it is the one agreed on.
	protocols []string
	// dialPlain makes a new connection to the server, without TLS.
	dialPlain func() (stream, error)
}

// intercept serves a connection to a secret's host until it ends.
//
// If the connection could never carry the secret, served is false, and the guest has noticed nothing.
// The guest then talks to the server itself, just as it would without the secret.
func (in *inspection) intercept(hello sniff.Hello) (served bool, _ error) {
	httpProtocols := slices.DeleteFunc(slices.Clone(hello.Protocols), func(p string) bool { return p != "h2" && p != "http/1.1" })
	if len(httpProtocols) == 0 && len(hello.Protocols) > 0 {
		return false, nil
	}
	plain, err := in.server.take(in.valve)
	if err != nil {
		return false, err
	}
	ic := &interception{stack: in.stack, c: in.c, name: hello.Name, protocols: httpProtocols, dialPlain: in.router.dial}
	server, err := ic.firstHandshake(plain)
	if err != nil {
		in.stack.listRefusal("to send secrets to "+hello.Name, err.Error())
		return false, nil
	}
	defer server.Close()
	ic.serve(takeGuest(in.guest, in.valve), server)
	return true, nil
}

// handshake starts TLS with the server, and closes the connection if that fails. asked is true if the
// server asked for a client's certificate. It gets none, since only the guest has the key to one.
func (ic *interception) handshake(plain stream) (server *tls.Conn, asked bool, err error) {
	server = tls.Client(plain, &tls.Config{
		ServerName: ic.name,
		RootCAs:    ic.stack.host.Roots,
		NextProtos: ic.protocols,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			asked = true
			return new(tls.Certificate), nil
		},
	})
	defer limitTime(plain, handshakePatience)()
	if err := server.HandshakeContext(ic.c.life); err != nil {
		_ = plain.Close()
		return nil, asked, err
	}
	return server, asked, nil
}

// firstHandshake also finds out which protocol the server speaks, and whether it will talk to a client
// that has no certificate.
func (ic *interception) firstHandshake(plain stream) (*tls.Conn, error) {
	started := time.Now()
	server, asked, err := ic.handshake(plain)
	if err != nil {
		return nil, err
	}
	agreed := server.ConnectionState().NegotiatedProtocol
	ic.protocols = slices.DeleteFunc(ic.protocols, func(p string) bool { return p != agreed })
	if !asked {
		return server, nil
	}
	// In TLS 1.3 a server objects to the missing certificate one round trip after the handshake. The
	// read may take bytes that are meant for the guest, so this connection is not used again.
	const leeway = 100 * time.Millisecond
	limitTime(server, 2*time.Since(started)+leeway)
	_, err = server.Read(make([]byte, 1))
	_ = server.Close()
	if err != nil && !os.IsTimeout(err) {
		return nil, errNeedsCertificate
	}
	return ic.dial()
}

// dial makes a new TLS connection to the server.
func (ic *interception) dial() (*tls.Conn, error) {
	plain, err := ic.dialPlain()
	if err != nil {
		return nil, err
	}
	server, _, err := ic.handshake(plain)
	return server, err
}

// serve ends the guest's TLS, and returns when the guest's connection has ended.
func (ic *interception) serve(encrypted stream, server *tls.Conn) {
	authority := ic.stack.rules.Load().Authority
	guest := tls.Server(encrypted, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return authority.Issue(ic.name) },
		NextProtos:     ic.protocols,
	})
	defer guest.Close()
	if guest.HandshakeContext(ic.c.life) != nil {
		return
	}
	if len(ic.protocols) > 0 {
		ic.serveRequests(guest, server)
		return
	}
	// No protocol was agreed on, so only the guest's first bytes show whether it speaks HTTP. In a
	// protocol such as IMAP the server speaks before that.
	up := newUpstream(guest, server, func() (stream, error) { return ic.dial() }, func(error) { ic.c.abort() })
	valve := sniff.NewValve(guest, up, func() bool { return true })
	protocol, err := valve.Recognize()
	switch {
	case err != nil || protocol == sniff.Other:
		up.finish(valve, err)
	case protocol != sniff.HTTP1:
		up.finish(valve, ic.stack.checkNameless(ic.c, "another protocol inside TLS"))
	default:
		if unused, err := up.take(valve); err == nil {
			ic.serveRequests(takeGuest(guest, valve), unused)
		}
	}
}

// serveRequests forwards the guest's requests, first over a connection that is already open.
func (ic *interception) serveRequests(guest, server stream) {
	unused := make(chan stream, 1)
	unused <- server
	// A server may drop a connection that stays idle, and the first request on it would then fail.
	defer time.AfterFunc(freshTime, func() {
		select {
		case stale := <-unused:
			_ = stale.Close()
		default:
		}
	}).Stop()
	transport := ic.stack.host.newTransport()
	defer transport.CloseIdleConnections()
	transport.ForceAttemptHTTP2 = true
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
		select {
		case conn := <-unused:
			return conn, nil
		default:
			return ic.dial()
		}
	}
	serveHTTP(ic.c.life, guest, func(w http.ResponseWriter, r *http.Request) { ic.serveRequest(w, r, transport) })
}

// serveRequest forwards one request, with the secrets' values in place of their placeholders.
func (ic *interception) serveRequest(w http.ResponseWriter, r *http.Request, transport http.RoundTripper) {
	name := parseSite(r.Host).name
	r = r.Clone(r.Context())
	revealed := reveal(r.Header, ic.stack.rules.Load().secretsFor(ic.name))
	if revealed.holdsValue && name != ic.name {
		// A server with several sites would hand the values to the site that the request names.
		ic.stack.listRefusal("to send secrets of "+ic.name, fmt.Sprintf("the request is for %.253q", name))
		refuseRequest(w, ic.name)
		return
	}
	if ic.stack.checkSite(ic.c, name, "a request") != nil {
		refuseRequest(w, ic.name)
		return
	}
	for _, misplaced := range revealed.misplaced {
		ic.stack.listRefusal(misplaced.Target, misplaced.Reason)
	}
	if revealed.holdsValue {
		// Values could not be found in compressed frames.
		r.Header.Del("Sec-WebSocket-Extensions")
	}
	r.URL.Scheme = "https"
	r.URL.Host = ic.name
	forwarder{
		transport:  transport,
		hidden:     revealed.hidden,
		mustSearch: revealed.holdsValue,
		cutShort:   func(err error) { ic.stack.listRefusal("the rest of a reply from "+ic.name, err.Error()) },
	}.forward(w, r)
}
