package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// certificateCheck is how soon a renewed certificate is served.
const certificateCheck = time.Minute

// listenTCP opens the listeners that were asked for.
func (d *Daemon) listenTCP(ctx context.Context) (err error) {
	cfg := d.cfg
	secure := cfg.TLSCert != "" || cfg.TLSKey != ""
	if secure && (cfg.TLSCert == "" || cfg.TLSKey == "" || cfg.Listen+cfg.E2B == "") {
		return api.Errorf(api.CodeInvalidRequest, "TLS needs --listen, --tls-cert and --tls-key").WithHint("Give all three.")
	}
	if d.ssh, err = d.listenAt(ctx, "--ssh", cfg.SSH, "127.0.0.1:2222"); err != nil {
		return err
	}
	for _, l := range []struct {
		listener               *net.Listener
		flag, address, example string
	}{{&d.public, "--listen", cfg.Listen, "127.0.0.1:7700"}, {&d.e2b, "--e2b", cfg.E2B, "127.0.0.1:7720"}} {
		switch *l.listener, err = d.listenAt(ctx, l.flag, l.address, l.example); {
		case *l.listener == nil:
		case secure:
			*l.listener, err = d.addTLS(*l.listener)
		case !(*l.listener).Addr().(*net.TCPAddr).IP.IsLoopback():
			d.log.Warn("keys and data cross the network in the clear, without --tls-cert and --tls-key")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listenAt returns nil for an empty address.
func (d *Daemon) listenAt(ctx context.Context, flag, address, example string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, api.Errorf(api.CodePortUnavailable, "%v", err).WithHint("Give %s a free address, such as %s.", flag, example)
	}
	d.closers = append(d.closers, func() error {
		_ = listener.Close() // its server may have
		return nil
	})
	return listener, nil
}

// addTLS offers HTTP/1.1 alone, whose connections can become byte streams.
func (d *Daemon) addTLS(plain net.Listener) (net.Listener, error) {
	pair, err := tls.LoadX509KeyPair(d.cfg.TLSCert, d.cfg.TLSKey)
	if err != nil {
		return nil, api.Errorf(api.CodeInvalidRequest, "cannot use the certificate: %v", err).WithHint("Give a PEM certificate chain, and its key.")
	}
	var mu sync.Mutex
	current, read := &pair, time.Now()
	return tls.NewListener(plain, &tls.Config{NextProtos: []string{"http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(read) > certificateCheck {
			read = time.Now()
			if pair, err := tls.LoadX509KeyPair(d.cfg.TLSCert, d.cfg.TLSKey); err == nil {
				current = &pair
			} else {
				d.log.Warn("cannot read the certificate again, and keep the old one", "error", err)
			}
		}
		return current, nil
	}}), nil
}

// url returns that of the listener for keys, or "".
func (d *Daemon) url() string {
	switch {
	case d.public == nil:
		return ""
	case d.cfg.TLSCert != "":
		return "https://" + d.public.Addr().String()
	}
	return "http://" + d.public.Addr().String()
}

// listenOnLoopback takes the first free port of a range.
func listenOnLoopback(ctx context.Context, first, last int) (listener net.Listener, err error) {
	for port := first; port <= last && listener == nil; port++ {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	}
	return listener, err
}

// originOf gives a listener a host that a client can open, and will trust. One from a flag may have TLS.
func (d *Daemon) originOf(address *net.TCPAddr, fromFlag bool) *url.URL {
	scheme, host := "http", address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	if fromFlag && d.cfg.TLSCert != "" {
		scheme = "https"
		if pair, err := tls.LoadX509KeyPair(d.cfg.TLSCert, d.cfg.TLSKey); err == nil && pair.Leaf.VerifyHostname(host) != nil {
			if i := slices.IndexFunc(pair.Leaf.DNSNames, func(name string) bool { return !strings.HasPrefix(name, "*") }); i >= 0 {
				host = pair.Leaf.DNSNames[i]
			}
		}
	}
	return &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.Itoa(address.Port))}
}
