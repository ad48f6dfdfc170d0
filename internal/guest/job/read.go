package job

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// describe does not follow a link.
func describe(path, name string) (e *guestproto.Entry, stat *syscall.Stat_t, err error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, nil, err
	}
	stat = info.Sys().(*syscall.Stat_t)
	e = &guestproto.Entry{Path: name, Mode: stat.Mode, UID: stat.Uid, GID: stat.Gid, Size: stat.Size, Modified: stat.Mtim.Nano(), Device: stat.Rdev}
	if info.Mode().Type() == fs.ModeSymlink {
		e.Target, _ = os.Readlink(path) // some in /proc have none
	}
	return e, stat, nil
}

func (j job) entry(path, name string) (*guestproto.Entry, error) {
	e, _, err := describe(path, name)
	if err == nil && j.long {
		lengthen(e, path)
	}
	return e, err
}

func (j job) sendEntry(path, name string) error {
	e, err := j.entry(path, name)
	if err != nil {
		return err
	}
	return j.Send(e)
}

// eachName skips what vanishes meanwhile.
func eachName(dir string, use func(name string) error) error {
	entries, err := os.ReadDir(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		if err = use(entries[i].Name()); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return err
}

func (j job) list(dir string, deeper int64) error {
	return eachName(dir, func(name string) error {
		e, err := j.entry(dir+"/"+name, name)
		if err == nil {
			err = j.Send(e)
		}
		if err == nil && deeper > 0 && e.Mode&syscall.S_IFMT == syscall.S_IFDIR {
			err = j.list(dir+"/"+name, deeper-1)
		}
		return err
	})
}

func (j job) read(path string) error {
	// Without the flag, a pipe that has no writer would never open.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = j.SendContent(f)
	return err
}

func (j job) pack(path string) error {
	name := filepath.Base(path)
	if name == "/" || name == ".." {
		name = "."
	}
	return j.packAs(path, name)
}

func (j job) packAs(path, name string) error {
	p := packer{job: j, linked: map[[2]uint64]string{}}
	return p.add(path, name)
}

const maxUnsized = 64 << 20

type packer struct {
	job
	linked map[[2]uint64]string // the first name of each device and inode that has several
}

func (p packer) add(path, name string) error {
	e, stat, err := describe(path, name)
	if err != nil {
		return err
	}
	switch inode := [2]uint64{stat.Dev, stat.Ino}; {
	case e.Mode&syscall.S_IFMT == syscall.S_IFSOCK:
		return nil
	case e.Mode&syscall.S_IFMT == syscall.S_IFDIR:
		if err := p.Send(e); err != nil {
			return err
		}
		return eachName(path, func(child string) error { return p.add(path+"/"+child, name+"/"+child) })
	case !e.HasContent():
		return p.Send(e)
	case p.linked[inode] != "":
		e.Special, e.Target = guestproto.HardLink, p.linked[inode]
		return p.Send(e)
	case stat.Nlink > 1:
		p.linked[inode] = name
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var content io.Reader = f
	if stat.Blocks == 0 && e.Size <= int64(os.Getpagesize()) { // as in /proc and /sys, where a size says nothing
		data, err := io.ReadAll(io.LimitReader(f, maxUnsized+1))
		if len(data) > maxUnsized {
			err = fmt.Errorf("%s has no size, and is too long to find that out", path)
		}
		if content, e.Size = bytes.NewReader(data), int64(len(data)); err != nil {
			return err
		}
	}
	if err := p.Send(e); err != nil {
		return err
	}
	size, err := p.SendContent(io.LimitReader(content, e.Size))
	if err == nil && size < e.Size {
		return fmt.Errorf("%s shrank while it was read", path)
	}
	return err
}
