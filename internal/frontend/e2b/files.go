package e2b

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// This file serves envd's filesystem service, except for watches and for files' contents.

const (
	filesystemService = "/filesystem.Filesystem/"
	// xattrPrefix starts the names of the extended attributes that hold a file's metadata.
	xattrPrefix = "user.e2b."
)

// The types of an entry.
const (
	typeFile    = "FILE_TYPE_FILE"
	typeFolder  = "FILE_TYPE_DIRECTORY"
	typeSymlink = "FILE_TYPE_SYMLINK"
)

// entry is how envd describes a file, a folder or a symlink.
type entry struct {
	Name          string            `json:"name"`
	Type          string            `json:"type"`
	Path          string            `json:"path"`
	Size          int64             `json:"size,string"`
	Mode          uint32            `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

// entryOf describes a file. askedPath is reported if the guest gave no absolute path, as when its
// working folder has been removed.
func entryOf(file *guestproto.Entry, askedPath string) entry {
	permissions := fs.FileMode(file.Mode).Perm()
	e := entry{
		Name:          file.Path,
		Type:          typeOf(file),
		Path:          cmp.Or(file.Absolute, askedPath),
		Size:          file.Size,
		Mode:          uint32(permissions),
		Owner:         cmp.Or(file.Owner, fmt.Sprint(file.UID)),
		Group:         cmp.Or(file.Group, fmt.Sprint(file.GID)),
		ModifiedTime:  time.Unix(0, file.Modified).UTC(),
		SymlinkTarget: file.Target,
		IsSymlink:     file.Target != "",
		Metadata:      map[string]string{},
	}
	switch {
	case e.IsSymlink:
		permissions |= fs.ModeSymlink
	case e.Type == typeFolder:
		permissions |= fs.ModeDir
	}
	e.Permissions = permissions.String()
	// Xattrs alternates names and values. A guest could send a last name without a value.
	for pair := range slices.Chunk(file.Xattrs, 2) {
		if key, ok := strings.CutPrefix(pair[0], xattrPrefix); ok {
			e.Metadata[key] = pair[len(pair)-1]
		}
	}
	return e
}

// typeOf gives a symlink the type of its target. Only a symlink that leads nowhere has typeSymlink.
func typeOf(file *guestproto.Entry) string {
	switch {
	case file.Target != "" && file.TargetMode == 0:
		return typeSymlink
	case cmp.Or(file.TargetMode, file.Mode)&syscall.S_IFMT == syscall.S_IFDIR:
		return typeFolder
	default:
		return typeFile
	}
}

// files returns the files of the call's sandbox, for the call's user.
func files(ctx context.Context) access.FileSystem {
	return org(ctx).Files.OfBranch(sandboxOf(ctx).id, nil).As(userOf(ctx))
}

// fileRequest has the fields of all the requests about a path.
type fileRequest struct {
	Path, Source, Destination string
	Depth                     uint32
	Recursive, IncludeEntry   bool
}

// pathOrCwd returns the request's path. An empty path means the folder in which commands start.
func (in *fileRequest) pathOrCwd() string { return cmp.Or(in.Path, ".") }

func (s *Server) fileRoutes() {
	unary(s, filesystemService+"Stat", statFile)
	unary(s, filesystemService+"MakeDir", makeFolder)
	unary(s, filesystemService+"Move", moveFile)
	unary(s, filesystemService+"Remove", removeFile)
	unary(s, filesystemService+"ListDir", listFolder)
	s.envd.HandleFunc("GET /files", s.serveDownload)
	s.envd.HandleFunc("POST /files", s.serveUpload)
}

func statFile(ctx context.Context, in *fileRequest) (object, error) {
	file, err := files(ctx).Describe(ctx, in.pathOrCwd())
	if err != nil && strings.HasSuffix(err.Error(), syscall.ENOTDIR.Error()) {
		// The path leads through a regular file, so nothing is there.
		return nil, fail(http.StatusNotFound, "%v", err)
	}
	if err != nil {
		return nil, err
	}
	return object{"entry": entryOf(file, in.Path)}, nil
}

func makeFolder(ctx context.Context, in *fileRequest) (object, error) {
	if existing, err := files(ctx).Describe(ctx, in.pathOrCwd()); err == nil && typeOf(existing) == typeFolder {
		return nil, fail(http.StatusConflict, "directory already exists: %.200s", in.Path)
	}
	folder, err := files(ctx).AddFolder(ctx, in.pathOrCwd())
	if err != nil {
		return nil, err
	}
	return object{"entry": entryOf(folder, in.Path)}, nil
}

func moveFile(ctx context.Context, in *fileRequest) (object, error) {
	moved, err := files(ctx).Rename(ctx, in.Source, in.Destination)
	if err != nil {
		return nil, err
	}
	return object{"entry": entryOf(moved, in.Destination)}, nil
}

// removeFile removes a file or a whole folder. It succeeds if nothing is there.
func removeFile(ctx context.Context, in *fileRequest) (empty, error) {
	const recursive = true
	_, err := files(ctx).RemoveFile(ctx, in.Path, recursive)
	if api.CodeOf(err) == api.CodeNotFound {
		return empty{}, nil
	}
	return empty{}, err
}

func listFolder(ctx context.Context, in *fileRequest) (object, error) {
	found, err := files(ctx).Walk(ctx, in.pathOrCwd(), int64(in.Depth))
	if err != nil {
		return nil, err
	}
	entries := make([]entry, len(found))
	for i, file := range found {
		entries[i] = entryOf(file, in.pathOrCwd()+"/"+file.Path)
	}
	return object{"entries": entries}, nil
}
