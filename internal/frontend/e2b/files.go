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
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

const (
	filesystemService = "/filesystem.Filesystem/"
	// xattrPrefix starts the attributes that hold a file's metadata.
	xattrPrefix = "user.e2b."
)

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

// entryOf gives a symlink the type of what it leads to, if anything. An agent of
// version 1 knows a file only by the path that was asked for.
func entryOf(e *guestproto.Entry, asked string) entry {
	view := entry{
		Name: e.Path, Type: "FILE_TYPE_FILE", Path: cmp.Or(e.Absolute, asked), Size: e.Size, Mode: e.Mode & 0o777,
		Owner: cmp.Or(e.Owner, fmt.Sprint(e.UID)), Group: cmp.Or(e.Group, fmt.Sprint(e.GID)), ModifiedTime: time.Unix(0, e.Modified).UTC(),
		SymlinkTarget: e.Target, IsSymlink: e.Target != "",
	}
	mode := fs.FileMode(view.Mode)
	if cmp.Or(e.TargetMode, e.Mode)&syscall.S_IFMT == syscall.S_IFDIR {
		view.Type, mode = "FILE_TYPE_DIRECTORY", mode|fs.ModeDir
	}
	if view.IsSymlink {
		if mode = mode.Perm() | fs.ModeSymlink; e.TargetMode == 0 {
			view.Type = "FILE_TYPE_SYMLINK"
		}
	}
	view.Permissions, view.Metadata = mode.String(), map[string]string{}
	for pair := range slices.Chunk(e.Xattrs, 2) {
		if key, ok := strings.CutPrefix(pair[0], xattrPrefix); ok {
			view.Metadata[key] = pair[len(pair)-1]
		}
	}
	return view
}

func files(ctx context.Context) engine.Files {
	return org(ctx).Files(sandboxOf(ctx).id, nil).As(userOf(ctx))
}

// fileRequest is every request about a path.
type fileRequest struct {
	Path, Source, Destination string
	Depth                     uint32
	Recursive, IncludeEntry   bool
}

// place is the path, of which an empty one is where commands start.
func (in *fileRequest) place() string { return cmp.Or(in.Path, ".") }

func answer(e *guestproto.Entry, err error, asked string) (fields, error) {
	if err != nil {
		return nil, err
	}
	return fields{"entry": entryOf(e, asked)}, nil
}

func (s *Server) fileRoutes() {
	unary(s, filesystemService+"Stat", func(ctx context.Context, in *fileRequest) (fields, error) {
		e, err := files(ctx).Describe(ctx, in.place())
		if err != nil && strings.HasSuffix(err.Error(), syscall.ENOTDIR.Error()) { // nothing is under a file
			err = fail(http.StatusNotFound, "%v", err)
		}
		return answer(e, err, in.Path)
	})
	unary(s, filesystemService+"MakeDir", func(ctx context.Context, in *fileRequest) (fields, error) {
		if e, err := files(ctx).Describe(ctx, in.place()); err == nil && entryOf(e, "").Type == "FILE_TYPE_DIRECTORY" {
			return nil, fail(http.StatusConflict, "directory already exists: %.200s", in.Path)
		}
		e, err := files(ctx).AddFolder(ctx, in.place())
		return answer(e, err, in.Path)
	})
	unary(s, filesystemService+"Move", func(ctx context.Context, in *fileRequest) (fields, error) {
		e, err := files(ctx).Rename(ctx, in.Source, in.Destination)
		return answer(e, err, in.Destination)
	})
	unary(s, filesystemService+"Remove", func(ctx context.Context, in *fileRequest) (empty, error) {
		_, err := files(ctx).RemoveFile(ctx, in.Path, true)
		if api.CodeOf(err) == api.CodeNotFound {
			err = nil
		}
		return empty{}, err
	})
	unary(s, filesystemService+"ListDir", func(ctx context.Context, in *fileRequest) (fields, error) {
		found, err := files(ctx).Walk(ctx, in.place(), int64(in.Depth))
		entries := make([]entry, len(found))
		for i, e := range found {
			entries[i] = entryOf(e, in.place()+"/"+e.Path)
		}
		return fields{"entries": entries}, err
	})
	s.envd.HandleFunc("GET /files", s.download)
	s.envd.HandleFunc("POST /files", func(w http.ResponseWriter, r *http.Request) {
		if written, err := upload(r); err != nil {
			s.refuse(w, r, err)
		} else {
			reply(w, http.StatusOK, written)
		}
	})
}
