package pagefs

import (
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// forever is how long the kernel may remember a name or a size.
	forever = 1000 * time.Hour

	readTries      = 3
	readRetryPause = 50 * time.Millisecond
	// outagePatience is how long a guest waits for a page while S3 is away. docs/fleet.md states it.
	outagePatience = 20 * time.Second
)

var errMemoryWritten = errors.New("a VMM wrote to the memory file that forks share")

// file is one entry of the file system's root.
type file struct {
	id     uint64
	name   string
	size   atomic.Int64
	read   func(p []byte, off int64) error
	disk   *Disk                  // nil for memory, which is never written
	lesson atomic.Pointer[lesson] // nil unless it is prefetched

	// Guarded by table.mu.
	users map[*File]struct{}
	opens int
	shown map[string]*file // nil unless it is a folder
}

// File is one VM's use of a file.
type File struct {
	table *table
	file  *file
	fail  func(error)
	done  func() // called once by Close
}

// Name is the file's name in FS.Dir.
func (f *File) Name() string { return f.file.name }

// Close ends this use of the file, whose VMM must have ended.
func (f *File) Close() {
	f.table.update(f.file, func() { delete(f.file.users, f) })
	f.done()
}

// memoryKey says which memory files have equal content.
type memoryKey struct {
	store        *store.Store
	volume       store.Volume
	offset, size int64
}

// table answers the kernel's requests.
type table struct {
	fuse.RawFileSystem
	server *fuse.Server
	reader atomic.Uint32 // the prefetcher's pid

	mu       sync.RWMutex
	lastID   uint64
	byID     map[uint64]*file
	byName   map[string]*file
	memories map[memoryKey]*file
}

func newTable() *table {
	return &table{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), lastID: fuse.FUSE_ROOT_ID,
		byID: map[uint64]*file{}, byName: map[string]*file{}, memories: map[memoryKey]*file{},
	}
}

// Memory shows v as a read-only file. All who use one volume get one file, and
// so share its pages in the host's cache.
//
// v must be safe from collection during the call. If it cannot be read, or a VMM
// writes to it, fail is called before that VMM sees an error. fail must not wait
// for a VMM to end, or use the FS.
func (f *FS) Memory(s *store.Store, v store.Volume, fail func(error)) *File {
	return f.MemoryPart(s, v, "memory-", 0, v.Size, fail)
}

// MemoryPart is Memory for a part of v, whose name starts with prefix.
func (f *FS) MemoryPart(s *store.Store, v store.Volume, prefix string, offset, size int64, fail func(error)) *File {
	t, key := f.files, memoryKey{s, v, offset, size}
	hold := s.Hold(v)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.memories[key] == nil {
		t.memories[key] = t.add(prefix, size, func(p []byte, off int64) error { return s.ReadAt(v, p, offset+off) })
	}
	return t.use(t.memories[key], fail, hold.Release)
}

// Folder makes an empty folder, for a VMM that starts before its memory is known.
func (f *FS) Folder() *File {
	t := f.files
	t.mu.Lock()
	defer t.mu.Unlock()
	folder := t.add("folder-", 0, nil)
	folder.shown = map[string]*file{}
	return t.use(folder, nil, func() {})
}

// Show gives a file its name in a Folder too. It is the same file, with the same cache.
func (f *File) Show(other *File) {
	f.table.update(f.file, func() { f.file.shown[other.Name()] = other.file })
}

// add and use are called with mu held.
func (t *table) add(prefix string, size int64, read func([]byte, int64) error) *file {
	t.lastID++
	f := &file{id: t.lastID, name: prefix + rand.Text(), read: read, users: map[*File]struct{}{}}
	f.size.Store(size)
	t.byID[f.id], t.byName[f.name] = f, f
	return f
}

func (t *table) use(f *file, fail func(error), done func()) *File {
	user := &File{table: t, file: f, fail: fail, done: sync.OnceFunc(done)}
	f.users[user] = struct{}{}
	return user
}

// update applies change under the lock, and drops f if that was its last use.
// The kernel closes a file only after its last read, so freeing the cache then
// waits for no request.
func (t *table) update(f *file, change func()) {
	t.mu.Lock()
	change()
	unused := len(f.users) == 0 && f.opens == 0 && t.byID[f.id] != nil
	if unused {
		delete(t.byID, f.id)
		delete(t.byName, f.name)
		t.unshare(f)
	}
	t.mu.Unlock()
	if unused {
		t.server.InodeNotify(f.id, 0, 0) // fails only if the kernel has nothing cached
	}
}

