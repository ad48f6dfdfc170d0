package daemon

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// certificateReloadInterval is how often the certificate is loaded again, so that a renewed one is
// served without a restart.
const certificateReloadInterval = time.Minute

// TLSConfig says where the listeners of --listen and --e2b get their certificate. With the zero value
// they serve plain HTTP.
type TLSConfig struct {
	// CertFile and KeyFile are the PEM files of the operator's own certificate.
	CertFile, KeyFile string
	// On asks for TLS even without those files. The daemon then makes a certificate itself.
	On bool
	// Names are further DNS names and IP addresses for a certificate that the daemon makes. They imply On.
	Names []string
}

func (c TLSConfig) hasFiles() bool { return c.CertFile != "" || c.KeyFile != "" }

func (c TLSConfig) enabled() bool { return c.On || len(c.Names) > 0 || c.hasFiles() }

func (c TLSConfig) isSelfMade() bool { return c.enabled() && !c.hasFiles() }

// check refuses settings that are incomplete or contradict one another, and files that cannot be used.
func (c TLSConfig) check() error {
	for _, name := range c.Names {
		if !isCertifiable(name) {
			return api.Errorf(api.CodeInvalidRequest, "--tls-name %.200q is neither a DNS name nor an IP address", name).
				WithHint("Write one such as ramet.example.com, *.example.com or 192.0.2.7, in ASCII and without a scheme or a port.")
		}
	}
	switch {
	case !c.hasFiles():
		return nil
	case c.CertFile == "" || c.KeyFile == "":
		return api.Errorf(api.CodeInvalidRequest, "a certificate of your own needs --tls-cert and --tls-key").
			WithHint("Give both, or give --tls alone for a certificate that Ramet makes.")
	case len(c.Names) > 0:
		return api.Errorf(api.CodeInvalidRequest, "--tls-name cannot add a name to a certificate of your own").
			WithHint("Leave out either --tls-name, or --tls-cert and --tls-key.")
	}
	_, err := c.readFiles()
	return err
}

func (c TLSConfig) readFiles() (*tls.Certificate, error) {
	chain, err := textfile.Read(c.CertFile)
	if err != nil {
		return nil, errUnusableCertificate(err)
	}
	key, err := textfile.Read(c.KeyFile)
	if err != nil {
		return nil, errUnusableCertificate(err)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, errUnusableCertificate(err)
	}
	return &certificate, nil
}

func errUnusableCertificate(cause error) error {
	return api.Errorf(api.CodeInvalidRequest, "cannot use the certificate: %v", cause).
		WithHint("Give a PEM certificate chain, and its key.")
}

// dnsName matches a DNS name, whose first label may be a wildcard.
var dnsName = regexp.MustCompile(`^(\*\.)?([\w-]{1,63}\.)*[\w-]{1,63}$`)

func isCertifiable(name string) bool { return net.ParseIP(name) != nil || dnsName.MatchString(name) }

// startTLS puts the listeners of --listen and --e2b behind TLS, if the Config asks for that. It needs
// the catalog, which holds the authority for a certificate that the daemon makes.
func (d *Daemon) startTLS(ctx context.Context) error {
	if !d.cfg.TLS.enabled() {
		return nil
	}
	load := d.cfg.TLS.readFiles
	if d.cfg.TLS.isSelfMade() {
		ca, err := openCertifier(ctx, d.catalog)
		if err != nil {
			return err
		}
		if err := vfs.Replace(vfs.OS{}, d.caFile(), []byte(ca.authority.PEM())); err != nil {
			return err
		}
		load = func() (*tls.Certificate, error) { return ca.certify(d.cfg.serverNames()) }
	}
	first, err := load()
	if err != nil {
		return err
	}
	d.certificate = &serverCertificate{load: load, log: d.log, loaded: first, loadedAt: time.Now()}
	config := &tls.Config{
		// An HTTP/2 connection cannot be upgraded to a byte stream.
		NextProtos:     []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return d.certificate.current(), nil },
	}
	if d.apiListener != nil {
		d.apiListener = tls.NewListener(d.apiListener, config)
	}
	if d.e2bListener != nil {
		d.e2bListener = tls.NewListener(d.e2bListener, config)
	}
	return nil
}

// usesTLS reports whether the listeners of --listen and --e2b use TLS.
func (d *Daemon) usesTLS() bool { return d.certificate != nil }

// caFile returns the path of the certificate that clients must trust, or "" unless the daemon makes its own.
func (d *Daemon) caFile() string {
	if !d.cfg.TLS.isSelfMade() {
		return ""
	}
	return filepath.Join(d.cfg.Home, caName)
}

// serverNames returns the names by which clients may reach this host, with the operator's first.
func (cfg Config) serverNames() []string {
	names := slices.Clone(cfg.TLS.Names)
	add := func(name string) {
		if isCertifiable(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	// What cannot be found out is left out, and --tls-name can add it.
	for _, address := range []string{cfg.Listen, cfg.E2B} {
		if host, _, _ := net.SplitHostPort(address); !net.ParseIP(host).IsUnspecified() {
			add(host)
		}
	}
	hostName, _ := os.Hostname()
	add(hostName)
	add("localhost")
	add("127.0.0.1")
	add("::1")
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			add(prefix.Addr().String())
		}
	}
	return names
}

// serverCertificate keeps the listeners' certificate fresh. It is safe for concurrent use.
type serverCertificate struct {
	log *slog.Logger

	// mu guards loaded and loadedAt, and is held while load runs.
	mu       sync.Mutex
	load     func() (*tls.Certificate, error)
	loaded   *tls.Certificate
	loadedAt time.Time
}

func (c *serverCertificate) current() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loadedAt) > certificateReloadInterval {
		c.loadedAt = time.Now()
		if renewed, err := c.load(); err == nil {
			c.loaded = renewed
		} else {
			c.log.Warn("cannot load the certificate again, and keep the old one", "error", err)
		}
	}
	return c.loaded
}

// covers reports whether a client that dials the host will accept the certificate for it.
func (c *serverCertificate) covers(host string) bool {
	return c.current().Leaf.VerifyHostname(host) == nil
}

// mainName returns the certificate's first DNS name without a wildcard, or else its first IP address.
// It returns "" if there is neither.
func (c *serverCertificate) mainName() string {
	leaf := c.current().Leaf
	if i := slices.IndexFunc(leaf.DNSNames, isExactName); i >= 0 {
		return leaf.DNSNames[i]
	}
	if len(leaf.IPAddresses) > 0 {
		return leaf.IPAddresses[0].String()
	}
	return ""
}

func isExactName(name string) bool { return !strings.HasPrefix(name, "*") }
