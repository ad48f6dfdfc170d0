package ramet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ramet-vm/ramet/api"
)

// request is one HTTP call.
type request struct {
	method, path string
	query        url.Values
	body         any               // sent as it is if []byte or a source, and otherwise as JSON
	metadata     map[string]string // which goes in the query
	key          string
	upgrade      bool // the connection is to become a byte stream
	patient      bool // it may take long, and a repeat would start from nothing
	once         bool // it cannot be sent again
}

// source gives an upload from its start, for each attempt.
type source func() (io.ReadCloser, error)

// withContent returns r with an upload, which is sent again only if it can seek.
func (r request) withContent(content io.Reader) request {
	r.once, r.body = true, source(func() (io.ReadCloser, error) { return io.NopCloser(content), nil })
	if file, ok := content.(interface {
		io.ReaderAt
		io.Seeker
	}); ok {
		// An attempt that has failed may still be reading, so each has a place of its own.
		if start, err := file.Seek(0, io.SeekCurrent); err == nil {
			r.once, r.body = false, source(func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, start, 1<<62)), nil })
		}
	}
	return r
}

// lostError is a failure after which the call may or may not have taken effect,
// and may succeed if it is repeated.
type lostError struct {
	cause error
	wait  time.Duration // the least before that
}

func (e lostError) Error() string { return e.cause.Error() }

func lost(cause error) error { return lostError{cause: cause} }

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
			if api.CodeOf(lost.cause) != "" {
				return lost.cause
			}
			return api.Errorf(api.CodeUnavailable, "lost the connection to the daemon: %v", lost.cause).
				WithHint("Run `ramet status`, and look at the branch before you try again.")
		}
		select {
		case <-time.After(max(wait, lost.wait)):
			wait = min(2*wait, time.Second)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func fitsHeader(s string) bool {
	return s == strings.TrimSpace(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// call makes a request and decodes its JSON reply, or for []byte returns it as it is.
func call[T any](ctx context.Context, c *Client, r request) (out T, err error) {
	if key, _ := ctx.Value(idempotencyKey{}).(string); r.method != http.MethodGet {
		if r.key = cmp.Or(key, rand.Text()); !fitsHeader(key) {
			return out, api.Errorf(api.CodeInvalidRequest, "the key %q has a control character, or a space at one end", key).WithHint("Use printable text.")
		}
	}
	limit, silence := c.patience, c.silence
	if r.once {
		limit = 0
	}
	err = retry(ctx, limit, func() (bool, error) {
		attempt, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		if c.private == nil {
			go c.guard(attempt, r, silence, cancel)
		}
		err := c.exchange(attempt, r, &out)
		switch why := context.Cause(attempt); {
		case err == nil || why == nil || ctx.Err() != nil:
			return false, err
		case errors.Is(why, errSlow):
			silence *= 2
			return true, lost(why)
		default:
			return false, why
		}
	})
	return out, err
}

var errSlow = errors.New("no reply")

// guard ends an attempt that waits too long. A call may take minutes, so it asks
// whether the daemon is there: if so, only the reply may be lost, and the call is
// repeated, which joins the one under way.
func (c *Client) guard(attempt context.Context, r request, silence time.Duration, end context.CancelCauseFunc) {
	for _, uploads := r.body.(source); ; {
		select {
		case <-time.After(silence):
		case <-attempt.Done():
			return
		}
		probe, cancel := context.WithTimeout(attempt, c.silence)
		if resp, err := c.send(probe, request{method: http.MethodGet, path: "/healthz"}); err == nil {
			_ = resp.Body.Close()
		}
		if probe.Err() != nil {
			end(api.Errorf(api.CodeUnavailable, "%s has been silent for %v", c.base, silence+c.silence).WithHint("Check the network, and look at the branch before you try again."))
		} else if !uploads && !r.once && !r.patient {
			end(errSlow)
		}
		cancel()
	}
}

func (c *Client) exchange(ctx context.Context, r request, out any) error {
	resp, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return lost(err)
	}
	if raw, ok := out.(*[]byte); ok {
		*raw = body
	} else if resp.StatusCode != http.StatusNoContent && json.Unmarshal(body, out) != nil {
		return c.notRamet(resp)
	}
	return nil
}

// do is call for a request without a reply.
func (c *Client) do(ctx context.Context, r request) error {
	_, err := call[struct{}](ctx, c, r)
	return err
}

// items is call for a list.
func items[T any](ctx context.Context, c *Client, r request) ([]T, error) {
	list, err := call[struct{ Items []T }](ctx, c, r)
	return list.Items, err
}

// open makes a request, and returns its reply's body as it comes.
func (c *Client) open(ctx context.Context, r request) (body io.ReadCloser, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.private == nil {
		go c.guard(ctx, request{once: true}, c.silence, cancel)
	}
	err = retry(ctx, c.patience, func() (bool, error) {
		resp, err := c.send(ctx, r) //nolint:bodyclose // the caller does
		if err == nil {
			body = resp.Body
		}
		return false, err
	})
	if err != nil || r.upgrade {
		defer cancel(nil) // which does not end a connection that was upgraded
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		return body, err
	}
	return download{body, cancel}, nil
}

// download is a body that says what it means to be cut short.
type download struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if _, reset := errors.AsType[*net.OpError](err); reset || errors.Is(err, io.ErrUnexpectedEOF) {
		err = api.Errorf(api.CodeInterrupted, "the transfer was cut short").WithHint("Try again. The machine may have slept. If it recurs, run `ramet check`.")
	}
	return n, err
}

func (d download) Close() error {
	defer d.cancel(nil)
	return d.ReadCloser.Close()
}

func errEmptyRef() error {
	return api.Errorf(api.CodeInvalidRequest, "an id or a name is empty").WithHint("Check that the command which should have printed it succeeded.")
}

// send makes a request once, and returns the response if it is a success.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	if strings.Contains(r.path+"/", "//") {
		return nil, errEmptyRef()
	}
	var body io.Reader
	var err error
	contentType := "application/octet-stream"
	switch content := r.body.(type) {
	case nil:
	case []byte:
		body = bytes.NewReader(content)
	case source:
		body, err = content()
	default:
		var text []byte
		text, err = json.Marshal(content)
		body, contentType = bytes.NewReader(text), "application/json"
	}
	if err != nil {
		return nil, fmt.Errorf("encode request: %w", err)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, body)
	if err != nil {
		return nil, fmt.Errorf("make request: %w", err)
	}
	req.URL.RawQuery = r.query.Encode()
	for _, key := range slices.Sorted(maps.Keys(r.metadata)) {
		if strings.Contains(key, "=") {
			return nil, api.Errorf(api.CodeInvalidRequest, "%q cannot be a key of metadata", key).WithHint("Use one without =.")
		}
		req.URL.RawQuery += "&metadata=" + url.QueryEscape(key+"="+r.metadata[key])
	}
	if maps.Copy(req.Header, c.header); body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	if r.upgrade {
		req.Header["Connection"], req.Header["Upgrade"] = []string{"Upgrade"}, []string{api.StreamProtocol}
	}
	if r.key != "" {
		// Under its usual spelling, net/http would repeat the request by itself.
		req.Header["idempotency-key"] = []string{r.key} //nolint:staticcheck // as above
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if warn, _ := ctx.Value(warningsKey{}).(func(string)); warn != nil && resp.Header.Get(api.WarningHeader) != "" {
		warn(resp.Header.Get(api.WarningHeader))
	}
	if c.reached.Store(true); resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, c.failure(resp)
}

