package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// certificateReloadInterval is how often the certificate's files are read again, so that a renewed
// certificate is served without a restart.
const certificateReloadInterval = time.Minute

// listenTCP opens the listeners for which the Config gives an address.
func (d *Daemon) listenTCP(ctx context.Context) (err error) {
	cfg := d.cfg
	wantsTLS := cfg.TLSCert != "" || cfg.TLSKey != ""
	servesHTTP := cfg.Listen != "" || cfg.E2B != ""
	if wantsTLS && (cfg.TLSCert == "" || cfg.TLSKey == "" || !servesHTTP) {
		return api.Errorf(api.CodeInvalidRequest, "TLS needs --listen, --tls-cert and --tls-key").WithHint("Give all three.")
	}
	if d.sshListener, err = d.listenAt(ctx, "--ssh", cfg.SSH, "127.0.0.1:2222"); err != nil {
		return err
	}
	if d.apiListener, err = d.listenForHTTP(ctx, "--listen", cfg.Listen, "127.0.0.1:7700"); err != nil {
		return err
	}
	d.e2bListener, err = d.listenForHTTP(ctx, "--e2b", cfg.E2B, "127.0.0.1:7720")
	return err
}

// listenAt opens a listener that is closed with the daemon. It returns nil for an empty address. The
// flag and the example of an address go into the hint of an error.
func (d *Daemon) listenAt(ctx context.Context, flag, address, example string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, api.Errorf(api.CodePortUnavailable, "%v", err).
			WithHint("Give %s a free address, such as %s.", flag, example)
	}
	d.onClose(func() error {
		// The listener's server has usually closed it already.
		_ = listener.Close()
		return nil
	})
	return listener, nil
}

// listenForHTTP is listenAt, with TLS if the Config has a certificate.
func (d *Daemon) listenForHTTP(ctx context.Context, flag, address, example string) (net.Listener, error) {
	listener, err := d.listenAt(ctx, flag, address, example)
	if err != nil || listener == nil {
		return nil, err
	}
	if d.usesTLS() {
		return d.withTLS(listener)
	}
	if !tcpAddress(listener).IP.IsLoopback() {
		d.log.Warn("keys and data cross the network in the clear, without --tls-cert and --tls-key")
	}
	return listener, nil
}

// usesTLS reports whether the listeners of --listen and --e2b use TLS.
func (d *Daemon) usesTLS() bool { return d.cfg.TLSCert != "" }

// withTLS wraps a listener in TLS. It offers only HTTP/1.1, since an HTTP/2 connection cannot be
// upgraded to a byte stream.
func (d *Daemon) withTLS(plain net.Listener) (net.Listener, error) {
	current, err := d.loadCertificate()
	if err != nil {
		return nil, api.Errorf(api.CodeInvalidRequest, "cannot use the certificate: %v", err).
			WithHint("Give a PEM certificate chain, and its key.")
	}
	// mu guards current and loadedAt.
	var mu sync.Mutex
	loadedAt := time.Now()
	getCertificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loadedAt) > certificateReloadInterval {
			loadedAt = time.Now()
			if renewed, err := d.loadCertificate(); err == nil {
				current = renewed
			} else {
				d.log.Warn("cannot read the certificate again, and keep the old one", "error", err)
			}
		}
		return current, nil
	}
	return tls.NewListener(plain, &tls.Config{NextProtos: []string{"http/1.1"}, GetCertificate: getCertificate}), nil
}

func (d *Daemon) loadCertificate() (*tls.Certificate, error) {
	chain, err := textfile.Read(d.cfg.TLSCert)
	if err != nil {
		return nil, err
	}
	key, err := textfile.Read(d.cfg.TLSKey)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	return &certificate, err
}

// apiURL returns the URL of the --listen address, or "" if there is none.
func (d *Daemon) apiURL() string {
	switch {
	case d.apiListener == nil:
		return ""
	case d.usesTLS():
		return "https://" + d.apiListener.Addr().String()
	}
	return "http://" + d.apiListener.Addr().String()
}

// listenOnLoopback takes the first free port from first to last. If none is free, it returns the
// error of the last port.
func listenOnLoopback(ctx context.Context, first, last int) (listener net.Listener, err error) {
	for port := first; port <= last && listener == nil; port++ {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	}
	return listener, err
}

func tcpAddress(listener net.Listener) *net.TCPAddr { return listener.Addr().(*net.TCPAddr) }

// originOf returns a URL by which a client on this host can reach a listener's address.
func (d *Daemon) originOf(address *net.TCPAddr, secure bool) *url.URL {
	scheme := "http"
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	if secure {
		scheme = "https"
		host = d.certifiedHost(host)
	}
	return &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.Itoa(address.Port))}
}

// certifiedHost returns a host that a client will accept the certificate for. That is the given
// host if the certificate covers it, and otherwise the certificate's first name without a wildcard.
// If there is no such name, it returns the given host.
func (d *Daemon) certifiedHost(host string) string {
	certificate, err := d.loadCertificate()
	if err != nil || certificate.Leaf.VerifyHostname(host) == nil {
		return host
	}
	for _, name := range certificate.Leaf.DNSNames {
		if !strings.HasPrefix(name, "*") {
			return name
		}
	}
	return host
}
