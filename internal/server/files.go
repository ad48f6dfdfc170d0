package server

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// FilePath names something in a guest.
type FilePath struct {
	BranchPath
	Path string `query:"path" required:"true" doc:"Any bytes but NUL. A relative path starts where commands do."`
}

type (
	fileWrite struct {
		FilePath
		Upload
		Mode string `query:"mode" pattern:"^[0-7]{3,4}$" doc:"In octal. By default the file's own, or 644."`
	}
	treeWrite struct {
		FilePath
		Upload
		KeepOwners bool `query:"keep_owners" doc:"Otherwise all belongs to the image's user."`
	}
	fileMove struct {
		FilePath
		To string `query:"to" required:"true" doc:"The new path."`
	}
	fileRemove struct {
		FilePath
		Recursive bool `query:"recursive" doc:"Remove a folder with all in it."`
	}
)

const tarType = "application/x-tar"

func (s *server) fileRoutes() {
	const files = " /branches/{branch}/files"
	route(s, "GET"+files, "listFiles", "List a folder", func(ctx context.Context, in *FilePath) (list api.FileList, err error) {
		list.Items, err = org(ctx).ListFiles(ctx, in.Branch, in.Path)
		return list, err
	})
	route(s, "GET"+files+"/stat", "statFile", "Describe a name, without following a symlink", func(ctx context.Context, in *FilePath) (api.File, error) {
		return org(ctx).StatFile(ctx, in.Branch, in.Path)
	})
	s.download("GET"+files+"/content", "readFile", "Read a file", bytesType, (*engine.Org).ReadFile)
	s.download("GET"+files+"/tree", "readTree", "Read all at a path, as a tar file", tarType, (*engine.Org).ReadTree)
	upload(s, "PUT"+files+"/content", "writeFile", "Replace a file, whole or not at all, and commit", func(ctx context.Context, in *fileWrite) (api.Commit, error) {
		mode, err := strconv.ParseInt(in.Mode, 8, 0)
		if err != nil {
			mode = -1
		}
		return org(ctx).WriteFile(ctx, in.Branch, in.Path, int(mode), in.content)
	})
	upload(s, "PUT"+files+"/tree", "writeTree", "Unpack a tar file in a folder, and commit", func(ctx context.Context, in *treeWrite) (api.Commit, error) {
		return org(ctx).WriteTree(ctx, in.Branch, in.Path, in.KeepOwners, in.content)
	})
	route(s, "POST"+files+"/mkdir", "makeFolder", "Make a folder and those above it, and commit", func(ctx context.Context, in *FilePath) (api.Commit, error) {
		return org(ctx).MakeFolder(ctx, in.Branch, in.Path)
	})
	route(s, "POST"+files+"/move", "moveFile", "Move a file or a folder, and commit", func(ctx context.Context, in *fileMove) (api.Commit, error) {
		return org(ctx).MoveFile(ctx, in.Branch, in.Path, in.To)
	})
	route(s, "DELETE"+files, "removeFile", "Remove a file or a folder, and commit", func(ctx context.Context, in *fileRemove) (api.Commit, error) {
		return org(ctx).RemoveFile(ctx, in.Branch, in.Path, in.Recursive)
	})
}

// download adds an operation whose reply is what read writes.
func (s *server) download(pattern, id, summary, mediaType string, read func(o *engine.Org, ctx context.Context, branch, path string, w io.Writer) error) {
	op := operation(pattern, id, summary)
	op.Responses = map[string]*huma.Response{"200": {Description: "A failure after the first byte cuts the connection.", Content: binary(mediaType)}}
	raw(s, op, func(w http.ResponseWriter, r *http.Request, in *FilePath) error {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		out := &startWatcher{Writer: w}
		err := read(org(r.Context()), r.Context(), in.Branch, in.Path, out)
		if err != nil && out.started {
			_ = http.NewResponseController(w).Flush() // or the client might take it for a lost request
			panic(http.ErrAbortHandler)
		}
		return err
	})
}

type startWatcher struct {
	io.Writer
	started bool
}

func (w *startWatcher) Write(p []byte) (int, error) {
	w.started = true
	return w.Writer.Write(p)
}
