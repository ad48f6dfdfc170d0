// Package ramet is the Go client of Ramet, which runs commands in microVMs and
// commits the whole machine after each one.
//
//	c, err := ramet.New()
//	br, err := c.Spawn(ctx, api.SpawnRequest{})
//	res, err := c.Run(ctx, br.ID, api.ExecRequest{Command: "pytest -x"})
//	alt, err := c.Fork(ctx, api.ForkRequest{Ref: res.CommitID})
//
// A command's non-zero exit is a result. Errors that the daemon reports are of
// type *api.Error.
package ramet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Config says where the daemon is. An empty field is read from the environment.
type Config struct {
	URL    string // RAMET_URL; without one, the client uses the private daemon
	APIKey string // RAMET_API_KEY
	Home   string // RAMET_HOME: the private daemon's state folder
	Binary string // RAMET_BIN, or ramet on PATH: what starts the private daemon
}

// Client talks to one daemon. It is safe for concurrent use.
type Client struct {
	base     string
	apiKey   string
	http     *http.Client
	private  *privateDaemon // nil with a URL
	silence  time.Duration  // how long a stream may bring nothing, not even a heartbeat
	patience time.Duration  // how long a repeatable call or a cut stream is tried again
}

// New returns a client that finds the daemon as the command line does: at
// RAMET_URL if that is set, or else a private one, started on first use.
func New() (*Client, error) { return NewWithConfig(Config{}) }

// NewWithConfig is New with settings that override the environment.
func NewWithConfig(cfg Config) (*Client, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	c := &Client{http: &http.Client{Transport: transport, CheckRedirect: keepMethod}, silence: 6 * api.Heartbeat, patience: 10 * time.Second}
	if cfg.URL == "" && cfg.Home == "" {
		cfg.URL = os.Getenv("RAMET_URL")
	}
	if cfg.URL != "" {
		u, err := url.Parse(cfg.URL)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
			return nil, api.Errorf(api.CodeInvalidRequest, "%q is not an http or https URL", cfg.URL).
				WithHint("Correct RAMET_URL, or unset it to use the private daemon.")
		}
		transport.Proxy = http.ProxyFromEnvironment
		c.base = strings.TrimRight(cfg.URL, "/")
		c.apiKey = cmp.Or(cfg.APIKey, os.Getenv("RAMET_API_KEY"))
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

// request is one HTTP call.
type request struct {
	method, path string
	query        url.Values
	body         any // sent as it is if []byte or an io.Reader, and otherwise as JSON
	key          string
	upgrade      bool // the connection is to become a byte stream
	repeatable   bool // sending it twice has the effect of sending it once
}

// lostError is a failure of the connection, after which the call may or may
// not have taken effect.
type lostError struct{ cause error }

func (e lostError) Error() string { return e.cause.Error() }

// retry calls try until it ends with anything but a lostError, or has made no
// progress for too long.
func retry(ctx context.Context, limit time.Duration, try func() (progressed bool, err error)) error {
	var since time.Time
	var wait time.Duration
	for {
		progressed, err := try()
		lost, ok := errors.AsType[lostError](err)
		if !ok {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if progressed || since.IsZero() {
			since, wait = time.Now(), 10*time.Millisecond
		}
		if time.Since(since) >= limit {
			return api.Errorf(api.CodeUnavailable, "lost the connection to the daemon: %v", lost.cause).
				WithHint("Run `ramet status`, and look at the branch before you try again.")
		}
		select {
		case <-time.After(wait):
			wait = min(2*wait, time.Second)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// call makes a request and decodes its JSON reply.
func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var out T
	var limit time.Duration
	if r.repeatable || r.method == http.MethodGet {
		limit = c.patience
	}
	err := retry(ctx, limit, func() (bool, error) {
		resp, err := c.send(ctx, r)
		if err != nil {
			return false, err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err != nil {
			return false, lostError{err}
		}
		if resp.StatusCode != http.StatusNoContent && json.Unmarshal(body, &out) != nil {
			return true, c.notRamet(resp)
		}
		return true, nil
	})
	return out, err
}

// open makes a request, and returns its reply's body as it comes.
func (c *Client) open(ctx context.Context, r request) (body io.ReadCloser, err error) {
	err = retry(ctx, c.patience, func() (bool, error) {
		resp, err := c.send(ctx, r) //nolint:bodyclose // the caller does
		if err == nil {
			body = resp.Body
		}
		return false, err
	})
	if err != nil || r.upgrade {
		return body, err
	}
	return cutReporter{body}, nil
}

// cutReporter is a body that says what it means to be cut short.
type cutReporter struct{ io.ReadCloser }

func (c cutReporter) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = api.Errorf(api.CodeInterrupted, "the transfer was cut short").WithHint("Try again. A file may have shrunk, or the machine slept.")
	}
	return n, err
}

// send makes a request once, and returns the response if it is a success.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	if strings.Contains(r.path+"/", "//") {
		return nil, api.Errorf(api.CodeInvalidRequest, "an id or a name is empty").
			WithHint("Check that the command which should have printed it succeeded.")
	}
	var body io.Reader
	contentType := "application/octet-stream"
	switch content := r.body.(type) {
	case nil:
	case []byte:
		body = bytes.NewReader(content)
	case io.Reader:
		body = io.NopCloser(content)
	default:
		text, err := json.Marshal(content)
		if body, contentType = bytes.NewReader(text), "application/json"; err != nil {
			return nil, fmt.Errorf("encode request: %w", err)
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, body)
	if err != nil {
		return nil, fmt.Errorf("make request: %w", err)
	}
	req.URL.RawQuery = r.query.Encode()
	if body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	if r.upgrade {
		req.Header["Connection"], req.Header["Upgrade"] = []string{"Upgrade"}, []string{api.StreamProtocol}
	}
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	if c.apiKey != "" {
		req.Header.Set("Authorization", "Bearer "+c.apiKey)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			return nil, refusal
		}
		return nil, lostError{err}
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, c.failure(resp)
}

// failure returns the error that a response stands for.
func (c *Client) failure(resp *http.Response) error {
	var refusal api.Error
	switch body, err := io.ReadAll(resp.Body); {
	case err != nil:
		return lostError{err}
	case json.Unmarshal(body, &refusal) == nil && refusal.Code != "":
		return &refusal
	case resp.StatusCode >= http.StatusInternalServerError, resp.StatusCode == http.StatusTooManyRequests: // from a proxy
		return lostError{fmt.Errorf("%s answered %s", c.base, resp.Status)}
	}
	return c.notRamet(resp)
}

func (c *Client) notRamet(resp *http.Response) error {
	return api.Errorf(api.CodeUnavailable, "%s answered %s, and not as Ramet does", c.base, resp.Status).
		WithHint("Check RAMET_URL, and that `ramet status` shows the version you expect.")
}

// route joins path segments, each of which may be any text.
func route(segments ...string) string {
	var path strings.Builder
	path.WriteString("/v1")
	for _, s := range segments {
		// Dots are escaped so that "." and ".." stay names.
		path.WriteString("/" + strings.ReplaceAll(url.PathEscape(s), ".", "%2E"))
	}
	return path.String()
}
