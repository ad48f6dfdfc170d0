// Package peer is how a fleet's hosts talk to each other: HTTP, over TLS in which
// each side proves that it has the fleet's secret.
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
	serverName = "ramet-peer"
	dialLimit  = 3 * time.Second
)

// Net is one host's end. It is safe for concurrent use.
type Net struct {
	tls       *tls.Config
	transport *http.Transport
}

// New derives the one certificate that all hosts have.
func New(secret []byte) (*Net, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, "peer", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{serverName}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	only := x509.NewCertPool()
	only.AddCert(leaf)
	n := &Net{tls: &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, MinVersion: tls.VersionTLS13,
		ServerName: serverName, RootCAs: only, ClientCAs: only, ClientAuth: tls.RequireAndVerifyClientCert,
	}}
	n.transport = &http.Transport{DialTLSContext: n.dial, MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute, DisableCompression: true}
	return n, nil
}

func (n *Net) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: dialLimit}, Config: n.tls}).DialContext(ctx, network, address)
}

// Close closes the connections that are idle.
func (n *Net) Close() error {
	n.transport.CloseIdleConnections()
	return nil
}

// Listen lets only the fleet's hosts through a listener.
func (n *Net) Listen(l net.Listener) net.Listener { return tls.NewListener(l, n.tls) }

func unreachable(ctx context.Context, to api.Host, err error) error {
	if api.CodeOf(context.Cause(ctx)) != "" {
		return context.Cause(ctx)
	}
	return api.Errorf(api.CodeUnavailable, "host %s does not answer: %v", to.ID, err).
		WithHint("Try again. If it is lost, other hosts take its branches once its lease ends. `ramet fleet ls` lists the hosts.")
}

// Forward passes a request on, with a change to its header, and the reply back. That
// may be a stream or a tunnel. After an error, nothing was written.
func (n *Net) Forward(w http.ResponseWriter, r *http.Request, to api.Host, change func(http.Header)) (err error) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1, which is all that is served, can
	(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "https", to.Address, r.URL.RawQuery
			change(p.Out.Header)
		},
		Transport: n.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = unreachable(r.Context(), to, cause) },
	}).ServeHTTP(w, r)
	// In full duplex, net/http cannot read the next request after one whose body is left unread.
	if err != nil {
		w.Header().Set("Connection", "close")
	} else {
		_ = r.Body.Close() // the reply has gone out
	}
	return err
}

// Tunnel opens a route whose connection becomes a byte stream, which ends with ctx.
func (n *Net) Tunnel(ctx context.Context, to api.Host, path string, header http.Header) (_ net.Conn, err error) {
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
	req.Header["Connection"], req.Header["Upgrade"] = []string{"Upgrade"}, []string{api.StreamProtocol}
	var resp *http.Response
	replies := bufio.NewReader(conn)
	if err = req.Write(conn); err == nil {
		resp, err = http.ReadResponse(replies, req)
	}
	if err != nil {
		return nil, unreachable(ctx, to, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return nil, refusal(ctx, to, resp)
	}
	return tunnel{conn, replies}, nil
}

// tunnel also gives what was read along with the reply.
type tunnel struct {
	net.Conn
	rest *bufio.Reader
}

func (t tunnel) Read(p []byte) (int, error) { return t.rest.Read(p) }
