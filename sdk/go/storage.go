package ramet

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
)

// GC frees what no living branch, tag or volume keeps.
func (c *Client) GC(ctx context.Context) (api.Collected, error) {
	return call[api.Collected](ctx, c, post(route("gc"), nil))
}

// GetStorage says what releasing each branch would free. It walks all that the org stores.
func (c *Client) GetStorage(ctx context.Context) (api.Storage, error) {
	return call[api.Storage](ctx, c, get(route("storage")))
}

// Check looks for damage in the structure of what the org stores or, with readData, in every
// byte. Damage that it finds is in the result, and is not an error.
func (c *Client) Check(ctx context.Context, readData bool) (api.Inspection, error) {
	return call[api.Inspection](ctx, c, post(route("check"), nil).with("read_data", readData))
}

// ExportHistory returns a commit with its ancestors and their output, as one file that
// is not encrypted. The reader fails with api.CodeInterrupted if the transfer is cut short.
func (c *Client) ExportHistory(ctx context.Context, ref Ref) (io.ReadCloser, error) {
	return c.open(ctx, get(route("refs", startOf(ref), "export")))
}

// ImportHistory makes a hibernated branch from a file of ExportHistory. If name is empty, the
// branch gets the name that it had, provided that name is free.
func (c *Client) ImportHistory(ctx context.Context, file io.Reader, name string) (api.Branch, error) {
	return call[api.Branch](ctx, c, post(route("import"), nil).with("name", name).withContent(file))
}

// Backup returns a tar file with a copy of the home, without its master key. It is for the operator,
// and fails with api.CodeKeyNotSaved until `ramet save-key` has copied that key out of the home.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.open(ctx, get(route("backup")))
}

// RotateKey seals the data keys with a new master key. It is for the operator.
func (c *Client) RotateKey(ctx context.Context) (api.Rotation, error) {
	return call[api.Rotation](ctx, c, post(route("rotate-key"), nil))
}
