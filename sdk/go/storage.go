package ramet

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/ramet-vm/ramet/api"
)

// GC frees what no living branch or tag keeps.
func (c *Client) GC(ctx context.Context) (api.Collected, error) {
	return call[api.Collected](ctx, c, request{method: http.MethodPost, path: route("gc")})
}

// GetStorage says what releasing each branch would free. It walks all that the org stores.
func (c *Client) GetStorage(ctx context.Context) (api.Storage, error) {
	return call[api.Storage](ctx, c, request{method: http.MethodGet, path: route("storage")})
}

// Check looks for damage in the structure of what the org stores, or in every byte.
// What it finds is in the result, and is no error.
func (c *Client) Check(ctx context.Context, readData bool) (api.Inspection, error) {
	return call[api.Inspection](ctx, c, request{method: http.MethodPost, path: route("check"), query: url.Values{"read_data": {strconv.FormatBool(readData)}}})
}

// ExportHistory returns a commit with its ancestors and their output, as one file that
// is not encrypted. A read fails if that is cut short.
func (c *Client) ExportHistory(ctx context.Context, ref Ref) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: route("refs", ref, "export")})
}

// ImportHistory makes a hibernated branch of such a file. With no name, it gets the
// one that it had, if that is free.
func (c *Client) ImportHistory(ctx context.Context, file io.Reader, name string) (api.Branch, error) {
	return call[api.Branch](ctx, c, request{method: http.MethodPost, path: route("import"), query: url.Values{"name": {name}}}.withContent(file))
}

// Backup returns a tar file that unpacks to a copy of the home. It is for the operator.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: route("backup")})
}

// RotateKey seals the data keys with a new master key. It is for the operator.
func (c *Client) RotateKey(ctx context.Context) (api.Rotation, error) {
	return call[api.Rotation](ctx, c, request{method: http.MethodPost, path: route("rotate-key")})
}
