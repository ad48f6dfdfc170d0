package pagefs

import (
	"crypto/rand"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// cacheForever is how long the kernel may remember a name or a size.
	cacheForever = 1000 * time.Hour

	// readTries is how often a failing read of the store is tried, with readRetryPause between the
	// tries.
	readTries      = 3
	readRetryPause = 50 * time.Millisecond
	// outagePatience is how long the tries go on while S3 is unreachable. docs/reference/fleet.md
	// states it.
	outagePatience = 20 * time.Second
)

var errMemoryWritten = errors.New("a VMM wrote to the memory file that forks share")

// file is one entry in the file system's root: a memory file, a disk or a folder. Several VMs may
// use one memory file.
type file struct {
	// id is the file's inode number.
	id   uint64
	name string
	size atomic.Int64
	read func(p []byte, off int64) error
	// disk is nil for memory, which is never written, and for a folder.
	disk *Disk
	// recorder is nil unless the file was passed to Prefetch.
	recorder atomic.Pointer[recorder]

	// table.mu guards the remaining fields. The file is dropped once it has no users and no opens.
	users map[*File]struct{}
	opens int
	// children is nil unless the file is a folder.
	children map[string]*file
}

// File is one VM's use of a file. Its owner must close it.
type File struct {
	table *table
	file  *file
	// fail stops the VM, as FS.Memory describes.
	fail func(error)
	// onClose runs at the first Close.
	onClose func()
}

// Name returns the file's name in FS.Dir.
func (f *File) Name() string { return f.file.name }

// Close ends this use of the file. The VM must have ended.
func (f *File) Close() {
	f.table.update(f.file, func() { delete(f.file.users, f) })
	f.onClose()
}

// memoryKey identifies the content of a memory file. VMs with equal keys share one file.
type memoryKey struct {
	store        *store.Store
	volume       store.Volume
	offset, size int64
}

// table has all the files of an FS, and answers the kernel's requests for them.
type table struct {
	fuse.RawFileSystem
	server *fuse.Server
	// readerPID is the process id of the prefetcher's reader.
	readerPID atomic.Uint32

	// mu guards the remaining fields, and some fields of each file.
	mu     sync.RWMutex
	lastID uint64
	byID   map[uint64]*file
	byName map[string]*file
	// memories has the memory files that further VMs may share.
	memories map[memoryKey]*file
}

func newTable() *table {
	return &table{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		lastID:        fuse.FUSE_ROOT_ID,
		byID:          map[uint64]*file{},
		byName:        map[string]*file{},
		memories:      map[memoryKey]*file{},
	}
}

// Memory shows v as a read-only file. All VMs that use one volume get the same file, and so share
// its pages in the host's cache.
//
// v must be safe from collection during the call, and the File holds it afterwards. If v cannot be
// read, or a VMM writes to the file, fail is called before that VMM sees an error. fail must stop
// the VM, but must not wait for it to end or use the FS.
func (f *FS) Memory(s *store.Store, v store.Volume, fail func(error)) *File {
	return f.MemoryPart(s, v, "memory-", 0, v.Size, fail)
}

// MemoryPart is like Memory, but shows only size bytes of v from offset on. The file's name starts
// with prefix.
func (f *FS) MemoryPart(s *store.Store, v store.Volume, prefix string, offset, size int64, fail func(error)) *File {
	t := f.files
	key := memoryKey{s, v, offset, size}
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
	folder.children = map[string]*file{}
	return t.use(folder, nil, func() {})
}

// Show makes another file appear in f, which must be a Folder. It is the same file under the same
// name, and shares its cache.
func (f *File) Show(other *File) {
	f.table.update(f.file, func() { f.file.children[other.Name()] = other.file })
}

// add makes a file, whose name is prefix and a random text. The caller holds mu.
func (t *table) add(prefix string, size int64, read func([]byte, int64) error) *file {
	t.lastID++
	f := &file{id: t.lastID, name: prefix + rand.Text(), read: read, users: map[*File]struct{}{}}
	f.size.Store(size)
	t.byID[f.id] = f
	t.byName[f.name] = f
	return f
}

// use adds a user to a file. The caller holds mu.
func (t *table) use(f *file, fail func(error), onClose func()) *File {
	user := &File{table: t, file: f, fail: fail, onClose: sync.OnceFunc(onClose)}
	f.users[user] = struct{}{}
	return user
}

// update calls change with mu held. If f then has no users and is not open, update drops it and
// frees its pages in the kernel's cache. That cannot wait for a request of ours, because the kernel
// closes a file only after its last read.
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
		// This fails only if the kernel has nothing cached.
		t.server.InodeNotify(f.id, 0, 0)
	}
}

// unshare makes later forks get a new file in place of f. The caller holds mu.
func (t *table) unshare(f *file) {
	maps.DeleteFunc(t.memories, func(_ memoryKey, m *file) bool { return m == f })
}

// failUsers stops every VM that uses f, and keeps later VMs from sharing it.
func (t *table) failUsers(f *file, why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unshare(f)
	for user := range f.users {
		user.fail(why)
	}
}

// find returns the file with the given inode number, or nil.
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

// retry runs an operation on f that reads the store. If the operation keeps failing, retry stops
// every VM on the file before it returns EIO, so no guest can act on the error.
func (t *table) retry(f *file, try func() error) fuse.Status {
	err := try()
	began := time.Now()
	for tries := 1; err != nil; tries++ {
		outage := api.CodeOf(err) == api.CodeStoreUnavailable && time.Since(began) < outagePatience
		if tries >= readTries && (!outage || !t.inUse(f)) {
			t.failUsers(f, err)
			return fuse.EIO
		}
		time.Sleep(readRetryPause)
		err = try()
	}
	return fuse.OK
}
