package build

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/moby/patternmatcher/ignorefile"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// This file reads the folder that a build's client lends.

// openFolder returns the Dockerfile's text, and the folder without the files that are to be ignored.
func openFolder(ctx context.Context, whole tree.View, req api.BuildRequest) (text string, files tree.View, err error) {
	if req.File != "" && req.Dockerfile != "" {
		return "", files, fault.Invalid("a build has one Dockerfile").WithHint("Give its path or its text, and not both.")
	}
	if len(strings.Fields(req.Dockerfile)) == 1 {
		// Docker's SDKs take a path under this name.
		return "", files, fault.Invalid("%.200q is no Dockerfile's text", req.Dockerfile).WithHint("Give a path as `file`, and not as `dockerfile`.")
	}
	name, saved := "Dockerfile", []byte(req.Dockerfile)
	if req.Dockerfile == "" {
		names := []string{"Dockerfile", "dockerfile", "Containerfile"}
		if req.File != "" {
			names = []string{req.File}
		}
		if name, saved, err = readFirst(ctx, whole, names...); errors.Is(err, fs.ErrNotExist) {
			return "", files, api.Errorf(api.CodeNotFound, "the folder has no %.200s", names[0]).WithHint("Name the file with -f.")
		}
		if err != nil {
			return "", files, unreadable(err)
		}
	}

	ignoreName, ignored, err := readFirst(ctx, whole, name+".dockerignore", ".dockerignore", ".containerignore")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", files, unreadable(err)
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(textfile.Decode(ignored)))
	if err == nil {
		files, err = whole.Excluding("/", patterns)
	}
	if err != nil {
		return "", files, fault.Invalid("cannot read %s: %v", ignoreName, err).WithHint("Mend that file.")
	}
	return string(textfile.Decode(saved)), files, nil
}

// readFirst reads the first of the files that exists.
func readFirst(ctx context.Context, files tree.View, names ...string) (name string, content []byte, err error) {
	for _, name = range names {
		if content, err = files.ReadFile(ctx, name); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return name, content, err
}

// unreadable words a failure to read the folder, unless it is worded already.
func unreadable(err error) error {
	if api.CodeOf(err) != "" {
		return err
	}
	return api.Errorf(api.CodeFileFailed, "%v", err).WithHint("Look at that path in the build's folder.")
}

// lentTree is the tree.Tree of a lent folder. Its files belong to root, as they do in Docker.
type lentTree struct{ folder *lent.Folder }

var tarTypes = map[folder.Type]byte{folder.File: tar.TypeReg, folder.Folder: tar.TypeDir, folder.Symlink: tar.TypeSymlink}

func relative(name string) string { return strings.TrimPrefix(name, "/") }

// cannotRead drops the cause's type, so that a file which has just gone is not taken for one that a
// wildcard may skip.
func cannotRead(name string, cause error) error {
	return fmt.Errorf("cannot read %s in the build's folder: %s", path.Join(".", name), cause.Error())
}

func (t lentTree) List(ctx context.Context, folders []string) ([][]tree.File, error) {
	paths := make([]string, len(folders))
	for i, name := range folders {
		paths[i] = relative(name)
	}
	listings, err := t.folder.List(ctx, paths)
	if err != nil {
		return nil, err
	}
	lists := make([][]tree.File, len(folders))
	for i, listing := range listings {
		if listing.Err != nil {
			return nil, cannotRead(folders[i], listing.Err)
		}
		for _, e := range listing.Entries {
			// Sockets, pipes and devices are left out.
			if fileType, isCopied := tarTypes[e.Type]; isCopied {
				lists[i] = append(lists[i], tree.File{Header: tar.Header{
					Name:     path.Join(folders[i], e.Name),
					Typeflag: fileType,
					Mode:     int64(e.Mode),
					Size:     e.Size,
					ModTime:  time.Unix(0, e.Modified),
					Linkname: e.Target,
				}})
			}
		}
	}
	return lists, nil
}

func pathsOf(files []tree.File) []string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = relative(file.Name)
	}
	return paths
}

func (t lentTree) Digests(ctx context.Context, files []tree.File) ([]tree.Digest, error) {
	answers, err := t.folder.Digests(ctx, pathsOf(files))
	if err != nil {
		return nil, err
	}
	digests := make([]tree.Digest, len(files))
	for i, answer := range answers {
		if answer.Err != nil {
			return nil, cannotRead(files[i].Name, answer.Err)
		}
		digests[i] = answer.Sum
	}
	return digests, nil
}

func (t lentTree) Read(ctx context.Context, files []tree.File, use func(io.Reader) error) error {
	return t.folder.Read(ctx, pathsOf(files), func(i int, content *lent.Content) error {
		err := use(content)
		if failure, ok := errors.AsType[*lent.Failure](err); ok {
			return cannotRead(files[i].Name, failure)
		}
		return err
	})
}
