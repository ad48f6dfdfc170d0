// Package vfs is the file system under the page store and the output log. It
// is small so that tests can replace it with one that fails or loses power.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// FS holds append-only files. A change to a folder is durable after SyncDir,
// and a file's bytes after its Sync.
type FS interface {
	// Create makes a file that does not exist yet.
	Create(path string) (File, error)
	// Open opens a file to read, sync or truncate it.
	Open(path string) (File, error)
	// List returns the names in a folder, sorted. A missing folder has none.
	List(dir string) ([]string, error)
	Mkdir(dir string) error
	Rename(from, to string) error
	// Remove deletes a file or an empty folder.
	Remove(path string) error
	SyncDir(dir string) error
}

// Whole is an FS whose files cannot grow once they are synced, and which other hosts
// use too. A file exists from its Sync on. A read may fail with ErrReplaced.
type Whole interface {
	FS
	Replace(path string, data []byte) error
}

// ErrReplaced means that a file has changed since it was opened.
var ErrReplaced = errors.New("the file was replaced")

// IsWhole reports whether fsys is a Whole.
func IsWhole(fsys FS) bool {
	_, ok := fsys.(Whole)
	return ok
}

// File is an open file. Write appends, and only to a file from Create.
type File interface {
	io.ReaderAt
	io.WriteCloser
	Stat() (fs.FileInfo, error)
	Sync() error
	Truncate(size int64) error
}

// OS is the host's file system. What it makes is private to the user.
type OS struct{}

func (OS) Create(path string) (File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

func (OS) Open(path string) (File, error) { return os.OpenFile(path, os.O_RDWR, 0) }
func (OS) Mkdir(dir string) error         { return os.Mkdir(dir, 0o700) }
func (OS) Rename(from, to string) error   { return os.Rename(from, to) }
func (OS) Remove(path string) error       { return os.Remove(path) }

func (OS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (OS) SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// MkdirAll durably makes a folder and its missing parents.
func MkdirAll(fsys FS, dir string) error {
	// A parent that exists may come from a call that failed or is still under
	// way. It gets a child only once it is durable, so those above it are too.
	parent := filepath.Dir(dir)
	err := fsys.SyncDir(parent)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		err = MkdirAll(fsys, parent)
	} else if err == nil {
		if err = fsys.SyncDir(filepath.Dir(parent)); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
			err = nil // Ramet cannot have written to that folder
		}
	}
	if err == nil {
		err = fsys.Mkdir(dir)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(parent)
}

// CreateWith makes a file that starts with header, and whose name is durable.
func CreateWith(fsys FS, path string, header []byte) (File, error) {
	f, err := fsys.Create(path)
	if err != nil {
		return nil, err
	}
	if _, err = f.Write(header); err == nil {
		err = fsys.SyncDir(filepath.Dir(path))
	}
	if err != nil {
		return nil, errors.Join(err, f.Close(), fsys.Remove(path))
	}
	return f, nil
}

// TempSuffix ends the name of a file that Replace has not finished.
const TempSuffix = ".tmp"

// Replace durably puts data at path. A crash leaves the old file or the new.
func Replace(fsys FS, path string, data []byte) error {
	if whole, ok := fsys.(Whole); ok {
		return whole.Replace(path, data)
	}
	temp := path + TempSuffix
	if err := fsys.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := CreateWith(fsys, temp, data)
	if err != nil {
		return err
	}
	if err = errors.Join(f.Sync(), f.Close()); err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(temp))
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// Size returns the length of a file.
func Size(f File) (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Delete removes a file and returns how long it was.
func Delete(fsys FS, path string) (int64, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return 0, err
	}
	size, err := Size(f)
	return size, errors.Join(err, f.Close(), fsys.Remove(path))
}

// HasFiles reports whether there is any file below a folder of the host, which need not exist.
func HasFiles(dir string) (found bool, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found = true
			return fs.SkipAll
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return found, err
}
