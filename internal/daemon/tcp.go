package daemon

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// certificateCheck is how soon a renewed certificate is served.
const certificateCheck = time.Minute

// listenTCP opens the listeners that were asked for.
func (d *Daemon) listenTCP(ctx context.Context) (err error) {
	cfg := d.cfg
	open := func(flag, address, example string) (net.Listener, error) {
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
	secure := cfg.TLSCert != "" || cfg.TLSKey != ""
	if secure && (cfg.TLSCert == "" || cfg.TLSKey == "" || cfg.Listen == "") {
		return api.Errorf(api.CodeInvalidRequest, "TLS needs --listen, --tls-cert and --tls-key").WithHint("Give all three.")
	}
	if d.ssh, err = open("--ssh", cfg.SSH, "127.0.0.1:2222"); err != nil {
		return err
	}
	if d.public, err = open("--listen", cfg.Listen, "127.0.0.1:7700"); d.public == nil {
		return err
	}
	if secure {
		return d.addTLS()
	}
	if !d.public.Addr().(*net.TCPAddr).IP.IsLoopback() {
		d.log.Warn("keys and data cross the network in the clear, without --tls-cert and --tls-key")
	}
	return nil
}

// addTLS offers HTTP/1.1 alone, whose connections can become byte streams.
func (d *Daemon) addTLS() error {
	pair, err := tls.LoadX509KeyPair(d.cfg.TLSCert, d.cfg.TLSKey)
	if err != nil {
		return api.Errorf(api.CodeInvalidRequest, "cannot use the certificate: %v", err).WithHint("Give a PEM certificate chain, and its key.")
	}
	var mu sync.Mutex
	current, read := &pair, time.Now()
	d.public = tls.NewListener(d.public, &tls.Config{NextProtos: []string{"http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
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
	}})
	return nil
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
