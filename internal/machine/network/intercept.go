package network

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
)

// discardLog silences net/http. Its errors go to the guest, and do not belong in the daemon's log.
var discardLog = log.New(io.Discard, "", 0)

// intercept ends the guest's TLS with a certificate from the Authority, and forwards the guest's
// HTTP requests with the secrets' values in them. The requests go only to a server that proves to
// be name. intercept returns when the guest's connection ends.
func (s *Stack) intercept(c *connection, name string, guest, server net.Conn) {
	transport := s.upstream(c, name, server)
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithCancel(c.life)
	defer cancel()
	issue := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.rules.Load().Authority.Issue(name) }
	web := &http.Server{
		ErrorLog:    discardLog,
		BaseContext: func(net.Listener) context.Context { return ctx },
		TLSConfig:   &tls.Config{GetCertificate: issue},
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.forwardRequest(w, r, name, transport) }),
	}
	listener := &oneConnListener{conn: closeWatcher{Conn: guest, closed: cancel}, addr: guest.LocalAddr(), done: ctx.Done()}
	// ServeTLS always returns an error, here once the connection has ended.
	_ = web.ServeTLS(listener, "", "")
}

// upstream returns a transport to c's address that verifies the server as name. Its first
// connection is server, which is already open.
func (s *Stack) upstream(c *connection, name string, server net.Conn) *http.Transport {
	unused := make(chan net.Conn, 1)
	unused <- server
	return &http.Transport{
		TLSClientConfig:   &tls.Config{ServerName: name, RootCAs: s.host.Roots},
		ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			select {
			case conn := <-unused:
				return conn, nil
			default:
				return s.host.Dial(ctx, "tcp", c.target.addr.String())
			}
		},
	}
}

// forwardRequest sends one of the guest's requests to the server name, with the secrets' values in
// place of their placeholders. It hides the values again in the reply.
func (s *Stack) forwardRequest(w http.ResponseWriter, r *http.Request, name string, transport http.RoundTripper) {
	// A server that hosts several sites might hand a request with another Host header, and its
	// secrets, to another site.
	if plainName((&url.URL{Host: r.Host}).Hostname()) != name {
		http.Error(w, "ramet: this connection is for "+name, http.StatusMisdirectedRequest)
		return
	}
	var hidden swaps
	proxy := httputil.ReverseProxy{
		Transport:     transport,
		ErrorLog:      discardLog,
		FlushInterval: -1,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme = "https"
			p.Out.URL.Host = name
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			hidden = reveal(p.Out.Header, s.rules.Load().secretsFor(name))
			// Values cannot be found in a compressed reply. Without this header the transport asks
			// for gzip, and decompresses the reply itself.
			p.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(reply *http.Response) error {
			hidden.hideIn(reply.Header)
			if reply.StatusCode != http.StatusSwitchingProtocols && r.Method != http.MethodHead {
				reply.Body = &hider{ReadCloser: reply.Body, swaps: hidden}
				// Hiding a value changes the body's length.
				reply.ContentLength = -1
				reply.Header.Del("Content-Length")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "ramet: "+name+": "+string(hidden.hide([]byte(err.Error()))), http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r)
}

// closeWatcher is a connection that calls closed after each Close.
type closeWatcher struct {
	net.Conn
	closed func()
}

func (c closeWatcher) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// oneConnListener is a listener that yields one connection. The next Accept waits for done, and
// then fails.
type oneConnListener struct {
	conn net.Conn
	addr net.Addr
	done <-chan struct{}
}

func (l *oneConnListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConnListener) Close() error   { return nil }
func (l *oneConnListener) Addr() net.Addr { return l.addr }
