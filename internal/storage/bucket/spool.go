package bucket

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// partSuffix ends the name of a file in the spool that is not durable. Any other is named by its escaped path.
const partSuffix = ".part"

// IsLog says that a file has one rightful writer, who replaces what a host that lost
// its lease left under the name, and that its folder's files are uploaded in order.
func IsLog(name string) bool { return path.Ext(name) == ".log" }

// staged is a file that this host has written.
type staged struct {
	path, name string // in the bucket, and in the spool
	size       atomic.Int64
	sealed     atomic.Bool

	mu      sync.RWMutex
	local   vfs.File // nil once it is uploaded, or lost
	version version
	err     error // why it is lost
}

// Create implements vfs.FS. It is Sync that fails if the name is taken.
func (b *Bucket) Create(name string) (vfs.File, error) {
	s := &staged{path: name, name: filepath.Join(b.cfg.Dir, rand.Text()+partSuffix)}
	var err error
	if s.local, err = b.cfg.Spool.Create(s.name); err != nil {
		return nil, err
	}
	return &file{bucket: b, path: name, staged: s, created: true}, nil
}

func (s *staged) seal(b *Bucket) (err error) {
	if s.sealed.Swap(true) {
		s.mu.RLock()
		defer s.mu.RUnlock()
		return s.err
	}
	if !b.cfg.Later {
		var v version
		v, err = s.upload(b)
		_ = s.finish(b, v, err) // the next start removes what is left
		return err
	}
	durable := filepath.Join(b.cfg.Dir, url.PathEscape(s.path))
	if err = s.local.Sync(); err == nil {
		err = b.cfg.Spool.Rename(s.name, durable)
	}
	if err == nil {
		s.name, err = durable, b.cfg.Spool.SyncDir(b.cfg.Dir)
	}
	if err != nil {
		return errors.Join(err, s.finish(b, version{}, err))
	}
	b.queue.add(s)
	return nil
}

// upload also puts the file in the cache. If the fence still holds afterwards, the
// upload ended before any other host could take over.
func (s *staged) upload(b *Bucket) (v version, err error) {
	if err := b.cfg.Fence(); err != nil {
		return v, err
	}
	size := s.size.Load()
	v, err = b.cfg.Client.add(b.life, s.path, s.local, size)
	if errors.Is(err, fs.ErrExist) && IsLog(s.path) && b.cfg.Fence() == nil {
		v, err = b.cfg.Client.put(b.life, s.path, s.local, size, false)
	}
	if err != nil {
		return v, err
	}
	buf := make([]byte, min(size, 16*blockSize))
	for off := int64(0); off < size; off += int64(len(buf)) {
		part := buf[:min(int64(len(buf)), size-off)]
		if _, err := s.local.ReadAt(part, off); err == nil {
			b.cache.add(s.path, v, off/blockSize, part)
		}
	}
	b.known.Add(s.path, v)
	return v, b.cfg.Fence()
}

// finish takes the file out of the spool.
func (s *staged) finish(b *Bucket, v version, lost error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	local := s.local
	s.local, s.version, s.err = nil, v, lost
	return errors.Join(local.Close(), b.cfg.Spool.Remove(s.name))
}

// resume queues what an earlier process synced and did not upload.
func (b *Bucket) resume() error {
	names, err := b.cfg.Spool.List(b.cfg.Dir)
	for i := 0; i < len(names) && err == nil; i++ {
		s := &staged{name: filepath.Join(b.cfg.Dir, names[i])}
		if s.path, err = url.PathUnescape(names[i]); err != nil || strings.HasSuffix(s.name, partSuffix) || !b.cfg.Keep(s.path) {
			err = b.cfg.Spool.Remove(s.name)
			continue
		}
		var size int64
		if s.local, err = b.cfg.Spool.Open(s.name); err == nil {
			size, err = vfs.Size(s.local)
			s.size.Store(size)
			b.queue.add(s)
		}
	}
	return err
}
