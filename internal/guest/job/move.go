package job

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// remove removes path, and with recursive all that is in it. It never empties the root folder.
func remove(path string, recursive bool) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if root, _ := os.Lstat("/"); !recursive || os.SameFile(info, root) {
		return os.Remove(path)
	}
	return os.RemoveAll(path)
}

// mkdirAll makes a folder and its missing parents, and gives those that it makes to the job's user.
func (j job) mkdirAll(path string) error {
	path = filepath.Clean(path)
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return pathError("mkdir", path, syscall.ENOTDIR)
	case !errors.Is(err, fs.ErrNotExist) || path == ".":
		return err
	}
	err = j.mkdirAll(filepath.Dir(path))
	if err == nil {
		err = os.Mkdir(path, 0o755)
	}
	switch {
	case err == nil:
		return os.Lchown(path, int(j.uid), int(j.gid))
	case isFolder(path):
		// Another job made the folder meanwhile.
		return nil
	default:
		return err
	}
}

// move renames from, or copies and removes it if the destination is on another file system. If
// exact is set, to is the new path and its parents are made. Otherwise, as with mv, a folder at to
// receives the file.
func (j job) move(from, to string, exact bool) error {
	if _, err := os.Lstat(from); err == nil && exact {
		if err := j.mkdirAll(filepath.Dir(to)); err != nil {
			return err
		}
	} else if isFolder(to) {
		to += "/" + filepath.Base(from)
	}
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	if err := j.copyTree(from, to); err != nil {
		return err
	}
	return os.RemoveAll(from)
}

// copyTree copies a file or a folder, by packing it into a pipe and unpacking it from there. The
// parent of to must exist.
func (j job) copyTree(from, to string) error {
	if _, err := os.Stat(filepath.Dir(to)); err != nil {
		return err
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	piped := j
	piped.Job = guestproto.NewJob(struct {
		io.Reader
		io.Writer
	}{reader, writer})
	piped.Holes = true
	go func() {
		err := piped.packAs(from, filepath.Base(to))
		if err == nil {
			err = piped.Send(&guestproto.End{})
		}
		writer.CloseWithError(err)
	}()
	return piped.unpack(filepath.Dir(to))
}
