package ramet

import (
	"context"
	"net/http"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Status describes the daemon.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return call[api.Status](ctx, c, get(route("status")))
}

// Stop hibernates every branch and ends the daemon, and reports whether a daemon was running.
// If a branch cannot be committed, the daemon keeps running.
func (c *Client) Stop(ctx context.Context) (wasRunning bool, err error) {
	if c.private != nil && !HomeInUse(c.private.home) {
		return false, nil
	}
	if err := c.do(ctx, request{method: http.MethodPost, path: route("stop"), once: true}); err != nil {
		return true, err
	}
	c.Close()
	if c.private != nil {
		waitForUnlock(c.private.home)
	}
	return true, nil
}

// waitForUnlock waits until a daemon that is ending has given up its home. The wait is limited,
// because another client may start the next daemon at once.
func waitForUnlock(home string) {
	const limit, pollInterval = 10 * time.Second, 5 * time.Millisecond
	deadline := time.Now().Add(limit)
	for HomeInUse(home) && time.Now().Before(deadline) {
		time.Sleep(pollInterval)
	}
}
