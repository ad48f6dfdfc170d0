package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

const (
	// MaxFiles is how many files a build may list in its folder, and how many one step may look at.
	MaxFiles = 2_000_000
	// These two limits are Linux's.
	maxSymlinks = 40
	longestPath = 4096
)

var errTooManyFiles = fmt.Errorf("there are more than %d files", MaxFiles)

func errTooLong(name string) error {
	return fmt.Errorf("the path %.200q is longer than %d bytes", name, longestPath)
}

// View looks into a Tree, and lists each folder only once. It keeps symlinks inside the tree, as a
// chroot does. It is not safe for concurrent use.
type View struct {
	listings *listings
	filters  []filter
	// visits counts the files that one Select has looked at, which symlinks and repeated paths can make
	// many more than the tree has. It is nil outside a Select.
	visits *int
}

// listings is what the Views of one Tree have seen of it.
type listings struct {
	tree Tree
	// byFolder has each folder's files, sorted by name.
	byFolder map[string][]File
	count    int
}

// NewView returns a View of all of a Tree.
func NewView(t Tree) View { return View{listings: &listings{tree: t, byFolder: map[string][]File{}}} }

// Empty returns a View of a tree without files.
func Empty() View { return View{listings: &listings{byFolder: map[string][]File{"/": nil}}} }

// fetch lists those of the folders that were not listed before, in one call.
func (l *listings) fetch(ctx context.Context, folders ...string) error {
	missing := slices.DeleteFunc(slices.Clone(folders), func(folder string) bool {
		_, isListed := l.byFolder[folder]
		return isListed
	})
	if len(missing) == 0 {
		return nil
	}
	lists, err := l.tree.List(ctx, missing)
	if err != nil {
		return err
	}
	for i, files := range lists {
		l.count += len(files)
		if l.count > MaxFiles {
			return errTooManyFiles
		}
		if len(missing[i]) > longestPath {
			return errTooLong(missing[i])
		}
		slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
		l.byFolder[missing[i]] = files
	}
	return nil
}

// list returns the files of a folder that the view shows.
func (v View) list(ctx context.Context, folder string) (shown []File, err error) {
	if err := v.listings.fetch(ctx, folder); err != nil {
		return nil, err
	}
	if v.visits != nil {
		*v.visits += 1 + len(v.listings.byFolder[folder])
		if *v.visits > MaxFiles {
			return nil, errTooManyFiles
		}
	}
	for _, file := range v.listings.byFolder[folder] {
		isShown, err := v.shows(ctx, file)
		if err != nil {
			return nil, err
		}
		if isShown {
			shown = append(shown, file)
		}
	}
	return shown, context.Cause(ctx)
}

// child returns the file with a name in a folder, and whether there is one.
func (v View) child(ctx context.Context, folder, name string) (_ File, found bool, err error) {
	if err := v.listings.fetch(ctx, folder); err != nil {
		return File{}, false, err
	}
	files := v.listings.byFolder[folder]
	at, found := slices.BinarySearchFunc(files, path.Join(folder, name), func(f File, path string) int {
		return strings.Compare(f.Name, path)
	})
	if !found {
		return File{}, false, nil
	}
	found, err = v.shows(ctx, files[at])
	return files[at], found, err
}

// Stat returns the file that a path leads to, through any symlinks. It fails with fs.ErrNotExist if
// there is none.
func (v View) Stat(ctx context.Context, name string) (File, error) {
	return resolve(ctx, name, v.child)
}

// lookup is View.child.
type lookup func(ctx context.Context, folder, name string) (_ File, found bool, err error)

// resolve follows a path from the root. If it fails with fs.ErrNotExist, the File still has the Name at
// which the file would be.
func resolve(ctx context.Context, name string, child lookup) (File, error) {
	if len(name) > longestPath {
		return File{}, errTooLong(name)
	}
	// trail has the files from the root to the present one.
	trail := []File{folderAt("/")}
	rest := strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		at, next := trail[len(trail)-1], rest[0]
		rest = rest[1:]
		switch {
		case next == "" || next == ".":
			continue
		case !at.IsFolder():
			return File{}, fmt.Errorf("%s is not a folder", at.Name)
		case next == "..":
			trail = trail[:max(1, len(trail)-1)]
			continue
		}
		file, found, err := child(ctx, at.Name, next)
		switch {
		case err != nil:
			return File{}, err
		case !found && slices.Contains(rest, ".."):
			// As in Docker, a path may enter a missing folder and leave it again.
			rest = strings.Split(path.Join(next, path.Join(rest...)), "/")
			continue
		case !found:
			file.Name = path.Join(at.Name, next, path.Join(rest...))
			if len(file.Name) > longestPath {
				return File{}, errTooLong(file.Name)
			}
			return file, fs.ErrNotExist
		case !file.isSymlink():
			trail = append(trail, file)
			continue
		}
		links++
		if links > maxSymlinks {
			return File{}, fmt.Errorf("%s leads through too many symlinks", name)
		}
		if path.IsAbs(file.Linkname) {
			trail = trail[:1]
		}
		rest = append(strings.Split(file.Linkname, "/"), rest...)
	}
	return trail[len(trail)-1], nil
}

// walk returns all that is under a folder, each folder before its content. It asks the Tree once for each
// level.
func (v View) walk(ctx context.Context, folder string) (all []File, err error) {
	for level := []string{folder}; len(level) > 0; {
		if err := v.listings.fetch(ctx, level...); err != nil {
			return nil, err
		}
		var below []string
		for _, folder := range level {
			files, err := v.list(ctx, folder)
			if err != nil {
				return nil, err
			}
			for _, file := range files {
				if file.IsFolder() {
					below = append(below, file.Name)
				}
			}
			all = append(all, files...)
		}
		level = below
	}
	return all, nil
}

// MaxTextBytes is the size of the largest file that ReadFile reads.
const MaxTextBytes = 16 << 20

// ReadFile returns the content of a small file. It fails with fs.ErrNotExist if there is none.
func (v View) ReadFile(ctx context.Context, name string) ([]byte, error) {
	file, err := v.Stat(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case !file.isRegular():
		return nil, errors.New(name + " is not a regular file")
	case file.Size > MaxTextBytes:
		return nil, fmt.Errorf("%s is larger than %d MiB", name, MaxTextBytes>>20)
	}
	var content bytes.Buffer
	err = v.listings.tree.Read(ctx, []File{file}, func(r io.Reader) error {
		_, err := content.ReadFrom(io.LimitReader(r, MaxTextBytes))
		return err
	})
	return content.Bytes(), err
}
