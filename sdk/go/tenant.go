package ramet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// GetOwnOrg describes the client's org, with its quotas. The other calls on orgs
// and keys are the operator's, who uses the daemon's socket and no URL.
func (c *Client) GetOwnOrg(ctx context.Context) (api.Org, error) {
	return call[api.Org](ctx, c, get(route("org")))
}

// GetOrg describes any org.
func (c *Client) GetOrg(ctx context.Context, org Ref) (api.Org, error) {
	return call[api.Org](ctx, c, get(route("orgs", org)))
}

// ListOrgs lists the orgs.
func (c *Client) ListOrgs(ctx context.Context) ([]api.Org, error) {
	return items[api.Org](ctx, c, get(route("orgs")))
}

// CreateOrg makes an org.
func (c *Client) CreateOrg(ctx context.Context, id string, settings api.OrgSettings) (api.Org, error) {
	return call[api.Org](ctx, c, post(route("orgs"), api.OrgRequest{ID: id, OrgSettings: settings}))
}

// UpdateOrg changes the settings that are not nil.
func (c *Client) UpdateOrg(ctx context.Context, org Ref, settings api.OrgSettings) (api.Org, error) {
	return call[api.Org](ctx, c, patch(route("orgs", org), settings))
}

// RemoveOrg destroys an org, with all that it stores. Without force, it must have
// no living branch and no tag.
func (c *Client) RemoveOrg(ctx context.Context, org Ref, force bool) error {
	return c.do(ctx, del(route("orgs", org)).with("force", force))
}

// CreateKey makes an API key, whose secret no later call gives.
func (c *Client) CreateKey(ctx context.Context, org Ref, req api.KeyRequest) (api.Key, error) {
	return call[api.Key](ctx, c, post(route("orgs", org, "keys"), req))
}

// ListKeys lists an org's API keys.
func (c *Client) ListKeys(ctx context.Context, org Ref) ([]api.Key, error) {
	return items[api.Key](ctx, c, get(route("orgs", org, "keys")))
}

// RevokeKey removes an API key, and ends its calls and streams.
func (c *Client) RevokeKey(ctx context.Context, org, key Ref) error {
	return c.do(ctx, del(route("orgs", org, "keys", key)))
}
