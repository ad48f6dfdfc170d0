package ramet

import (
	"context"
	"net/http"
	"net/url"

	"github.com/ramet-vm/ramet/api"
)

// Commit commits a branch as it is now.
func (c *Client) Commit(ctx context.Context, branch Ref, req api.CommitRequest) (api.Commit, error) {
	return call[api.Commit](ctx, c, request{method: http.MethodPost, path: route("branches", branch, "commits"), body: req})
}

// Resolve says what a ref names. A ref is a commit id or a unique prefix, a
// tag, a branch (as it is now), a sandbox (its newest branch), REF~N for the machine N steps
// ago, or REF^ for the parent.
func (c *Client) Resolve(ctx context.Context, ref Ref) (api.Resolved, error) {
	return call[api.Resolved](ctx, c, request{method: http.MethodGet, path: route("refs", ref)})
}

// GetCommits lists the commits from the root to ref: those of one kind, or all if
// kind is empty.
func (c *Client) GetCommits(ctx context.Context, ref Ref, kind api.Kind) ([]api.Commit, error) {
	query := url.Values{}
	if kind != "" {
		query.Set("kind", string(kind))
	}
	return items[api.Commit](ctx, c, request{method: http.MethodGet, path: route("refs", ref, "commits"), query: query})
}

// GetGraph returns every commit and living branch that shares a root with ref.
func (c *Client) GetGraph(ctx context.Context, ref Ref) (api.Graph, error) {
	return call[api.Graph](ctx, c, request{method: http.MethodGet, path: route("refs", ref, "graph")})
}

// Tag names a commit. With force, it moves a tag that names another.
func (c *Client) Tag(ctx context.Context, ref Ref, name string, force bool) (api.Tag, error) {
	return call[api.Tag](ctx, c, request{method: http.MethodPost, path: route("tags"), body: api.TagRequest{Ref: idOf(ref), Name: name, Force: force}})
}

// ListTags lists the tags.
func (c *Client) ListTags(ctx context.Context) ([]api.Tag, error) {
	return items[api.Tag](ctx, c, request{method: http.MethodGet, path: route("tags")})
}

// Untag removes a tag.
func (c *Client) Untag(ctx context.Context, tag Ref) error {
	return c.remove(ctx, "tags", tag)
}
