package ramet

import (
	"context"
	"net/http"
	"net/url"

	"github.com/ramet-vm/ramet/api"
)

// Commit commits a branch as it is now.
func (c *Client) Commit(ctx context.Context, branch string, req api.CommitRequest) (api.Commit, error) {
	return call[api.Commit](ctx, c, request{method: http.MethodPost, path: route("branches", branch, "commits"), body: req})
}

// Resolve says what a ref names. A ref is a commit id or a unique prefix, a
// tag, a branch (its head), or REF~N.
func (c *Client) Resolve(ctx context.Context, ref string) (api.Resolved, error) {
	return call[api.Resolved](ctx, c, request{method: http.MethodGet, path: route("refs", ref)})
}

// Log lists the commits from the root to ref: those of one kind, or all if
// kind is empty.
func (c *Client) Log(ctx context.Context, ref string, kind api.Kind) ([]api.Commit, error) {
	query := url.Values{}
	if kind != "" {
		query.Set("kind", string(kind))
	}
	list, err := call[api.CommitList](ctx, c, request{method: http.MethodGet, path: route("refs", ref, "commits"), query: query})
	return list.Items, err
}

// Graph returns every commit and living branch that shares a root with ref.
func (c *Client) Graph(ctx context.Context, ref string) (api.Graph, error) {
	return call[api.Graph](ctx, c, request{method: http.MethodGet, path: route("refs", ref, "graph")})
}

// Tag names a commit.
func (c *Client) Tag(ctx context.Context, req api.TagRequest) (api.Tag, error) {
	return call[api.Tag](ctx, c, request{method: http.MethodPost, path: route("tags"), body: req})
}

// Tags lists the tags.
func (c *Client) Tags(ctx context.Context) ([]api.Tag, error) {
	list, err := call[api.TagList](ctx, c, request{method: http.MethodGet, path: route("tags")})
	return list.Items, err
}

// Untag removes a tag.
func (c *Client) Untag(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: route("tags", name)})
	return err
}
