package truststore

import (
	"os"
	"syscall"
)

// stamp changes whenever the file at its path is written, replaced or removed.
type stamp struct {
	path    string
	inode   uint64
	size    int64
	changed syscall.Timespec
}

func stampOf(path string) stamp {
	// A missing file leaves info zero.
	var info syscall.Stat_t
	_ = syscall.Stat(path, &info)
	return stamp{path: path, inode: info.Ino, size: info.Size, changed: info.Ctim}
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// readRegular returns "" unless path leads to a regular file. Reading a FIFO might never end.
func readRegular(path string) (string, error) {
	if !isRegular(path) {
		return "", nil
	}
	text, err := os.ReadFile(path)
	return string(text), err
}

// readFile is readRegular without the error.
func readFile(path string) string {
	text, _ := readRegular(path)
	return text
}

// writeFile gives a file its text, unless it has that already. A file that exists keeps its owner
// and its mode. An empty text removes the file.
func writeFile(path, text string, mode os.FileMode) error {
	old, err := readRegular(path)
	// A file that cannot be read is left alone, since text then lacks what the user has in it.
	if err != nil || old == text {
		return err
	}
	if text == "" {
		return os.Remove(path)
	}
	return replace(path, func(temporary string) error {
		if err := os.WriteFile(temporary, []byte(text), mode); err != nil || !isRegular(path) {
			return err
		}
		var old syscall.Stat_t
		if err := syscall.Stat(path, &old); err != nil {
			return err
		}
		if err := os.Chown(temporary, int(old.Uid), int(old.Gid)); err != nil {
			return err
		}
		return syscall.Chmod(temporary, old.Mode&0o7777)
	})
}

// replace has create make a file beside path, and renames that into place, so that no program reads
// half of it.
func replace(path string, create func(temporary string) error) error {
	temporary := path + ".ramet~"
	// There is one only after a crash or a failure.
	_ = os.Remove(temporary)
	defer func() { _ = os.Remove(temporary) }()
	if err := create(temporary); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
