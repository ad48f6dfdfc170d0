package ramet

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// At stands for a branch in ListFiles, StatFile, ReadFile, ReadTree and Download, which
// then read the commit that ref names, and touch no branch.
func At(ref Ref) Ref { return atCommit{ref} }

type atCommit struct{ ref Ref }

// fileRequest returns a request about a path in a guest. The path goes in the query, because it
// may hold any bytes but NUL. The segments follow "files" in the route.
func fileRequest(ctx context.Context, method string, branch Ref, path string, segments ...Ref) request {
	files := []Ref{"branches", branch, "files"}
	if at, ok := branch.(atCommit); ok {
		files = []Ref{"refs", at.ref, "files"}
	}
	r := request{method: method, path: route(append(files, segments...)...)}
	if method != http.MethodGet {
		r.metadata, _ = ctx.Value(metadataKey{}).(map[string]string)
	}
	return r.with("path", path)
}

// ListFiles lists a folder. Like every call on files, it wakes the branch unless it is given At.
func (c *Client) ListFiles(ctx context.Context, branch Ref, path string) ([]api.File, error) {
	return items[api.File](ctx, c, fileRequest(ctx, http.MethodGet, branch, path))
}

// StatFile describes a file. It does not follow a symbolic link at the end of the path.
func (c *Client) StatFile(ctx context.Context, branch Ref, path string) (api.File, error) {
	return call[api.File](ctx, c, fileRequest(ctx, http.MethodGet, branch, path, "stat"))
}

// ReadFile returns a file's content as it comes. The caller closes the reader, whose
// Read fails with api.CodeInterrupted if the transfer is cut short.
func (c *Client) ReadFile(ctx context.Context, branch Ref, path string) (io.ReadCloser, error) {
	return c.open(ctx, fileRequest(ctx, http.MethodGet, branch, path, "content"))
}

// ReadTree is like ReadFile, but returns everything at a path as a tar file. The names in it
// come from the guest, so they are not to be trusted. Download unpacks it safely.
func (c *Client) ReadTree(ctx context.Context, branch Ref, path string) (io.ReadCloser, error) {
	return c.open(ctx, fileRequest(ctx, http.MethodGet, branch, path, "tree"))
}

// ReadSparseTree is like ReadTree, but leaves the holes of sparse files out of the tar file, in
// GNU's format. archive/tar reads that.
func (c *Client) ReadSparseTree(ctx context.Context, branch Ref, path string) (io.ReadCloser, error) {
	return c.open(ctx, fileRequest(ctx, http.MethodGet, branch, path, "tree").with("sparse", true))
}

// KeepMode, as the mode of WriteFile, keeps an existing file's mode and gives a new file 0644.
const KeepMode = fs.ModeIrregular

// WriteFile replaces a file, whole or not at all, and makes the folders above it.
// mode is as for chmod(2). A cut upload is sent again only if content is a file
// or in memory: an io.ReaderAt and an io.Seeker.
func (c *Client) WriteFile(
	ctx context.Context, branch Ref, path string, content io.Reader, mode fs.FileMode,
) (api.Commit, error) {
	r := fileRequest(ctx, http.MethodPut, branch, path, "content").withContent(content)
	if mode != KeepMode {
		r = r.with("mode", fmt.Sprintf("%04o", uint32(mode&0o7777)))
	}
	return call[api.Commit](ctx, c, r)
}

// WriteTree unpacks a tar file in a folder. Without keepOwners, all of it belongs
// to the image's user.
func (c *Client) WriteTree(
	ctx context.Context, branch Ref, folder string, tar io.Reader, keepOwners bool,
) (api.Commit, error) {
	return call[api.Commit](ctx, c, writeTreeRequest(ctx, branch, folder, keepOwners).withContent(tar))
}

func writeTreeRequest(ctx context.Context, branch Ref, folder string, keepOwners bool) request {
	return fileRequest(ctx, http.MethodPut, branch, folder, "tree").with("keep_owners", keepOwners)
}

// MakeFolder makes a folder, and those above it.
func (c *Client) MakeFolder(ctx context.Context, branch Ref, path string) (api.Commit, error) {
	return call[api.Commit](ctx, c, fileRequest(ctx, http.MethodPost, branch, path, "mkdir"))
}

// MoveFile renames a file or a folder.
func (c *Client) MoveFile(ctx context.Context, branch Ref, path, to string) (api.Commit, error) {
	r := fileRequest(ctx, http.MethodPost, branch, path, "move").with("to", to)
	return call[api.Commit](ctx, c, r)
}

// RemoveFile removes a file or an empty folder, or with recursive any folder.
func (c *Client) RemoveFile(ctx context.Context, branch Ref, path string, recursive bool) (api.Commit, error) {
	r := fileRequest(ctx, http.MethodDelete, branch, path).with("recursive", recursive)
	return call[api.Commit](ctx, c, r)
}
