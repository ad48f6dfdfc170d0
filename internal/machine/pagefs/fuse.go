package pagefs

import (
	"os"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

// This file has the methods of fuse.RawFileSystem with which a table answers the kernel.

// attributes describes a file, or the root folder if f is nil.
func attributes(f *file) fuse.Attr {
	attr := fuse.Attr{
		Ino:     fuse.FUSE_ROOT_ID,
		Mode:    syscall.S_IFDIR | 0o500,
		Nlink:   1,
		Blksize: store.PageSize,
		Owner:   fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
	}
	if f == nil {
		return attr
	}
	attr.Ino = f.id
	if f.children == nil {
		attr.Mode = syscall.S_IFREG | 0o600
		attr.Size = uint64(f.size.Load())
	}
	return attr
}

func (t *table) Init(server *fuse.Server) { t.server = server }

func (t *table) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var f *file
	if in.NodeId == fuse.FUSE_ROOT_ID {
		f = t.byName[name]
	} else if folder := t.byID[in.NodeId]; folder != nil {
		f = folder.children[name]
	}
	if f == nil {
		return fuse.ENOENT
	}
	out.NodeId = f.id
	out.Attr = attributes(f)
	out.SetEntryTimeout(cacheForever)
	out.SetAttrTimeout(cacheForever)
	return fuse.OK
}

func (t *table) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	f := t.find(in.NodeId)
	if f == nil && in.NodeId != fuse.FUSE_ROOT_ID {
		return fuse.ENOENT
	}
	out.Attr = attributes(f)
	out.SetTimeout(cacheForever)
	return fuse.OK
}

// SetAttr accepts only a request that sets a disk to the size that it already has. In particular,
// no VMM can truncate a file that forks share.
func (t *table) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	f := t.find(in.NodeId)
	if size, ok := in.GetSize(); !ok || f == nil || f.disk == nil || int64(size) != f.size.Load() {
		return fuse.EPERM
	}
	out.Attr = attributes(f)
	return fuse.OK
}

func (t *table) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	out.Bsize, out.Frsize, out.NameLen = store.PageSize, store.PageSize, unix.NAME_MAX
	return fuse.OK
}

// Open accepts O_RDWR even for memory, because QEMU asks for it. It refuses direct I/O, and never
// asks the kernel for it: direct I/O writes a guest's RAM through pinned pages, which the tracking
// of dirty pages misses.
func (t *table) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.byID[in.NodeId]
	switch {
	case f == nil:
		return fuse.ENOENT
	case in.Flags&syscall.O_DIRECT != 0:
		return fuse.EINVAL
	}
	f.opens++
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH
	return fuse.OK
}

func (t *table) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	if f := t.find(in.NodeId); f != nil {
		t.update(f, func() { f.opens-- })
	}
}

func (t *table) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	f := t.find(in.NodeId)
	if f == nil {
		return nil, fuse.EBADF
	}
	off := int64(in.Offset)
	size := f.size.Load()
	if off >= size {
		return fuse.ReadResultData(nil), fuse.OK
	}
	buf = buf[:min(int64(in.Size), size-off)]
	if recorder := f.recorder.Load(); recorder != nil {
		if in.Pid != t.readerPID.Load() {
			recorder.record(off, int64(len(buf)))
		} else if !t.inUse(f) {
			// The reader has outlasted the file's VMs, and their store may be closed by now.
			return nil, fuse.EBADF
		}
	}
	return fuse.ReadResultData(buf), t.retry(f, func() error { return f.read(buf, off) })
}

// change applies a change to a range of a disk. It refuses a file that is no disk, and a range
// beyond the disk's end.
func (t *table) change(id, off, length uint64, apply func(*Disk) error) fuse.Status {
	switch f := t.find(id); {
	case f == nil || f.disk == nil:
		return fuse.EROFS
	case off+length > uint64(f.size.Load()):
		return fuse.Status(syscall.ENOSPC)
	default:
		return t.retry(f, func() error { return apply(f.disk) })
	}
}

// Write writes to a disk. A write to memory is refused, and also stops every VM on that file,
// because the kernel has already put the bytes in the cache that they all map.
func (t *table) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	if f := t.find(in.NodeId); f != nil && f.disk == nil {
		t.failUsers(f, errMemoryWritten)
	}
	return uint32(len(data)), t.change(in.NodeId, in.Offset, uint64(len(data)), func(d *Disk) error {
		return d.write(data, int64(in.Offset))
	})
}

// Fallocate zeroes a range of a disk. A guest's ext4 asks for that, and takes a refusal as an I/O
// error.
func (t *table) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	return t.change(in.NodeId, in.Offset, in.Length, func(d *Disk) error {
		if in.Mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) == 0 {
			// The request is to reserve space, which a disk does not need.
			return nil
		}
		return d.zero(int64(in.Offset), int64(in.Length))
	})
}

// Fsync does nothing. Only a commit makes a disk durable.
func (t *table) Fsync(<-chan struct{}, *fuse.FsyncIn) fuse.Status { return fuse.OK }
