package ramet

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/ramet-vm/ramet/api"
)

func (c *Client) remove(ctx context.Context, segments ...Ref) error {
	return c.do(ctx, request{method: http.MethodDelete, path: route(segments...)})
}

// ListImages lists the stored images.
func (c *Client) ListImages(ctx context.Context) ([]api.Image, error) {
	return items[api.Image](ctx, c, request{method: http.MethodGet, path: route("images")})
}

// PullImage stores what a reference names now. Spawn pulls only what is not stored.
func (c *Client) PullImage(ctx context.Context, req api.PullRequest) (api.Image, error) {
	return call[api.Image](ctx, c, request{method: http.MethodPost, path: route("images", "pull"), body: req})
}

// LoadImage stores a file from `docker save`, under its own tag or else its id if name is empty.
func (c *Client) LoadImage(ctx context.Context, file io.Reader, name string) (api.Image, error) {
	return call[api.Image](ctx, c, request{method: http.MethodPost, path: route("images", "load"), query: url.Values{"name": {name}}}.withContent(file))
}

// RemoveImage removes a stored image. What was spawned from it stays whole.
func (c *Client) RemoveImage(ctx context.Context, image Ref) error {
	return c.remove(ctx, "images", image)
}

// GetEgress returns the rules that all of the org's machines are under.
func (c *Client) GetEgress(ctx context.Context) (api.Egress, error) {
	return call[api.Egress](ctx, c, request{method: http.MethodGet, path: route("egress")})
}

// SetEgress replaces those rules, for running machines too.
func (c *Client) SetEgress(ctx context.Context, rules api.Egress) (api.Egress, error) {
	return call[api.Egress](ctx, c, request{method: http.MethodPut, path: route("egress"), body: rules})
}

// ListSecrets lists the secrets, without their values.
func (c *Client) ListSecrets(ctx context.Context) ([]api.Secret, error) {
	return items[api.Secret](ctx, c, request{method: http.MethodGet, path: route("secrets")})
}

// SetSecret adds or changes a secret.
func (c *Client) SetSecret(ctx context.Context, name string, req api.SecretRequest) (api.Secret, error) {
	if checkUTF8(req.Value) != nil { // whose error would quote it
		return api.Secret{}, api.Errorf(api.CodeInvalidRequest, "the value is not UTF-8").WithHint("Give it as the header would have it.")
	}
	return call[api.Secret](ctx, c, request{method: http.MethodPut, path: route("secrets", name), body: req})
}

// RemoveSecret removes a secret.
func (c *Client) RemoveSecret(ctx context.Context, secret Ref) error {
	return c.remove(ctx, "secrets", secret)
}

// GetUsage reports on the branches that have all of labels: on each or, if by is not
// empty, on each value of that label.
func (c *Client) GetUsage(ctx context.Context, labels map[string]string, by string) (api.UsageReport, error) {
	query := labelQuery(labels)
	query.Set("by", by)
	return call[api.UsageReport](ctx, c, request{method: http.MethodGet, path: route("usage"), query: query})
}
