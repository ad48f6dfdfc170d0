package ramet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// ListHosts lists the hosts of the daemon's fleet. It is for the operator.
func (c *Client) ListHosts(ctx context.Context) ([]api.Host, error) {
	return items[api.Host](ctx, c, get(route("hosts")))
}

// UpdateHost starts or ends the drain of a host. When it starts a drain, it returns once the
// host owns no branch. It is for the operator.
func (c *Client) UpdateHost(ctx context.Context, host string, settings api.HostSettings) (api.Host, error) {
	return call[api.Host](ctx, c, patch(route("hosts", host), settings).patiently())
}
