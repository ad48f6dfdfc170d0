package ramet

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"

	"github.com/ramet-vm/ramet/api"
)

// At stands for a branch in ListFiles, StatFile, ReadFile, ReadTree and Download, which
// then read the commit that ref names, and touch no branch.
func At(ref Ref) Ref { return atCommit{ref} }

type atCommit struct{ ref Ref }

type (
	metadataKey struct{}
	warningsKey struct{}
)

// WithMetadata gives metadata to the commits of the changes to files that are made with the context.
func WithMetadata(ctx context.Context, metadata map[string]string) context.Context {
	return context.WithValue(ctx, metadataKey{}, metadata)
}

// WithWarnings has warn called when a read with At comes from the commit's disk alone.
func WithWarnings(ctx context.Context, warn func(string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, warn)
}

// fileRequest is about a path in a guest, which may hold any bytes but NUL.
func fileRequest(ctx context.Context, method string, branch Ref, path string, segments ...Ref) request {
	r, start := request{method: method, query: url.Values{"path": {path}}}, []Ref{"branches", branch, "files"}
	if at, ok := branch.(atCommit); ok {
		start = []Ref{"refs", at.ref, "files"}
	}
	if method != http.MethodGet {
		r.metadata, _ = ctx.Value(metadataKey{}).(map[string]string)
	}
	r.path = route(append(start, segments...)...)
	return r
}

// ListFiles lists a folder. As all calls on files do, it wakes the branch.
func (c *Client) ListFiles(ctx context.Context, branch Ref, path string) ([]api.File, error) {
	return items[api.File](ctx, c, fileRequest(ctx, http.MethodGet, branch, path))
}

// StatFile describes a name, and not what it links to.
func (c *Client) StatFile(ctx context.Context, branch Ref, path string) (api.File, error) {
	return call[api.File](ctx, c, fileRequest(ctx, http.MethodGet, branch, path, "stat"))
}

// ReadFile returns a file's content as it comes. A read fails if that is cut short.
func (c *Client) ReadFile(ctx context.Context, branch Ref, path string) (io.ReadCloser, error) {
	return c.open(ctx, fileRequest(ctx, http.MethodGet, branch, path, "content"))
}

// ReadTree is ReadFile for all at a path, as a tar file. Its names come from the
// guest, so they are not to be trusted. Download unpacks it safely.
func (c *Client) ReadTree(ctx context.Context, branch Ref, path string) (io.ReadCloser, error) {
	return c.open(ctx, fileRequest(ctx, http.MethodGet, branch, path, "tree"))
}

// KeepMode is the mode of a write that leaves a file's own, or gives a new one 0644.
const KeepMode = fs.ModeIrregular

// WriteFile replaces a file, whole or not at all, and makes the folders above it.
// mode is as for chmod(2). A cut upload is sent again only if content is a file
// or in memory: an io.ReaderAt and an io.Seeker.
func (c *Client) WriteFile(ctx context.Context, branch Ref, path string, content io.Reader, mode fs.FileMode) (api.Commit, error) {
	r := fileRequest(ctx, http.MethodPut, branch, path, "content").withContent(content)
	if mode != KeepMode {
		r.query.Set("mode", strconv.FormatUint(uint64(mode&0o7777|0o10000), 8)[1:])
	}
	return call[api.Commit](ctx, c, r)
}

// WriteTree unpacks a tar file in a folder. Without keepOwners, all of it belongs
// to the image's user.
func (c *Client) WriteTree(ctx context.Context, branch Ref, folder string, tar io.Reader, keepOwners bool) (api.Commit, error) {
	return call[api.Commit](ctx, c, treeRequest(ctx, branch, folder, keepOwners).withContent(tar))
}

func treeRequest(ctx context.Context, branch Ref, folder string, keepOwners bool) request {
	r := fileRequest(ctx, http.MethodPut, branch, folder, "tree")
	r.query.Set("keep_owners", strconv.FormatBool(keepOwners))
	return r
}

// MakeFolder makes a folder, and those above it.
func (c *Client) MakeFolder(ctx context.Context, branch Ref, path string) (api.Commit, error) {
	return call[api.Commit](ctx, c, fileRequest(ctx, http.MethodPost, branch, path, "mkdir"))
}

// MoveFile gives a file or a folder the path to.
func (c *Client) MoveFile(ctx context.Context, branch Ref, path, to string) (api.Commit, error) {
	r := fileRequest(ctx, http.MethodPost, branch, path, "move")
	r.query.Set("to", to)
	return call[api.Commit](ctx, c, r)
}

// RemoveFile removes a file or an empty folder, or with recursive any folder.
func (c *Client) RemoveFile(ctx context.Context, branch Ref, path string, recursive bool) (api.Commit, error) {
	r := fileRequest(ctx, http.MethodDelete, branch, path)
	r.query.Set("recursive", strconv.FormatBool(recursive))
	return call[api.Commit](ctx, c, r)
}
