// Package vfs is the file system under the page store and the output log. Its interface is small,
// so that a fleet can put S3 behind it, and tests can replace it with one that fails or loses power.
//
// Start with FS, whose comment says when a change is durable. MkdirAll, CreateWith and Replace
// make the durable changes that take several steps. Meter and Space keep account of a host's disk.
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

// ObjectStore is an FS that stores each file as one object, and that other hosts use too. A file
// exists only from its Sync on, and cannot grow after that. A read may fail with ErrReplaced.
type ObjectStore interface {
	FS
	// Replace atomically and durably puts data at path.
	Replace(path string, data []byte) error
}

// ErrReplaced means that a file has changed since it was opened. Open it again to read on.
var ErrReplaced = errors.New("the file was replaced")

// IsObjectStore reports whether fsys is an ObjectStore.
func IsObjectStore(fsys FS) bool {
	_, ok := fsys.(ObjectStore)
	return ok
}

// File is an open file. Write appends, and works only on a file from Create. Of what Stat returns,
// only the size may be used.
type File interface {
	io.ReaderAt
	io.WriteCloser
	Stat() (fs.FileInfo, error)
	Sync() error
	Truncate(size int64) error
}

// SizeInfo returns an fs.FileInfo that supports only Size, for a File that is not the host's.
func SizeInfo(size int64) fs.FileInfo { return sizeInfo{size: size} }

type sizeInfo struct {
	fs.FileInfo
	size int64
}

func (i sizeInfo) Size() int64 { return i.size }

// OS is the host's file system. The files and folders that it creates are private to the user.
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
	if err := ensureDurableParent(fsys, dir); err != nil {
		return err
	}
	if err := fsys.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(filepath.Dir(dir))
}

// ensureDurableParent makes the parent of dir if it is missing, and makes its name durable.
func ensureDurableParent(fsys FS, dir string) error {
	parent := filepath.Dir(dir)
	err := fsys.SyncDir(parent)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		return MkdirAll(fsys, parent)
	}
	if err != nil {
		return err
	}
	// The parent may come from a call that failed or is still under way, so its name may not be
	// durable yet. The folders above it are, because a folder gets a child only once it is durable.
	err = fsys.SyncDir(filepath.Dir(parent))
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
		// Ramet cannot have written to a folder that it cannot sync.
		return nil
	}
	return err
}

// CreateWith makes a file that starts with header. The file's name is durable, but its bytes are
// not until its Sync. After a failure, it removes the file.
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
	if objects, ok := fsys.(ObjectStore); ok {
		return objects.Replace(path, data)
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

// HasFiles reports whether there is any file below a folder of the host's own file system.
// A missing folder has none.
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
