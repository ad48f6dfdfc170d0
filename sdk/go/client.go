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
//
// To read the code, start with Spawn in branch.go. Each method describes a request (request.go)
// and hands it to call (call.go), which sends it (send.go) as often as retry (retry.go) allows.
package ramet

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/plaintext"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// Config says where the daemon is. A string that is empty is read from the environment variable
// that its comment names.
type Config struct {
	// URL (RAMET_URL) is the daemon's address. Without a URL, the client uses the private daemon.
	URL string
	// APIKey (RAMET_API_KEY) is sent only to a URL.
	APIKey string
	// CAFile (RAMET_CA_FILE) holds the PEM certificates to trust, in place of the system's.
	CAFile string
	// AllowPlaintext allows an http URL beyond the loopback, for a link that something else protects.
	// If it is false, RAMET_ALLOW_PLAINTEXT decides.
	AllowPlaintext bool
	// Home (RAMET_HOME) is the private daemon's state folder. Giving it here overrides RAMET_URL.
	Home string
	// Binary (RAMET_BIN) is the program that starts the private daemon. The default is ramet on PATH.
	Binary string
	// Org (RAMET_ORG) is the org to act in, for a client that has no key.
	Org string

	// Silence is how long the daemon may send nothing before its connection counts as lost.
	// Zero means 30 seconds. A stream has a heartbeat every 5 seconds.
	Silence time.Duration
	// Patience is how long a call is tried again while it makes no progress. Zero means 30 seconds.
	Patience time.Duration
}

// Client talks to one daemon. It is safe for concurrent use.
type Client struct {
	// base is the URL that paths are appended to.
	base string
	// header has what every request carries.
	header http.Header
	http   *http.Client
	// private is nil for a client with a URL.
	private  *privateDaemon
	silence  time.Duration
	patience time.Duration
	// reached is set once the daemon has answered anything.
	reached atomic.Bool
}

// New returns a client that finds the daemon as the command line does. It uses RAMET_URL if
// that is set, and otherwise the private daemon, which it starts on first use.
func New() (*Client, error) { return NewWithConfig(Config{}) }

// NewWithConfig is New with settings that override the environment.
func NewWithConfig(cfg Config) (*Client, error) {
	const defaultWait = 6 * api.Heartbeat
	transport := &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	c := &Client{
		header:   http.Header{},
		http:     &http.Client{Transport: transport, CheckRedirect: keepMethod},
		silence:  cmp.Or(cfg.Silence, defaultWait),
		patience: cmp.Or(cfg.Patience, defaultWait),
	}
	if org := setting(cfg.Org, "RAMET_ORG"); org != "" {
		c.header.Set(api.OrgHeader, org)
	}
	if cfg.URL != "" || (cfg.Home == "" && setting("", "RAMET_URL") != "") {
		if err := c.useURL(cfg, transport); err != nil {
			return nil, err
		}
		return c, nil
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

// setting returns the given value or else the environment variable's, without space at its ends.
func setting(given, variable string) string {
	return strings.TrimSpace(cmp.Or(given, os.Getenv(variable)))
}

// useURL sets the client and its transport up for a daemon at a URL.
func (c *Client) useURL(cfg Config, transport *http.Transport) error {
	c.base = strings.TrimRight(setting(cfg.URL, "RAMET_URL"), "/")
	parsed, err := url.Parse(c.base)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return api.Errorf(api.CodeInvalidRequest, "%q is not an http or https URL", c.base).
			WithHint("Correct RAMET_URL, or unset it to use the private daemon.")
	}
	if err := c.refusePlaintext(cfg, parsed); err != nil {
		return err
	}
	transport.Proxy = plaintext.Proxy

	// A key that came from a file, as with $(cat key.txt), may start with a byte-order mark.
	key := string(textfile.Decode([]byte(setting(cfg.APIKey, "RAMET_API_KEY"))))
	if !fitsHeader(key) {
		return api.Errorf(api.CodeInvalidRequest, "the API key has a control character").
			WithHint("Set RAMET_API_KEY to the key alone.")
	}
	if key != "" {
		c.header.Set("Authorization", "Bearer "+key)
	}

	caFile := setting(cfg.CAFile, "RAMET_CA_FILE")
	if caFile == "" {
		return nil
	}
	trusted := x509.NewCertPool()
	pem, err := textfile.Read(caFile)
	if err != nil || !trusted.AppendCertsFromPEM(pem) {
		return api.Errorf(api.CodeInvalidRequest, "cannot read a certificate from %s", caFile).
			WithHint("Set RAMET_CA_FILE to a PEM file, or unset it.")
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: trusted}
	return nil
}

// refusePlaintext fails for a base URL that would expose the key, and makes the client refuse a
// redirect to such a URL. It does neither if the user allows plaintext.
func (c *Client) refusePlaintext(cfg Config, base *url.URL) error {
	if cfg.AllowPlaintext {
		return nil
	}
	if allowed, err := plaintext.AllowedByEnv(); allowed || err != nil {
		return err
	}
	if plaintext.Exposes(base) {
		return plaintext.Refusal("plain HTTP to "+base.Host+" would send the API key in the clear",
			"Use an https:// URL, which `ramet serve --tls` provides.")
	}
	c.http.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if plaintext.Exposes(req.URL) {
			return plaintext.Refusal(base.Host+" redirects to plain HTTP at "+req.URL.Host,
				"Make it redirect to an https:// URL.")
		}
		return keepMethod(req, via)
	}
	return nil
}

// keepMethod refuses a redirect that would turn a change into a GET, because the GET's success
// would pass for the change's.
func keepMethod(req *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	if req.Method != via[0].Method || len(via) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// Close drops idle connections. It leaves the daemon and its branches alone.
func (c *Client) Close() { c.http.CloseIdleConnections() }
