package ramet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// Commit commits a branch as it is now.
func (c *Client) Commit(ctx context.Context, branch Ref, req api.CommitRequest) (api.Commit, error) {
	return call[api.Commit](ctx, c, post(route("branches", branch, "commits"), req))
}

// Resolve says what a ref names. A ref is a commit id or a unique prefix, a
// tag, a branch (as it is now), a sandbox (its newest branch), BRANCH@{COMMIT} for a commit with a
// branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
func (c *Client) Resolve(ctx context.Context, ref Ref) (api.Resolved, error) {
	return call[api.Resolved](ctx, c, get(route("refs", ref)))
}

// GetCommits lists the commits from the root to ref: those of one kind, or all if
// kind is empty.
func (c *Client) GetCommits(ctx context.Context, ref Ref, kind api.Kind) ([]api.Commit, error) {
	r := get(route("refs", ref, "commits"))
	if kind != "" {
		r = r.with("kind", kind)
	}
	return items[api.Commit](ctx, c, r)
}

// GetGraph returns every commit and living branch that shares a root with ref.
func (c *Client) GetGraph(ctx context.Context, ref Ref) (api.Graph, error) {
	return call[api.Graph](ctx, c, get(route("refs", ref, "graph")))
}

// Tag names a commit. With force, it moves a tag that names another commit.
func (c *Client) Tag(ctx context.Context, ref Ref, name string, force bool) (api.Tag, error) {
	body := api.TagRequest{Ref: startOf(ref), Name: name, Force: force}
	return call[api.Tag](ctx, c, post(route("tags"), body))
}

// ListTags lists the tags.
func (c *Client) ListTags(ctx context.Context) ([]api.Tag, error) {
	return items[api.Tag](ctx, c, get(route("tags")))
}

// Untag removes a tag.
func (c *Client) Untag(ctx context.Context, tag Ref) error {
	return c.do(ctx, del(route("tags", tag)))
}
