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
	"github.com/ramet-vm/ramet/internal/sparse"
)

// eachName calls use for each name in a folder, in order. It ignores fs.ErrNotExist from use, since
// programs may remove files meanwhile.
func eachName(dir string, use func(name string) error) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := use(entry.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// list answers OpList. It enters subfolders down to the given number of levels.
func (j job) list(dir string, levels int64) error {
	return eachName(dir, func(name string) error {
		path := dir + "/" + name
		e, err := j.entry(path, name)
		if err != nil {
			return err
		}
		if err := j.Send(e); err != nil {
			return err
		}
		if levels > 0 && fileType(e) == syscall.S_IFDIR {
			return j.list(path, levels-1)
		}
		return nil
	})
}

// read answers OpRead.
func (j job) read(path string) error {
	// Without O_NONBLOCK, opening a named pipe would wait until the pipe has a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if extents := sparse.Extents(f); extents != nil {
		return j.sendExtents(f, extents)
	}
	_, err = j.SendContent(f)
	return err
}

// sendExtents sends the content of a sparse file, and does not read its holes.
func (j job) sendExtents(f *os.File, extents []sparse.Extent) error {
	err := j.SendSparse(func(w sparse.Writer) error { return sparse.CopyExtents(w, f, extents) })
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errShrank(f)
	}
	return err
}

func errShrank(f *os.File) error { return fmt.Errorf("%s shrank while it was read", f.Name()) }

// pack answers OpPack. The tree's root is named for the last element of path.
func (j job) pack(path string) error {
	name := filepath.Base(path)
	if name == "/" || name == ".." {
		name = "."
	}
	return j.packAs(path, name)
}

// packAs sends the tree at path, with name as the Path of its root.
func (j job) packAs(path, name string) error {
	p := packer{job: j, firstNames: map[fileID]string{}}
	return p.add(path, name)
}

// fileID identifies a file, whichever of its hard links leads to it.
type fileID struct{ device, inode uint64 }

// packer sends the entries of one tree.
type packer struct {
	job
	// firstNames has the name under which each file with several hard links was sent.
	firstNames map[fileID]string
}

// add sends the file at path under the given name, and for a folder all that is in it. Sockets are
// left out.
func (p packer) add(path, name string) error {
	e, stat, err := describe(path, name)
	if err != nil {
		return err
	}
	switch fileType(e) {
	case syscall.S_IFSOCK:
		return nil
	case syscall.S_IFDIR:
		if err := p.Send(e); err != nil {
			return err
		}
		return eachName(path, func(child string) error { return p.add(path+"/"+child, name+"/"+child) })
	case syscall.S_IFREG:
		return p.addRegular(path, e, stat)
	default:
		return p.Send(e)
	}
}

// addRegular sends a regular file with its content, or as a hard link if the content was sent
// before.
func (p packer) addRegular(path string, e *guestproto.Entry, stat *syscall.Stat_t) error {
	id := fileID{stat.Dev, stat.Ino}
	if first := p.firstNames[id]; first != "" {
		e.Special = guestproto.HardLink
		e.Target = first
		return p.Send(e)
	}
	if stat.Nlink > 1 {
		p.firstNames[id] = e.Path
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()

	e.Extents = sparse.Extents(f)
	if e.Extents != nil {
		e.Size = sparse.Size(e.Extents)
		if err := p.Send(e); err != nil {
			return err
		}
		return p.sendExtents(f, e.Extents)
	}

	// The Entry must have the true size. Files in /proc and /sys have no blocks, and claim a size
	// of 0 or one page, so such a file is first read whole.
	var content io.Reader = f
	if stat.Blocks == 0 && e.Size <= int64(os.Getpagesize()) {
		data, err := readUnsized(f)
		if err != nil {
			return err
		}
		content = bytes.NewReader(data)
		e.Size = int64(len(data))
	}
	if err := p.Send(e); err != nil {
		return err
	}
	sent, err := p.SendContent(io.LimitReader(content, e.Size))
	if err == nil && sent < e.Size {
		return errShrank(f)
	}
	return err
}

// maxUnsizedBytes bounds what is read into memory from a file whose size is unknown.
const maxUnsizedBytes = 64 << 20

func readUnsized(f *os.File) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(f, maxUnsizedBytes+1))
	if len(data) > maxUnsizedBytes {
		return nil, fmt.Errorf("%s has no size, and is too long to find that out", f.Name())
	}
	return data, err
}
