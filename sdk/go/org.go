package ramet

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/ramet-vm/ramet/api"
)

func (c *Client) remove(ctx context.Context, segments ...string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: route(segments...)})
	return err
}

// Images lists the stored images.
func (c *Client) Images(ctx context.Context) ([]api.Image, error) {
	list, err := call[api.ImageList](ctx, c, request{method: http.MethodGet, path: route("images")})
	return list.Items, err
}

// PullImage stores what a reference names now. Spawn pulls only what is not stored.
func (c *Client) PullImage(ctx context.Context, req api.PullRequest) (api.Image, error) {
	return call[api.Image](ctx, c, request{method: http.MethodPost, path: route("images", "pull"), body: req, repeatable: true})
}

// LoadImage stores a file from `docker save`, under its own tag or else its id if name is empty.
func (c *Client) LoadImage(ctx context.Context, name string, file io.Reader) (api.Image, error) {
	return call[api.Image](ctx, c, request{method: http.MethodPost, path: route("images", "load"), query: url.Values{"name": {name}}, body: file})
}

// RemoveImage removes a stored image. What was spawned from it stays whole.
func (c *Client) RemoveImage(ctx context.Context, name string) error {
	return c.remove(ctx, "images", name)
}

// Egress returns the rules that all of the org's machines are under.
func (c *Client) Egress(ctx context.Context) (api.Egress, error) {
	return call[api.Egress](ctx, c, request{method: http.MethodGet, path: route("egress")})
}

// SetEgress replaces those rules, for running machines too.
func (c *Client) SetEgress(ctx context.Context, rules api.Egress) (api.Egress, error) {
	return call[api.Egress](ctx, c, request{method: http.MethodPut, path: route("egress"), body: rules, repeatable: true})
}

// Secrets lists the secrets, without their values.
func (c *Client) Secrets(ctx context.Context) ([]api.Secret, error) {
	list, err := call[api.SecretList](ctx, c, request{method: http.MethodGet, path: route("secrets")})
	return list.Items, err
}

// SetSecret adds or changes a secret.
func (c *Client) SetSecret(ctx context.Context, name string, req api.SecretRequest) (api.Secret, error) {
	if checkUTF8(req.Value) != nil { // whose error would quote it
		return api.Secret{}, api.Errorf(api.CodeInvalidRequest, "the value is not UTF-8").WithHint("Give it as the header would have it.")
	}
	return call[api.Secret](ctx, c, request{method: http.MethodPut, path: route("secrets", name), body: req, repeatable: true})
}

// RemoveSecret removes a secret.
func (c *Client) RemoveSecret(ctx context.Context, name string) error {
	return c.remove(ctx, "secrets", name)
}

// Usage reports on the branches that have all of labels: on each or, if by is not
// empty, on each value of that label.
func (c *Client) Usage(ctx context.Context, labels map[string]string, by string) (api.UsageReport, error) {
	query := labelQuery(labels)
	query.Set("by", by)
	return call[api.UsageReport](ctx, c, request{method: http.MethodGet, path: route("usage"), query: query})
}
