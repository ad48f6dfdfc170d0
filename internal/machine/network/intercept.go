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
	"slices"
)

var quiet = log.New(io.Discard, "", 0) // the guest is told

// intercept ends the guest's TLS, and sends its requests on with their secrets.
// Only a server that proves to be name gets them.
func (s *Stack) intercept(c *connection, name string, guest, server net.Conn) {
	unused := make(chan net.Conn, 1)
	unused <- server
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{ServerName: name, RootCAs: s.host.Roots}, ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			select {
			case conn := <-unused:
				return conn, nil
			default:
				return s.host.Dial(ctx, "tcp", c.target.addr.String())
			}
		},
	}
	defer transport.CloseIdleConnections()
	ctx, ended := context.WithCancel(c.life)
	defer ended()
	web := &http.Server{
		ErrorLog: quiet, BaseContext: func(net.Listener) context.Context { return ctx },
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.rules.Load().Authority.Issue(name) }},
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.pass(w, r, name, transport) }),
	}
	_ = web.ServeTLS(&single{conn: closeWatcher{guest, ended}, done: ctx.Done(), addr: guest.LocalAddr()}, "", "") // it ends with the connection
}

func (s *Stack) pass(w http.ResponseWriter, r *http.Request, name string, transport http.RoundTripper) {
	// A server that is shared might hand the request to another site.
	if plainName((&url.URL{Host: r.Host}).Hostname()) != name {
		http.Error(w, "ramet: this connection is for "+name, http.StatusMisdirectedRequest)
		return
	}
	var hidden swaps
	proxy := httputil.ReverseProxy{
		Transport: transport, ErrorLog: quiet, FlushInterval: -1,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "https", name, p.In.URL.RawQuery
			hidden = reveal(p.Out.Header, slices.DeleteFunc(slices.Clone(s.rules.Load().Secrets), func(s Secret) bool { return !s.goesTo(name) }))
			p.Out.Header.Del("Accept-Encoding") // the transport then asks for gzip, and undoes it
		},
		ModifyResponse: func(reply *http.Response) error {
			if hidden.hideIn(reply.Header); reply.StatusCode != http.StatusSwitchingProtocols && r.Method != http.MethodHead {
				reply.Body, reply.ContentLength = &hider{ReadCloser: reply.Body, swaps: hidden}, -1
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

type closeWatcher struct {
	net.Conn
	closed func()
}

func (c closeWatcher) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// single is a listener with one connection.
type single struct {
	conn net.Conn
	addr net.Addr
	done <-chan struct{}
}

func (l *single) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn != nil {
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *single) Close() error   { return nil }
func (l *single) Addr() net.Addr { return l.addr }
