package ramet

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// refusalWait is the least wait before a call that the daemon refused for the moment is repeated.
const refusalWait = time.Second

// send makes one attempt at a request, and returns the response if it is a success. A failure
// that a repeat may cure is a lostError.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	req, err := r.build(ctx, c.base, c.header)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	c.reached.Store(true)

	warn, _ := ctx.Value(warningsKey{}).(func(string))
	if warning := resp.Header.Get(api.WarningHeader); warning != "" && warn != nil {
		warn(warning)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, c.failure(resp)
}

// unreachable returns the error of a request that got no response. A URL that was never reached
// is not waited for, since the address is more likely wrong than the daemon restarting.
func (c *Client) unreachable(err error) error {
	// The private daemon could not be started, a redirect was refused, or the source of an upload failed.
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	op, isNetwork := errors.AsType[*net.OpError](err)
	neverReached := c.private == nil && isNetwork && op.Op == "dial" && !c.reached.Load()
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if neverReached || distrusted || notTLS || errors.Is(err, http.ErrSchemeMismatch) {
		return api.Errorf(api.CodeUnavailable, "cannot reach the daemon: %v", err).
			WithHint("Check RAMET_URL. For a daemon with --tls, set RAMET_CA_FILE to a copy of its ca.pem, " +
				"and use a name that is its host's or a --tls-name.")
	}
	return lost(err)
}

// failure returns the error for a response that is not a success.
func (c *Client) failure(resp *http.Response) error {
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return lost(err)
	}
	var refusal api.Error
	if json.Unmarshal(body, &refusal) == nil && refusal.Code != "" {
		return c.refused(&refusal)
	}
	// Without Ramet's body, these statuses come from a proxy in between.
	if resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests {
		return lost(fmt.Errorf("%s answered %s", c.base, resp.Status))
	}
	return c.notRamet(resp)
}

// refused returns the daemon's error, as a lostError if the error is temporary. A private daemon
// that is stopping is not waited for, because the repeat would start it again.
func (c *Client) refused(refusal *api.Error) error {
	restarting := refusal.Code == api.CodeUnavailable && c.private == nil
	if restarting || refusal.Code == api.CodeRateLimited {
		return lostError{cause: refusal, minWait: refusalWait}
	}
	return refusal
}

func (c *Client) notRamet(resp *http.Response) error {
	return api.Errorf(api.CodeUnavailable, "%s answered %s, and not as Ramet does", c.base, resp.Status).
		WithHint("Check RAMET_URL, its http or https, and the version that `ramet status` shows.")
}
