package ramet

import (
	"context"
	"net/http"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Status describes the daemon.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return call[api.Status](ctx, c, request{method: http.MethodGet, path: route("status")})
}

// Stop hibernates every branch and ends the daemon, and reports whether one
// was running. If a branch cannot be committed, the daemon keeps running.
func (c *Client) Stop(ctx context.Context) (wasRunning bool, err error) {
	if c.private != nil && !c.private.running() {
		return false, nil
	}
	if err := c.do(ctx, request{method: http.MethodPost, path: route("stop"), once: true}); err != nil {
		return true, err
	}
	c.Close()
	// The lock is the last thing that the daemon gives up. Another client may
	// start a new daemon at once, so the wait has an end.
	for deadline := time.Now().Add(10 * time.Second); c.private != nil && c.private.running() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	return true, nil
}
