// Package peer carries the traffic between a fleet's hosts. That is HTTP over TLS, in which each side
// proves that it knows the fleet's secret.
//
// Start with New. A Method is a typed call to another host, Net.Forward passes on a user's request,
// and Net.Tunnel opens a byte stream.
package peer

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/ramet-vm/ramet/api"
)

const (
	// serverName is the name in the certificate that all hosts share.
	serverName = "ramet-peer"

	dialTimeout         = 3 * time.Second
	maxIdleConnsPerHost = 32
)

// Net makes and accepts one host's connections to the other hosts. It is safe for concurrent use.
type Net struct {
	tls       *tls.Config
	transport *http.Transport
}

// New returns a Net that talks only to hosts with the same secret. Every host derives the same
// certificate from the secret, and trusts no other certificate.
func New(secret []byte) (*Net, error) {
	certificate, err := deriveCertificate(secret)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate.Leaf)
	n := &Net{tls: &tls.Config{
		Certificates: []tls.Certificate{certificate},
		MinVersion:   tls.VersionTLS13,
		ServerName:   serverName,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}}
	n.transport = &http.Transport{
		DialTLSContext:      n.dial,
		MaxIdleConnsPerHost: maxIdleConnsPerHost,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
	return n, nil
}

// deriveCertificate returns a self-signed certificate that depends only on the secret, and never expires.
func deriveCertificate(secret []byte) (tls.Certificate, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, "peer", ed25519.SeedSize)
	if err != nil {
		return tls.Certificate{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		DNSNames:     []string{serverName},
		NotAfter:     time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}

func (n *Net) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: n.tls}
	return dialer.DialContext(ctx, network, address)
}

// Close closes the connections that are idle.
func (n *Net) Close() error {
	n.transport.CloseIdleConnections()
	return nil
}

// Listen wraps a listener so that only the fleet's hosts can complete a connection.
func (n *Net) Listen(l net.Listener) net.Listener { return tls.NewListener(l, n.tls) }

// unreachable returns the user's error for a host that did not answer. If ctx was cancelled with a
// cause that has a code, that cause is the better explanation and is returned instead.
func unreachable(ctx context.Context, to api.Host, err error) error {
	if cause := context.Cause(ctx); api.CodeOf(cause) != "" {
		return cause
	}
	return api.Errorf(api.CodeUnavailable, "host %s does not answer: %v", to.ID, err).
		WithHint("Try again. If it is lost, other hosts take its branches once its lease ends. `ramet fleet ls` lists the hosts.")
}

// Forward sends a request on to another host, after editHeader has changed its header, and copies
// the reply to w. The reply may be a stream or a tunnel. If Forward returns an error, it has written
// no reply, and the caller must.
func (n *Net) Forward(w http.ResponseWriter, r *http.Request, to api.Host, editHeader func(http.Header)) error {
	// This cannot fail, because only HTTP/1 is served and it supports full duplex.
	_ = http.NewResponseController(w).EnableFullDuplex()
	var failure error
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme = "https"
			p.Out.URL.Host = to.Address
			p.Out.URL.RawQuery = r.URL.RawQuery
			editHeader(p.Out.Header)
		},
		Transport: n.transport,
		// A negative interval flushes after every write.
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) {
			failure = unreachable(r.Context(), to, cause)
		},
	}
	proxy.ServeHTTP(w, r)

	// In full duplex, net/http cannot read the next request on a connection while this request's
	// body is left unread. Either the connection or the body must therefore be closed.
	if failure != nil {
		w.Header().Set("Connection", "close")
		return failure
	}
	// The reply has gone out, so an error here has nobody to go to.
	_ = r.Body.Close()
	return nil
}

// Tunnel posts to a path on another host, and upgrades the connection to a byte stream. It adds the
// fields for the upgrade to header. The connection is closed when ctx ends, even if Tunnel has failed.
func (n *Net) Tunnel(ctx context.Context, to api.Host, path string, header http.Header) (net.Conn, error) {
	conn, err := n.dial(ctx, "tcp", to.Address)
	if err != nil {
		return nil, unreachable(ctx, to, err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+to.Address+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header = header
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", api.StreamProtocol)
	if err := req.Write(conn); err != nil {
		return nil, unreachable(ctx, to, err)
	}
	reader := bufio.NewReader(conn)
	resp, err := http.ReadResponse(reader, req)
	if err != nil {
		return nil, unreachable(ctx, to, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return nil, refusal(ctx, to, resp)
	}
	return tunnel{Conn: conn, reader: reader}, nil
}

// tunnel is an upgraded connection. It reads through the reader that parsed the HTTP reply, since
// that reader may already hold the stream's first bytes.
type tunnel struct {
	net.Conn
	reader *bufio.Reader
}

func (t tunnel) Read(p []byte) (int, error) { return t.reader.Read(p) }
