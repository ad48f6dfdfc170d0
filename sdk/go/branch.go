package ramet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// Spawn makes a running branch in a new sandbox. The first spawn of an image
// or a shape builds and boots it, and Status reports the progress.
func (c *Client) Spawn(ctx context.Context, req api.SpawnRequest) (api.Branch, error) {
	if err := checkMaps(req.Env, req.Labels); err != nil {
		return api.Branch{}, err
	}
	return call[api.Branch](ctx, c, post(route("branches"), req))
}

// Fork makes a running branch in a new sandbox, at a commit's state.
func (c *Client) Fork(ctx context.Context, ref Ref, opts api.ForkOptions) (api.Branch, error) {
	forks, err := c.ForkMany(ctx, ref, 1, opts)
	if len(forks) == 0 {
		return api.Branch{}, err
	}
	return forks[0], err
}

// ForkMany makes count forks. If any of them fails, it makes none.
func (c *Client) ForkMany(ctx context.Context, ref Ref, count int, opts api.ForkOptions) ([]api.Branch, error) {
	if err := checkMaps(opts.Env, opts.Labels); err != nil {
		return nil, err
	}
	if count < 1 {
		return nil, api.Errorf(api.CodeInvalidRequest, "cannot make %d forks", count).WithHint("Ask for 1 or more.")
	}
	body := api.ForkRequest{Ref: startOf(ref), Count: count, ForkOptions: opts}
	return items[api.Branch](ctx, c, post(route("forks"), body))
}

// Restore makes a running branch at a commit's state, in the same sandbox.
func (c *Client) Restore(ctx context.Context, ref Ref, opts api.RestoreOptions) (api.Branch, error) {
	if err := checkMaps(opts.Env, opts.Labels); err != nil {
		return api.Branch{}, err
	}
	body := api.RestoreRequest{Ref: startOf(ref), RestoreOptions: opts}
	if opts.Hibernate != "" {
		// A commit then takes the settings of the branch that it replaces.
		body.Ref = idOf(ref)
	}
	return call[api.Branch](ctx, c, post(route("restores"), body))
}

// Filter selects branches. The zero Filter selects all but the released.
type Filter struct {
	State api.State
	// Labels selects the branches that have all of them.
	Labels map[string]string
}

// ListBranches lists branches, oldest first.
func (c *Client) ListBranches(ctx context.Context, filter Filter) ([]api.Branch, error) {
	r := get(route("branches")).withLabels(filter.Labels)
	if filter.State != "" {
		r = r.with("state", filter.State)
	}
	return items[api.Branch](ctx, c, r)
}

// GetBranch describes a branch, given its id or name. The branch may have been released.
func (c *Client) GetBranch(ctx context.Context, branch Ref) (api.Branch, error) {
	return call[api.Branch](ctx, c, get(route("branches", branch)))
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
	return call[api.Branch](ctx, c, post(route("branches", branch, verb), nil))
}

// Release destroys a branch. Forks and tags keep the commits that they reach.
func (c *Client) Release(ctx context.Context, branch Ref) (api.Branch, error) {
	return call[api.Branch](ctx, c, del(route("branches", branch)))
}

// Update changes a branch's policies, and does not wake it.
func (c *Client) Update(ctx context.Context, branch Ref, policies api.Policies) (api.Branch, error) {
	return call[api.Branch](ctx, c, patch(route("branches", branch), policies))
}

// Resize grows a machine while its programs run, and commits it.
func (c *Client) Resize(ctx context.Context, branch Ref, req api.ResizeRequest) (api.Branch, error) {
	return call[api.Branch](ctx, c, post(route("branches", branch, "resize"), req))
}

// ListRefusals lists a branch's recent connections and lookups that the egress rules refused.
func (c *Client) ListRefusals(ctx context.Context, branch Ref) ([]api.Refusal, error) {
	return items[api.Refusal](ctx, c, get(route("branches", branch, "refusals")))
}
