package server

import (
	"context"
	"io"
	"strconv"

	"github.com/ramet-vm/ramet/api"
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
	download(s, "GET"+files+"/content", "readFile", "Read a file", bytesType, func(ctx context.Context, in *FilePath, w io.Writer) error {
		return org(ctx).ReadFile(ctx, in.Branch, in.Path, w)
	})
	download(s, "GET"+files+"/tree", "readTree", "Read all at a path, as a tar file", tarType, func(ctx context.Context, in *FilePath, w io.Writer) error {
		return org(ctx).ReadTree(ctx, in.Branch, in.Path, w)
	})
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
