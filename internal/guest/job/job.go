// Package job does one guestproto.Request in a guest: on files, or on the
// machine itself. It runs as a process of its own, so that a stuck file system
// does not hold up the agent.
package job

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// job is one request under way.
type job struct {
	*guestproto.Job
	uid, gid uint32 // of what it makes, unless an entry says otherwise
	long     bool
}

// Serve does the request that comes on stream.
func Serve(stream io.ReadWriter, uid, gid uint32, home string) error {
	j := job{Job: guestproto.NewJob(stream), uid: uid, gid: gid}
	req, err := guestproto.Next[*guestproto.Request](j.Job)
	if err != nil {
		return err
	}
	for _, path := range []*string{&req.Path, &req.To} {
		if strings.HasPrefix(*path+"/", "~/") {
			*path = home + (*path)[1:]
		}
	}
	end := &guestproto.End{}
	j.long = req.Long
	if err := j.do(req); err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		end.Errno, end.Failure = int64(errno), err.Error()
	}
	return j.Send(end)
}

func (j job) do(req *guestproto.Request) error {
	switch req.Op {
	case guestproto.OpStat:
		return j.sendEntry(req.Path, filepath.Base(req.Path))
	case guestproto.OpList:
		return j.list(req.Path, req.Deeper)
	case guestproto.OpRead:
		return j.read(req.Path)
	case guestproto.OpPack:
		return j.pack(req.Path)
	case guestproto.OpWrite:
		return j.answer(req.Path, j.write(req.Path))
	case guestproto.OpUnpack:
		return j.unpack(req.Path)
	case guestproto.OpLayer:
		return j.layer()
	case guestproto.OpMkdir:
		return j.answer(req.Path, j.mkdirAll(req.Path))
	case guestproto.OpMove:
		return j.answer(req.To, j.move(req.Path, req.To, req.Recursive))
	case guestproto.OpRemove:
		return remove(req.Path, req.Recursive)
	case guestproto.OpGrow:
		return errors.Join(onlineCPUs(int(req.VCPU)), GrowRoot(req.DiskBytes), awaitMemory(req.Added))
	case guestproto.OpSync:
		unix.Sync()
		return nil
	case guestproto.OpUnused:
		return cmp.Or(j.freeBlocks(), drainCPULists(), j.freeMemory())
	case guestproto.OpWatch:
		return j.watch(req)
	case guestproto.OpLoad:
		return j.sendLoad()
	}
	return fmt.Errorf("this machine's agent has no operation %d", req.Op)
}

// answer describes what a change made, if that was asked for.
func (j job) answer(path string, err error) error {
	if err != nil || !j.long {
		return err
	}
	return j.sendEntry(path, filepath.Base(path))
}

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

// mkdirAll gives the folders that it makes to the job's user.
func (j job) mkdirAll(path string) error {
	path = filepath.Clean(path)
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	case !errors.Is(err, fs.ErrNotExist) || path == ".":
		return err
	}
	if err = j.mkdirAll(filepath.Dir(path)); err == nil {
		err = os.Mkdir(path, 0o755)
	}
	if err != nil {
		if info, err := os.Stat(path); err == nil && info.IsDir() { // another job made it meanwhile
			return nil
		}
		return err
	}
	return os.Lchown(path, int(j.uid), int(j.gid))
}

// move copies between file systems. Unless it is exact, it goes into a folder that is there.
func (j job) move(from, to string, exact bool) error {
	if _, err := os.Lstat(from); err == nil && exact {
		if err := j.mkdirAll(filepath.Dir(to)); err != nil {
			return err
		}
	} else if info, err := os.Stat(to); err == nil && info.IsDir() {
		to += "/" + filepath.Base(from)
	}
	err := os.Rename(from, to)
	if !errors.Is(err, syscall.EXDEV) {
		return err
	}
	if _, err := os.Stat(filepath.Dir(to)); err != nil {
		return err
	}
	r, w := io.Pipe()
	defer r.Close()
	j.Job = guestproto.NewJob(struct {
		io.Reader
		io.Writer
	}{r, w})
	go func() {
		err := j.packAs(from, filepath.Base(to))
		if err == nil {
			err = j.Send(&guestproto.End{})
		}
		w.CloseWithError(err)
	}()
	if err := j.unpack(filepath.Dir(to)); err != nil {
		return err
	}
	return os.RemoveAll(from)
}
