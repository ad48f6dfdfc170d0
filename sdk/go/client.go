// Package ramet is the Go client of Ramet, which runs commands in microVMs and
// commits the whole machine after each one.
//
//	c, err := ramet.New()
//	br, err := c.Spawn(ctx, api.SpawnRequest{})
//	defer c.Hibernate(ctx, br)
//	res, err := c.Run(ctx, br, api.ExecRequest{Command: "pytest -x"})
//	alt, err := c.Fork(ctx, res.CommitID, api.ForkOptions{})
//
// A command's non-zero exit is a result. Errors that the daemon reports are of
// type *api.Error. A call whose reply is lost is repeated, and takes effect once.
package ramet

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Config says where the daemon is. An empty field is read from the environment.
type Config struct {
	URL    string // RAMET_URL; without one, the client uses the private daemon
	APIKey string // RAMET_API_KEY, for URL
	CAFile string // RAMET_CA_FILE: the PEM certificates to trust, in place of the system's
	Home   string // RAMET_HOME: the private daemon's state folder
	Binary string // RAMET_BIN, or ramet on PATH: what starts the private daemon
	Org    string // RAMET_ORG: the org to act in, without a key

	// Silence is how long the daemon may send nothing before its connection counts
	// as lost, and Patience how long one that is lost is tried again. Both are 30
	// seconds by default. A stream has a heartbeat every 5.
	Silence, Patience time.Duration
}

// Client talks to one daemon. It is safe for concurrent use.
type Client struct {
	base              string
	header            http.Header // of every request
	http              *http.Client
	private           *privateDaemon // nil with a URL
	silence, patience time.Duration
	reached           atomic.Bool // the daemon has answered once
}

// New returns a client that finds the daemon as the command line does: at
// RAMET_URL if that is set, or else a private one, started on first use.
func New() (*Client, error) { return NewWithConfig(Config{}) }

func setting(given, variable string) string {
	return strings.TrimSpace(cmp.Or(given, os.Getenv(variable)))
}

// NewWithConfig is New with settings that override the environment.
func NewWithConfig(cfg Config) (*Client, error) {
	const wait = 6 * api.Heartbeat
	transport := &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	c := &Client{
		http: &http.Client{Transport: transport, CheckRedirect: keepMethod}, header: http.Header{},
		silence: cmp.Or(cfg.Silence, wait), patience: cmp.Or(cfg.Patience, wait),
	}
	if org := setting(cfg.Org, "RAMET_ORG"); org != "" {
		c.header.Set(api.OrgHeader, org)
	}
	if cfg.URL != "" || cfg.Home == "" && setting("", "RAMET_URL") != "" {
		return c, c.useURL(cfg, transport)
	}
	home, err := Home(cfg.Home)
	if err != nil {
		return nil, err
	}
	c.private = &privateDaemon{home: home, binary: cmp.Or(cfg.Binary, os.Getenv("RAMET_BIN"), "ramet")}
	c.base = "http://ramet"
	transport.DialContext = c.private.dialOrStart
	return c, nil
}

func (c *Client) useURL(cfg Config, transport *http.Transport) error {
	c.base, transport.Proxy = strings.TrimRight(setting(cfg.URL, "RAMET_URL"), "/"), http.ProxyFromEnvironment
	if u, err := url.Parse(c.base); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return api.Errorf(api.CodeInvalidRequest, "%q is not an http or https URL", c.base).WithHint("Correct RAMET_URL, or unset it to use the private daemon.")
	}
	if key := setting(cfg.APIKey, "RAMET_API_KEY"); !fitsHeader(key) {
		return api.Errorf(api.CodeInvalidRequest, "the API key has a control character").WithHint("Set RAMET_API_KEY to the key alone.")
	} else if key != "" {
		c.header.Set("Authorization", "Bearer "+key)
	}
	if file := setting(cfg.CAFile, "RAMET_CA_FILE"); file != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if pem, err := os.ReadFile(file); err != nil || !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return api.Errorf(api.CodeInvalidRequest, "cannot read a certificate from %s", file).WithHint("Set RAMET_CA_FILE to a PEM file, or unset it.")
		}
	}
	return nil
}

// keepMethod follows no redirect that turns a call into a GET, whose success
// would pass for the call's.
func keepMethod(req *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	if req.Method != via[0].Method || len(via) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// Close drops idle connections. It leaves the daemon and its branches alone.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type idempotencyKey struct{}

// WithKey gives the one change that is made with the context an idempotency key,
// so that a program which starts again can repeat it. Otherwise each has a random one.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, key)
}
