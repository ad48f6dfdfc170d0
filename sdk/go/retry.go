package ramet

import (
	"context"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// The wait between attempts doubles from firstBackoff up to maxBackoff.
const (
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = time.Second
)

// lostError is a failure after which the call may or may not have taken effect,
// and may succeed if it is repeated.
type lostError struct {
	cause error
	// minWait is the least time to wait before the next attempt.
	minWait time.Duration
}

func (e lostError) Error() string { return e.cause.Error() }

// final returns the error that the caller gets if there is no further attempt.
func (e lostError) final() error {
	if api.CodeOf(e.cause) != "" {
		return e.cause
	}
	return api.Errorf(api.CodeUnavailable, "lost the connection to the daemon: %v", e.cause).
		WithHint("Run `ramet status`, and look at the branch before you try again.")
}

func lost(cause error) error { return lostError{cause: cause} }

// retry calls attempt until it returns anything but a lostError, or until the attempts have
// made no progress for as long as patience. With no patience there is only one attempt.
func retry(ctx context.Context, patience time.Duration, attempt func() (progressed bool, err error)) error {
	var failingSince time.Time
	var backoff time.Duration
	for {
		progressed, err := attempt()
		loss, isLost := errors.AsType[lostError](err)
		if !isLost {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if progressed || failingSince.IsZero() {
			failingSince = time.Now()
			backoff = firstBackoff
		}
		if time.Since(failingSince) >= patience {
			return loss.final()
		}
		select {
		case <-time.After(max(backoff, loss.minWait)):
			backoff = min(2*backoff, maxBackoff)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
