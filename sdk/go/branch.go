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

// Fork makes a running branch in a new sandbox, at a commit's state.
func (c *Client) Fork(ctx context.Context, ref Ref, opts api.ForkOptions) (api.Branch, error) {
	forks, err := c.ForkMany(ctx, ref, 1, opts)
	return append(forks, api.Branch{})[0], err
}

// ForkMany makes count forks, all or none.
func (c *Client) ForkMany(ctx context.Context, ref Ref, count int, opts api.ForkOptions) ([]api.Branch, error) {
	if err := checkText(opts.Env, opts.Labels); err != nil {
		return nil, err
	}
	if count < 1 {
		return nil, api.Errorf(api.CodeInvalidRequest, "cannot make %d forks", count).WithHint("Ask for 1 or more.")
	}
	return items[api.Branch](ctx, c, request{method: http.MethodPost, path: route("forks"), body: api.ForkRequest{Ref: idOf(ref), Count: count, ForkOptions: opts}})
}

// Restore makes a running branch at a commit's state, in the same sandbox.
func (c *Client) Restore(ctx context.Context, ref Ref, opts api.RestoreOptions) (api.Branch, error) {
	if err := checkText(opts.Env, opts.Labels); err != nil {
		return api.Branch{}, err
	}
	return call[api.Branch](ctx, c, request{method: http.MethodPost, path: route("restores"), body: api.RestoreRequest{Ref: idOf(ref), RestoreOptions: opts}})
}

// Filter selects branches. The zero Filter selects all but the released.
type Filter struct {
	State  api.State
	Labels map[string]string // a branch must have all of these
}

// ListBranches lists branches, oldest first.
func (c *Client) ListBranches(ctx context.Context, f Filter) ([]api.Branch, error) {
	query := labelQuery(f.Labels)
	if f.State != "" {
		query.Set("state", string(f.State))
	}
	return items[api.Branch](ctx, c, request{method: http.MethodGet, path: route("branches"), query: query})
}

// GetBranch describes a branch, given its id or name. It may be a released one.
func (c *Client) GetBranch(ctx context.Context, branch Ref) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodGet, path: route("branches", branch)})
}

// Suspend pauses a branch's vCPUs and keeps its VM resident.
func (c *Client) Suspend(ctx context.Context, branch Ref) (api.Branch, error) {
	return c.transition(ctx, branch, "suspend")
}

// Resume makes a suspended or hibernated branch run.
func (c *Client) Resume(ctx context.Context, branch Ref) (api.Branch, error) {
	return c.transition(ctx, branch, "resume")
}

// Hibernate commits a branch and frees its VM.
func (c *Client) Hibernate(ctx context.Context, branch Ref) (api.Branch, error) {
	return c.transition(ctx, branch, "hibernate")
}

func (c *Client) transition(ctx context.Context, branch Ref, verb string) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodPost, path: route("branches", branch, verb)})
}

// Release destroys a branch. Forks and tags keep the commits that they reach.
func (c *Client) Release(ctx context.Context, branch Ref) (api.Branch, error) {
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
func (c *Client) Update(ctx context.Context, branch Ref, p api.Policies) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodPatch, path: route("branches", branch), body: p})
}

// Resize grows a machine while its programs run, and commits it.
func (c *Client) Resize(ctx context.Context, branch Ref, req api.ResizeRequest) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodPost, path: route("branches", branch, "resize"), body: req})
}

// ListRefusals lists what the egress rules lately kept a branch's VM from.
func (c *Client) ListRefusals(ctx context.Context, branch Ref) ([]api.Refusal, error) {
	return items[api.Refusal](ctx, c, request{method: http.MethodGet, path: route("branches", branch, "refusals")})
}