// unreachable returns the error of a request that got no response. A daemon that
// was never reached is not waited for, since the address is more likely wrong.
func (c *Client) unreachable(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	op, _ := errors.AsType[*net.OpError](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	if distrusted || plain || errors.Is(err, http.ErrSchemeMismatch) || c.private == nil && op != nil && op.Op == "dial" && !c.reached.Load() {
		return api.Errorf(api.CodeUnavailable, "cannot reach the daemon: %v", err).WithHint("Check RAMET_URL and, for a certificate of your own, RAMET_CA_FILE.")
	}
	return lost(err)
}

// failure returns the error that a response stands for.
func (c *Client) failure(resp *http.Response) error {
	var refusal api.Error
	switch body, err := io.ReadAll(resp.Body); {
	case err != nil:
		return lost(err)
	case json.Unmarshal(body, &refusal) == nil && refusal.Code != "":
		return c.refused(&refusal)
	case resp.StatusCode >= http.StatusInternalServerError, resp.StatusCode == http.StatusTooManyRequests: // from a proxy
		return lost(fmt.Errorf("%s answered %s", c.base, resp.Status))
	}
	return c.notRamet(resp)
}

// refused marks the daemon's errors that pass. A private daemon that stops is not
// waited for, as that would start it again.
func (c *Client) refused(e *api.Error) error {
	if e.Code == api.CodeRateLimited || e.Code == api.CodeUnavailable && c.private == nil {
		return lostError{e, time.Second}
	}
	return e
}

func (c *Client) notRamet(resp *http.Response) error {
	return api.Errorf(api.CodeUnavailable, "%s answered %s, and not as Ramet does", c.base, resp.Status).
		WithHint("Check RAMET_URL, its http or https, and the version that `ramet status` shows.")
}
