package netfiles

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Etc is the files of one guest.
type Etc struct {
	// Root comes before every path. It is empty in a guest.
	Root string
}

// Prepare makes the files usable after a boot. At a disk's first boot it adopts all three from the
// image. Later it only makes those that are missing, or are links that lead to no file.
func (e Etc) Prepare() error {
	if err := os.MkdirAll(filepath.Dir(e.Root+Hosts), 0o755); err != nil {
		return err
	}
	wasAdopted := isRegular(e.Root + AdoptedMark)
	var failures error
	for _, path := range Paths {
		if wasAdopted && isRegular(e.Root+path) {
			continue
		}
		content, ok := read(e.Root + path)
		if !ok && path == Hosts && isRegular(e.Root+path) {
			// The image's lines cannot be read, and must not be lost.
			continue
		}
		failures = errors.Join(failures, replace(e.Root+path, Adopted(path, content)))
	}
	if wasAdopted || failures != nil {
		return failures
	}
	return replace(e.Root+AdoptedMark, "")
}

// Name returns the name that the user has put in Hostname, or else the name that the host gave.
func (e Etc) Name(given string) string {
	content, _ := read(e.Root + Hostname)
	return cmp.Or(chosenName(content), given)
}

// SetName puts the machine's name in place of the last one, and keeps all that the user wrote. It
// leaves out a file that it cannot write, since that must not prevent a fork.
func (e Etc) SetName(name string) {
	rewrite(e.Root+Hostname, func(content string) string {
		if strings.TrimSpace(WithoutName(Hostname, content)) != "" {
			return content
		}
		return name + "\n"
	})
	rewrite(e.Root+Hosts, func(content string) string {
		own := WithoutName(Hosts, content)
		if listsName(own, name) {
			return own
		}
		return nameLine(name) + own
	})
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// replace puts a new file in place of whatever is at path.
func replace(path, content string) error {
	temporary := path + ".ramet~"
	// The file is still there only after a failure.
	defer func() { _ = os.Remove(temporary) }()
	if err := os.WriteFile(temporary, []byte(content), Mode); err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return os.Rename(temporary, path)
}

// Every fork's first command waits for the functions below. They avoid os.File, needless truncation
// and a new access time, each of which costs milliseconds under emulation.

// openFlags has O_NONBLOCK because opening a FIFO might never end.
const openFlags = unix.O_CLOEXEC | unix.O_NOATIME | unix.O_NONBLOCK

// read returns the content of a regular file of at most MaxBytes.
func read(path string) (content string, ok bool) {
	fd, err := unix.Open(path, unix.O_RDONLY|openFlags, 0)
	if err != nil {
		return "", false
	}
	defer unix.Close(fd)
	return readOpen(fd)
}

func readOpen(fd int) (content string, ok bool) {
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil || info.Mode&unix.S_IFMT != unix.S_IFREG || info.Size > MaxBytes {
		return "", false
	}
	buf := make([]byte, info.Size)
	if n, _ := unix.Pread(fd, buf, 0); n != len(buf) {
		return "", false
	}
	return string(buf), true
}

// rewrite changes a file in place, if it can.
func rewrite(path string, change func(string) string) {
	fd, err := unix.Open(path, unix.O_RDWR|openFlags, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	old, ok := readOpen(fd)
	if !ok {
		return
	}
	text := change(old)
	// A write that filled the disk halfway would cut off the user's last lines.
	const blockSize = 4096
	if needsBlock := (len(text)-1)/blockSize > (len(old)-1)/blockSize; needsBlock {
		if err := unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(text))); errors.Is(err, unix.ENOSPC) {
			return
		}
	}
	// Branches' ids have one length, so a fork rewrites only the start of even a long file.
	end := len(text)
	for len(text) == len(old) && end > 0 && text[end-1] == old[end-1] {
		end--
	}
	written, _ := unix.Pwrite(fd, []byte(text[:end]), 0)
	if written == len(text) && written < len(old) {
		_ = unix.Ftruncate(fd, int64(written))
	}
}
