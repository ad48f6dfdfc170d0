package httpapi

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// GuestPath names something in a guest.
type GuestPath struct {
	Path string `query:"path" required:"true" doc:"Any bytes but NUL. A relative path starts where commands do."`
}

func (in *GuestPath) path() string { return in.Path }

// FilePath names something in a branch's machine.
type FilePath struct {
	BranchPath
	GuestPath
}

func (in *FilePath) files(ctx context.Context) engine.Files { return org(ctx).Files(in.Branch, nil) }

// Warned lets an operation put a warning in its reply, before that has begun.
type Warned struct{ setHeader func(name, value string) }

// Resolve implements huma.Resolver.
func (in *Warned) Resolve(ctx huma.Context) []error {
	in.setHeader = ctx.SetHeader
	return nil
}

func (in *Warned) warn(warning string) {
	in.setHeader(api.WarningHeader, strings.Map(func(r rune) rune { return min(max(r, ' '), '~') }, fmt.Sprintf("%.1000s", warning)))
}

// CommitFile names something in a commit.
type CommitFile struct {
	RefPath
	GuestPath
	Warned
}

func (in *CommitFile) files(ctx context.Context) engine.Files {
	return org(ctx).FilesAt(in.Ref, in.warn)
}

// FileChange names something that a commit is to change.
type FileChange struct {
	FilePath
	Metadata []string `query:"metadata,explode" doc:"key=value, for the commit."`
}

func (in *FileChange) commit(ctx context.Context, change func(engine.Files) (api.Commit, error)) (api.Commit, error) {
	metadata, err := pairs(in.Metadata, "metadata")
	if err != nil {
		return api.Commit{}, err
	}
	return change(org(ctx).Files(in.Branch, metadata))
}

type (
	fileWrite struct {
		FileChange
		Upload
		Mode string `query:"mode" pattern:"^[0-7]{3,4}$" doc:"In octal. By default the file's own, or 644."`
	}
	treeWrite struct {
		FileChange
		Upload
		KeepOwners bool `query:"keep_owners" doc:"Otherwise all belongs to the image's user."`
	}
	fileMove struct {
		FileChange
		To string `query:"to" required:"true" doc:"The new path."`
	}
	fileRemove struct {
		FileChange
		Recursive bool `query:"recursive" doc:"Remove a folder with all in it."`
	}
)

const tarType = "application/x-tar"

// readRoutes adds the routes that read files, of a branch or of a commit.
func readRoutes[In any, P interface {
	*In
	files(context.Context) engine.Files
	path() string
}](s *server, files, suffix, where string) {
	route(s, "GET"+files, "listFiles"+suffix, "List a folder"+where, func(ctx context.Context, in *In) (list api.FileList, err error) {
		list.Items, err = P(in).files(ctx).ListFiles(ctx, P(in).path())
		return list, err
	})
	route(s, "GET"+files+"/stat", "statFile"+suffix, "Describe a name"+where+", without following a symlink", func(ctx context.Context, in *In) (api.File, error) {
		return P(in).files(ctx).StatFile(ctx, P(in).path())
	})
	download(s, "GET"+files+"/content", "readFile"+suffix, "Read a file"+where, bytesType, func(ctx context.Context, in *In, w io.Writer) error {
		return P(in).files(ctx).ReadFile(ctx, P(in).path(), w)
	})
	download(s, "GET"+files+"/tree", "readTree"+suffix, "Read all at a path"+where+", as a tar file", tarType, func(ctx context.Context, in *In, w io.Writer) error {
		return P(in).files(ctx).ReadTree(ctx, P(in).path(), w)
	})
}

func (s *server) fileRoutes() {
	const files = " /branches/{branch}/files"
	readRoutes[FilePath](s, files, "", "")
	readRoutes[CommitFile](s, " /refs/{ref}/files", "At", " of a commit")
	upload(s, "PUT"+files+"/content", "writeFile", "Replace a file, whole or not at all, and commit", func(ctx context.Context, in *fileWrite) (api.Commit, error) {
		mode, err := strconv.ParseInt(in.Mode, 8, 0)
		if err != nil {
			mode = -1
		}
		return in.commit(ctx, func(f engine.Files) (api.Commit, error) { return f.WriteFile(ctx, in.Path, int(mode), in.content) })
	})
	upload(s, "PUT"+files+"/tree", "writeTree", "Unpack a tar file in a folder, and commit", func(ctx context.Context, in *treeWrite) (api.Commit, error) {
		return in.commit(ctx, func(f engine.Files) (api.Commit, error) { return f.WriteTree(ctx, in.Path, in.KeepOwners, in.content) })
	})
	route(s, "POST"+files+"/mkdir", "makeFolder", "Make a folder and those above it, and commit", func(ctx context.Context, in *FileChange) (api.Commit, error) {
		return in.commit(ctx, func(f engine.Files) (api.Commit, error) { return f.MakeFolder(ctx, in.Path) })
	})
	route(s, "POST"+files+"/move", "moveFile", "Move a file or a folder, and commit", func(ctx context.Context, in *fileMove) (api.Commit, error) {
		return in.commit(ctx, func(f engine.Files) (api.Commit, error) { return f.MoveFile(ctx, in.Path, in.To) })
	})
	route(s, "DELETE"+files, "removeFile", "Remove a file or a folder, and commit", func(ctx context.Context, in *fileRemove) (api.Commit, error) {
		return in.commit(ctx, func(f engine.Files) (api.Commit, error) { return f.RemoveFile(ctx, in.Path, in.Recursive) })
	})
}