// unshare makes later forks get a new file in place of f. mu is held.
func (t *table) unshare(f *file) {
	maps.DeleteFunc(t.memories, func(_ memoryKey, m *file) bool { return m == f })
}

// condemn stops every VM on f, and lets no other join them.
func (t *table) condemn(f *file, why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unshare(f)
	for user := range f.users {
		user.fail(why)
	}
}

func (t *table) find(id uint64) *file {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byID[id]
}

func (t *table) inUse(f *file) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(f.users) > 0
}

// persist tries an operation that reads the store. If it keeps failing, every
// VM on the file is stopped before any can act on the error.
func (t *table) persist(f *file, try func() error) fuse.Status {
	err := try()
	began := time.Now()
	away := func() bool {
		return api.CodeOf(err) == api.CodeStoreUnavailable && time.Since(began) < outagePatience && t.inUse(f)
	}
	for tries := 1; err != nil && (tries < readTries || away()); tries++ {
		time.Sleep(readRetryPause)
		err = try()
	}
	if err == nil {
		return fuse.OK
	}
	t.condemn(f, err)
	return fuse.EIO
}

func attributes(f *file) fuse.Attr {
	attr := fuse.Attr{
		Ino: fuse.FUSE_ROOT_ID, Mode: syscall.S_IFDIR | 0o500, Nlink: 1, Blksize: store.PageSize,
		Owner: fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
	}
	if f != nil {
		attr.Ino = f.id
	}
	if f != nil && f.shown == nil {
		attr.Mode, attr.Size = syscall.S_IFREG|0o600, uint64(f.size.Load())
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
		f = folder.shown[name]
	}
	if f == nil {
		return fuse.ENOENT
	}
	out.NodeId, out.Attr = f.id, attributes(f)
	out.SetEntryTimeout(forever)
	out.SetAttrTimeout(forever)
	return fuse.OK
}

func (t *table) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	f := t.find(in.NodeId)
	if f == nil && in.NodeId != fuse.FUSE_ROOT_ID {
		return fuse.ENOENT
	}
	out.Attr = attributes(f)
	out.SetTimeout(forever)
	return fuse.OK
}

// SetAttr refuses all, and truncation above all, but a disk's own size.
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

// Open accepts O_RDWR for memory too, since QEMU asks for that. It never asks
// for direct I/O, which would write a guest's RAM behind the dirty set.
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
	f, off := t.find(in.NodeId), int64(in.Offset)
	if f == nil {
		return nil, fuse.EBADF
	}
	if off >= f.size.Load() {
		return fuse.ReadResultData(nil), fuse.OK
	}
	buf = buf[:min(int64(in.Size), f.size.Load()-off)]
	if l := f.lesson.Load(); l != nil && in.Pid != t.reader.Load() {
		l.learn(off, int64(len(buf)))
	} else if l != nil && !t.inUse(f) {
		return nil, fuse.EBADF // its store may be closed
	}
	return fuse.ReadResultData(buf), t.persist(f, func() error { return f.read(buf, off) })
}

// change runs a change to a range of a disk.
func (t *table) change(id, off, length uint64, apply func(*Disk) error) fuse.Status {
	switch f := t.find(id); {
	case f == nil || f.disk == nil:
		return fuse.EROFS
	case off+length > uint64(f.size.Load()):
		return fuse.Status(syscall.ENOSPC)
	default:
		return t.persist(f, func() error { return apply(f.disk) })
	}
}

// Write has to do more for memory than refuse. The kernel has already put the
// bytes in the cache that all forks map, and leaves them there.
func (t *table) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	if f := t.find(in.NodeId); f != nil && f.disk == nil {
		t.condemn(f, errMemoryWritten)
	}
	return uint32(len(data)), t.change(in.NodeId, in.Offset, uint64(len(data)), func(d *Disk) error {
		return d.write(data, int64(in.Offset))
	})
}

func (t *table) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	return t.change(in.NodeId, in.Offset, in.Length, func(d *Disk) error {
		if in.Mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) == 0 {
			return nil // there is nothing to reserve
		}
		return d.zero(int64(in.Offset), int64(in.Length))
	})
}

// Fsync does nothing: what makes a disk durable is a commit.
func (t *table) Fsync(<-chan struct{}, *fuse.FsyncIn) fuse.Status { return fuse.OK }
