package ramet

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
)

// ListImages lists the stored images.
func (c *Client) ListImages(ctx context.Context) ([]api.Image, error) {
	return items[api.Image](ctx, c, get(route("images")))
}

// GetImage describes a stored or built-in image, and its settings.
func (c *Client) GetImage(ctx context.Context, image Ref) (api.Image, error) {
	return call[api.Image](ctx, c, get(route("images", image)))
}

// PullImage stores what a reference names now. Spawn pulls only what is not stored.
func (c *Client) PullImage(ctx context.Context, req api.PullRequest) (api.Image, error) {
	return call[api.Image](ctx, c, post(route("images", "pull"), req))
}

// LoadImage stores an OCI archive or a file from `docker save`, which may be compressed. If name is
// empty, the image goes by its own names, or else by its id. Of several images, name chooses one.
func (c *Client) LoadImage(ctx context.Context, file io.Reader, name string) (api.Image, error) {
	return call[api.Image](ctx, c, post(route("images", "load"), nil).with("name", name).withContent(file))
}

// RemoveImage removes a stored image. What was spawned from it stays whole.
func (c *Client) RemoveImage(ctx context.Context, image Ref) error {
	return c.do(ctx, del(route("images", image)))
}

// GetEgress returns the rules that all of the org's machines are under.
func (c *Client) GetEgress(ctx context.Context) (api.Egress, error) {
	return call[api.Egress](ctx, c, get(route("egress")))
}

// SetEgress replaces the org's egress rules, for running machines too.
func (c *Client) SetEgress(ctx context.Context, rules api.Egress) (api.Egress, error) {
	return call[api.Egress](ctx, c, put(route("egress"), rules))
}

// ListSecrets lists the secrets, without their values.
func (c *Client) ListSecrets(ctx context.Context) ([]api.Secret, error) {
	return items[api.Secret](ctx, c, get(route("secrets")))
}

// SetSecret adds or changes a secret.
func (c *Client) SetSecret(ctx context.Context, name string, req api.SecretRequest) (api.Secret, error) {
	// The error of checkUTF8 would quote the secret.
	if checkUTF8(req.Value) != nil {
		return api.Secret{}, api.Errorf(api.CodeInvalidRequest, "the value is not UTF-8").
			WithHint("Give it as the header would have it.")
	}
	return call[api.Secret](ctx, c, put(route("secrets", name), req))
}

// RemoveSecret removes a secret.
func (c *Client) RemoveSecret(ctx context.Context, secret Ref) error {
	return c.do(ctx, del(route("secrets", secret)))
}

// GetUsage reports on the branches that have all of the labels. The report has a line for each
// branch or, if by is not empty, for each value of the label named by.
func (c *Client) GetUsage(ctx context.Context, labels map[string]string, by string) (api.UsageReport, error) {
	return call[api.UsageReport](ctx, c, get(route("usage")).withLabels(labels).with("by", by))
}
