package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Folder is a VMM's working folder, which is in memory. A VMM that was taken over may put anything
// in it, so no method follows a link or waits on a pipe. All methods fail once the VMM has been
// killed.
type Folder struct{ dir *os.File }

func fdPath(fd uintptr) string { return "/proc/self/fd/" + strconv.Itoa(int(fd)) }

// open refuses links. It also refuses to cross a mount, because the mounts in the folder are FUSE
// files that this process serves and must not use.
func (f *Folder) open(name string, flags uint64) (file *os.File, err error) {
	err = WithDescriptor(f.dir, func(dir int) error {
		fd, err := unix.Openat2(dir, name, &unix.OpenHow{
			Flags:   flags | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
		})
		if err != nil {
			return &os.PathError{Op: "open", Path: name, Err: err}
		}
		file = os.NewFile(uintptr(fd), name)
		return nil
	})
	return file, err
}

// NewFile makes an empty file, and opens it for reading and writing. It fails if the name is taken.
func (f *Folder) NewFile(name string) (*os.File, error) {
	return f.open(name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
}

// Create makes a file that the VMM can read.
func (f *Folder) Create(name string, content io.Reader) error {
	file, err := f.NewFile(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(0o644), file.Close())
}

// Open opens a plain file for reading.
func (f *Folder) Open(name string) (*os.File, error) {
	file, err := f.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s is not a plain file", name), err, file.Close())
	}
	return file, nil
}

// Take reads a file of less than 64 MiB, such as the state of a machine's devices, and removes it.
func (f *Folder) Take(name string) ([]byte, error) {
	const limit = 64 << 20
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit))
	if len(data) == limit {
		err = fmt.Errorf("%s is too large", name)
	}
	return data, errors.Join(err, f.Remove(name))
}

// Remove removes the named files. It tries them all, even if some fail.
func (f *Folder) Remove(names ...string) error {
	return WithDescriptor(f.dir, func(dir int) (err error) {
		for _, name := range names {
			err = errors.Join(err, unix.Unlinkat(dir, name, 0))
		}
		return err
	})
}

// Dial connects to a Unix socket in the folder.
func (f *Folder) Dial(ctx context.Context, name string) (net.Conn, error) {
	socket, err := f.open(name, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return new(net.Dialer).DialContext(ctx, "unix", fdPath(socket.Fd()))
}
