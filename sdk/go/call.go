package ramet

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// call makes a request, repeats it until it has a whole reply, and decodes that reply's JSON.
// If T is []byte, it returns the reply as it is.
func call[T any](ctx context.Context, c *Client, r request) (reply T, err error) {
	if r.method != http.MethodGet {
		r.idempotencyKey, err = idempotencyKeyOf(ctx)
		if err != nil {
			return reply, err
		}
	}
	patience := c.patience
	if r.once {
		patience = 0
	}
	replyWait := c.silence
	err = retry(ctx, patience, func() (progressed bool, err error) {
		attempt, endAttempt := context.WithCancelCause(ctx)
		defer endAttempt(nil)
		// A Unix socket cannot go silent, because it closes when the daemon ends.
		if c.private == nil {
			go c.guard(attempt, r, replyWait, endAttempt)
		}
		err = c.exchange(attempt, r, &reply)
		guardErr := context.Cause(attempt)
		switch {
		case err == nil || guardErr == nil || ctx.Err() != nil:
			return false, err
		case errors.Is(guardErr, errSlow):
			replyWait *= 2
			return true, lost(guardErr)
		default:
			return false, guardErr
		}
	})
	return reply, err
}

// items is call for a request whose reply is a list.
func items[T any](ctx context.Context, c *Client, r request) ([]T, error) {
	list, err := call[struct{ Items []T }](ctx, c, r)
	return list.Items, err
}

// do is call for a request whose reply has no body.
func (c *Client) do(ctx context.Context, r request) error {
	_, err := call[struct{}](ctx, c, r)
	return err
}

// idempotencyKeyOf returns the key that WithKey gave the context, or else a random key.
func idempotencyKeyOf(ctx context.Context) (string, error) {
	key, _ := ctx.Value(idempotencyKey{}).(string)
	if !fitsHeader(key) {
		return "", api.Errorf(api.CodeInvalidRequest, "the key %q has a control character, or a space at one end", key).
			WithHint("Use printable text.")
	}
	return cmp.Or(key, rand.Text()), nil
}

// errSlow ends an attempt that has had no reply from a daemon which answers other requests.
var errSlow = errors.New("no reply")

// guard watches an attempt until the attempt's context ends. A call may rightly take minutes,
// so after each wait guard asks whether the daemon is there. If it is not, guard fails the
// attempt. If it is, only the reply may be lost: guard then ends the attempt with errSlow, and
// the repeat joins the call that is under way. A request that is costly or wrong to repeat is
// left to go on.
func (c *Client) guard(attempt context.Context, r request, wait time.Duration, endAttempt context.CancelCauseFunc) {
	_, uploads := r.body.(bodySource)
	repeatable := !uploads && !r.once && !r.patient
	for {
		select {
		case <-time.After(wait):
		case <-attempt.Done():
			return
		}
		if c.isSilent(attempt) {
			endAttempt(api.Errorf(api.CodeUnavailable, "%s has been silent for %v", c.base, wait+c.silence).
				WithHint("Check the network, and look at the branch before you try again."))
		} else if repeatable {
			endAttempt(errSlow)
		}
	}
}

// isSilent reports whether a health check times out. Any other failure is not silence.
func (c *Client) isSilent(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, c.silence)
	defer cancel()
	if resp, err := c.send(ctx, get("/healthz")); err == nil {
		_ = resp.Body.Close()
	}
	return ctx.Err() != nil
}

// exchange makes one attempt at a request, and stores its whole reply in what reply points to.
func (c *Client) exchange(ctx context.Context, r request, reply any) error {
	resp, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return lost(err)
	}
	if raw, ok := reply.(*[]byte); ok {
		*raw = body
		return nil
	}
	if resp.StatusCode != http.StatusNoContent && json.Unmarshal(body, reply) != nil {
		return c.notRamet(resp)
	}
	return nil
}

// open makes a request, and returns the body of its reply as it comes. The caller closes it.
// The request is repeated only until the reply begins.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.private == nil {
		// The guard lasts through the download, so it must never ask for a repeat.
		go c.guard(ctx, request{once: true}, c.silence, cancel)
	}
	var body io.ReadCloser
	err := retry(ctx, c.patience, func() (progressed bool, err error) {
		resp, err := c.send(ctx, r) //nolint:bodyclose // The caller closes it.
		if err == nil {
			body = resp.Body
		}
		return false, err
	})
	if err != nil {
		if cause := context.Cause(ctx); cause != nil {
			err = cause
		}
		cancel(nil)
		return nil, err
	}
	if r.upgrade {
		// This ends the guard. A connection that was upgraded outlives its context.
		cancel(nil)
		return body, nil
	}
	return downloadBody{body, cancel}, nil
}

// downloadBody is a reply's body that fails with api.CodeInterrupted if it is cut short.
type downloadBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (d downloadBody) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if _, reset := errors.AsType[*net.OpError](err); reset || errors.Is(err, io.ErrUnexpectedEOF) {
		err = api.Errorf(api.CodeInterrupted, "the transfer was cut short").
			WithHint("Try again. The machine may have slept. If it recurs, run `ramet check`.")
	}
	return n, err
}

func (d downloadBody) Close() error {
	defer d.cancel(nil)
	return d.ReadCloser.Close()
}
