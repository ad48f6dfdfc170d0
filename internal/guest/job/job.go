// Package job carries out one guestproto.Request inside a guest. Most requests work on files, and
// the rest on the machine itself. Each job is a process of its own, so that a stuck file system
// cannot hold up the agent.
//
// Start at Serve. The method do leads from each operation to its code.
package job

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// job is one request that is being carried out.
type job struct {
	*guestproto.Job
	// uid and gid own the files that the job makes, unless an Entry names another owner.
	uid, gid uint32
	// long is the request's Long.
	long bool
}

// Serve reads one request from stream, carries it out and answers it. The new files belong to uid
// and gid, and home stands for ~ in paths. A request that fails is reported in the answer's End, so
// Serve itself fails only if the stream does.
func Serve(stream io.ReadWriter, uid, gid uint32, home string) error {
	conn := guestproto.NewJob(stream)
	req, err := guestproto.Next[*guestproto.Request](conn)
	if err != nil {
		return err
	}
	conn.Holes = req.Holes
	req.Path = expandHome(req.Path, home)
	req.To = expandHome(req.To, home)

	j := job{Job: conn, uid: uid, gid: gid, long: req.Long}
	end := &guestproto.End{}
	if err := j.do(req); err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		end.Errno = int64(errno)
		end.Failure = err.Error()
	}
	return j.Send(end)
}

func expandHome(path, home string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}

// do carries out a request, and sends all of its answer but the End.
func (j job) do(req *guestproto.Request) error {
	switch req.Op {
	case guestproto.OpStat:
		return j.sendEntry(req.Path)
	case guestproto.OpList:
		return j.list(req.Path, req.Deeper)
	case guestproto.OpRead:
		return j.read(req.Path)
	case guestproto.OpPack:
		return j.pack(req.Path)
	case guestproto.OpWrite:
		if err := j.write(req.Path); err != nil {
			return err
		}
		return j.sendEntryIfLong(req.Path)
	case guestproto.OpUnpack:
		return j.unpack(req.Path)
	case guestproto.OpLayer:
		return j.applyLayer(req.Path)
	case guestproto.OpMkdir:
		if err := j.mkdirAll(req.Path); err != nil {
			return err
		}
		return j.sendEntryIfLong(req.Path)
	case guestproto.OpMove:
		if err := j.move(req.Path, req.To, req.Recursive); err != nil {
			return err
		}
		return j.sendEntryIfLong(req.To)
	case guestproto.OpRemove:
		return remove(req.Path, req.Recursive)
	case guestproto.OpGrow:
		return grow(req)
	case guestproto.OpMountSlot:
		return j.mountSlot(slot(req.Slot), req.Path)
	case guestproto.OpUnmountSlot:
		return slot(req.Slot).unmount(req.Path)
	case guestproto.OpFreezeSlot:
		return j.freezeSlot(slot(req.Slot))
	case guestproto.OpGrowAt:
		return growFileSystem(req.Path, req.DiskBytes)
	case guestproto.OpSync:
		unix.Sync()
		return nil
	case guestproto.OpUnused:
		return j.sendUnused()
	case guestproto.OpWatch:
		return j.watch(req.Path, req.Recursive)
	case guestproto.OpWatchFolders:
		return j.watchFolders(req.Path)
	case guestproto.OpLend:
		return j.lend(req.Path)
	case guestproto.OpLendRecord:
		return j.lendRecord(req.Path, req.To)
	case guestproto.OpLoad:
		return j.sendLoad()
	}
	return fmt.Errorf("this machine's agent has no operation %d", req.Op)
}

// fileType returns the S_IFMT bits of an entry's mode.
func fileType(e *guestproto.Entry) uint32 { return e.Mode & syscall.S_IFMT }

// permissions returns the bits of an entry's mode that chmod sets.
func permissions(e *guestproto.Entry) uint32 { return e.Mode & 0o7777 }

// isFolder reports whether path is a folder, or a symlink to a folder.
func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// pathError names the operation and the path in the error of a system call. It returns nil for nil.
func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// ignoreMissing returns nil if err only says that a path does not exist.
func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
