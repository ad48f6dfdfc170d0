package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/plaintext"
)

// listenTCP opens the listeners for which the Config gives an address. startTLS must follow before
// they are served.
func (d *Daemon) listenTCP(ctx context.Context) (err error) {
	cfg := d.cfg
	if cfg.TLS.enabled() && cfg.Listen == "" && cfg.E2B == "" {
		return api.Errorf(api.CodeInvalidRequest, "TLS is for --listen and --e2b").WithHint("Add --listen :7700.")
	}
	if err := cfg.TLS.check(); err != nil {
		return err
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

// listenForHTTP is listenAt for a listener that takes keys. It refuses an address on which those
// would arrive in the clear.
func (d *Daemon) listenForHTTP(ctx context.Context, flag, address, example string) (net.Listener, error) {
	// listenAt deals with an address that is empty or malformed.
	host, _, err := net.SplitHostPort(address)
	if err == nil && !plaintext.IsLoopback(host) && !d.cfg.TLS.enabled() {
		if !d.cfg.AllowPlaintext {
			return nil, plaintext.Refusal(fmt.Sprintf("%s %s would take keys from the network in the clear", flag, address),
				"Add --tls for a certificate that Ramet makes, or --tls-cert and --tls-key for your own.")
		}
		d.log.Info("serving plain HTTP beyond the loopback, as --allow-plaintext permits", "address", address)
	}
	return d.listenAt(ctx, flag, address, example)
}

// apiURL returns the URL by which clients reach the --listen address, or "" if there is none.
func (d *Daemon) apiURL() string {
	if d.apiListener == nil {
		return ""
	}
	address := tcpAddress(d.apiListener)
	origin := d.originOf(address, d.usesTLS())
	if name := d.nameForClients(address.IP); name != "" {
		origin.Host = net.JoinHostPort(name, strconv.Itoa(address.Port))
	}
	return origin.String()
}

// nameForClients returns the name by which other computers probably know this host. It returns "" if
// the listener's own address will do.
func (d *Daemon) nameForClients(listensOn net.IP) string {
	if i := slices.IndexFunc(d.cfg.TLS.Names, isExactName); i >= 0 {
		return d.cfg.TLS.Names[i]
	}
	if !listensOn.IsUnspecified() {
		return ""
	}
	if d.usesTLS() {
		return d.certificate.mainName()
	}
	name, _ := os.Hostname()
	return name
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
		if !d.certificate.covers(host) {
			host = cmp.Or(d.certificate.mainName(), host)
		}
	}
	return &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.Itoa(address.Port))}
}
