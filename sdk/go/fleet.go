package ramet

import (
	"context"
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// ListHosts lists the hosts of the daemon's fleet. It is for the operator.
func (c *Client) ListHosts(ctx context.Context) ([]api.Host, error) {
	return items[api.Host](ctx, c, request{method: http.MethodGet, path: route("hosts")})
}

// UpdateHost drains a host, and returns once it owns no branch, or ends a drain. It is for the operator.
func (c *Client) UpdateHost(ctx context.Context, host string, settings api.HostSettings) (api.Host, error) {
	return call[api.Host](ctx, c, request{method: http.MethodPatch, path: route("hosts", host), body: settings, patient: true})
}
