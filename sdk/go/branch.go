package ramet

import (
	"context"
	"net/http"
	"net/url"

	"github.com/ramet-vm/ramet/api"
)

// Spawn makes a running branch in a new sandbox. The first spawn of an image
// or a shape builds and boots it, and Status reports the progress.
func (c *Client) Spawn(ctx context.Context, req api.SpawnRequest) (api.Branch, error) {
	if err := checkText(req.Env, req.Labels); err != nil {
		return api.Branch{}, err
	}
	return call[api.Branch](ctx, c, request{method: http.MethodPost, path: route("branches"), body: req})
}

// Fork makes running branches, each in a new sandbox, at a commit's state.
func (c *Client) Fork(ctx context.Context, req api.ForkRequest) ([]api.Branch, error) {
	if err := checkText(req.Env, req.Labels); err != nil {
		return nil, err
	}
	list, err := call[api.BranchList](ctx, c, request{method: http.MethodPost, path: route("forks"), body: req})
	return list.Items, err
}

// Restore makes a running branch at a commit's state, in the same sandbox.
func (c *Client) Restore(ctx context.Context, req api.RestoreRequest) (api.Branch, error) {
	if err := checkText(req.Env, req.Labels); err != nil {
		return api.Branch{}, err
	}
	return call[api.Branch](ctx, c, request{method: http.MethodPost, path: route("restores"), body: req})
}

// Filter selects branches. The zero Filter selects all but the released.
type Filter struct {
	State  api.State
	Labels map[string]string // a branch must have all of these
}

// Branches lists branches, oldest first.
func (c *Client) Branches(ctx context.Context, f Filter) ([]api.Branch, error) {
	query := labelQuery(f.Labels)
	if f.State != "" {
		query.Set("state", string(f.State))
	}
	list, err := call[api.BranchList](ctx, c, request{method: http.MethodGet, path: route("branches"), query: query})
	return list.Items, err
}

// Branch describes a branch, given its id or name. It may be a released one.
func (c *Client) Branch(ctx context.Context, branch string) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodGet, path: route("branches", branch)})
}

// Suspend pauses a branch's vCPUs and keeps its VM resident.
func (c *Client) Suspend(ctx context.Context, branch string) (api.Branch, error) {
	return c.transition(ctx, branch, "suspend")
}

// Resume makes a suspended or hibernated branch run.
func (c *Client) Resume(ctx context.Context, branch string) (api.Branch, error) {
	return c.transition(ctx, branch, "resume")
}

// Hibernate commits a branch and frees its VM.
func (c *Client) Hibernate(ctx context.Context, branch string) (api.Branch, error) {
	return c.transition(ctx, branch, "hibernate")
}

func (c *Client) transition(ctx context.Context, branch, verb string) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodPost, path: route("branches", branch, verb), repeatable: true})
}

// Release destroys a branch. Forks and tags keep the commits that they reach.
func (c *Client) Release(ctx context.Context, branch string) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodDelete, path: route("branches", branch)})
}

func labelQuery(labels map[string]string) url.Values {
	query := url.Values{}
	for k, v := range labels {
		query.Add("label", k+"="+v)
	}
	return query
}

// Update changes a branch's policies, and does not wake it.
func (c *Client) Update(ctx context.Context, branch string, p api.Policies) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodPatch, path: route("branches", branch), body: p, repeatable: true})
}

// Resize grows a machine while its programs run, and commits it.
func (c *Client) Resize(ctx context.Context, branch string, req api.ResizeRequest) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodPost, path: route("branches", branch, "resize"), body: req, repeatable: true})
}

// Refusals lists what the egress rules lately kept a branch's VM from.
func (c *Client) Refusals(ctx context.Context, branch string) ([]api.Refusal, error) {
	list, err := call[api.RefusalList](ctx, c, request{method: http.MethodGet, path: route("branches", branch, "refusals")})
	return list.Items, err
}
