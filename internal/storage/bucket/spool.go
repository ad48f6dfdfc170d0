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

// partSuffix ends the name of a file in the spool that is not durable, and that the next process
// deletes. Every other file there is named by its path in the bucket, percent-encoded.
const partSuffix = ".part"

// IsLog reports whether a file is a segment of an output log. Only a branch's owner writes its log,
// so the owner's upload replaces whatever a host that lost its lease has left under the name.
// The segments of one log are uploaded in order.
func IsLog(name string) bool { return path.Ext(name) == ".log" }

// spooledFile is a file that this host has written. It starts in the spool, and leaves that when
// it is uploaded or lost.
type spooledFile struct {
	bucket *Bucket
	// path is the file's name in the bucket, and spoolPath is its name on the local disk.
	path, spoolPath string
	size            atomic.Int64
	// writingEnded is set by the first Sync, or by a Close that comes before any.
	writingEnded atomic.Bool

	// mu is held for reading while the file is read, and for writing while it leaves the spool.
	mu sync.RWMutex
	// local is nil once the file has left the spool. It then has a version if it was uploaded,
	// or else err says why it is lost.
	local   vfs.File
	version version
	err     error
}

// Create implements vfs.FS. It does not check whether the name is taken. If it is, the upload fails.
func (b *Bucket) Create(name string) (vfs.File, error) {
	spoolPath := filepath.Join(b.cfg.Dir, rand.Text()+partSuffix)
	local, err := b.cfg.Spool.Create(spoolPath)
	if err != nil {
		return nil, err
	}
	s := &spooledFile{bucket: b, path: name, spoolPath: spoolPath, local: local}
	return &file{bucket: b, path: name, spooled: s, created: true}, nil
}

// publish ends the writing, and makes the file durable: in S3, or in the spool if uploads come
// later. After a failure the file is lost. A second call only says whether it is.
func (s *spooledFile) publish() error {
	if alreadyEnded := s.writingEnded.Swap(true); alreadyEnded {
		s.mu.RLock()
		defer s.mu.RUnlock()
		return s.err
	}
	if !s.bucket.cfg.UploadLater {
		v, err := s.upload()
		// If the file cannot be removed from the spool, the next process removes it.
		_ = s.leaveSpool(v, err)
		return err
	}
	if err := s.makeDurableInSpool(); err != nil {
		return errors.Join(err, s.leaveSpool(version{}, err))
	}
	s.bucket.queue.add(s)
	return nil
}

// makeDurableInSpool syncs the file, and gives it the name under which the next process would upload it.
func (s *spooledFile) makeDurableInSpool() error {
	cfg := s.bucket.cfg
	if err := s.local.Sync(); err != nil {
		return err
	}
	durablePath := filepath.Join(cfg.Dir, url.PathEscape(s.path))
	if err := cfg.Spool.Rename(s.spoolPath, durablePath); err != nil {
		return err
	}
	s.spoolPath = durablePath
	return cfg.Spool.SyncDir(cfg.Dir)
}

// upload puts the file in S3 and in the cache. It checks the fence afterwards too: if that still
// holds, the upload ended before any other host could take over.
func (s *spooledFile) upload() (version, error) {
	b := s.bucket
	if err := b.cfg.Fence(); err != nil {
		return version{}, err
	}
	size := s.size.Load()
	v, err := b.cfg.Client.create(b.lifetime, s.path, s.local, size)
	if errors.Is(err, fs.ErrExist) && IsLog(s.path) && b.cfg.Fence() == nil {
		v, err = b.cfg.Client.put(b.lifetime, s.path, s.local, size, overwrite)
	}
	if err != nil {
		return v, err
	}
	s.copyToCache(v, size)
	b.versions.Add(s.path, v)
	return v, b.cfg.Fence()
}

// copyToCache spares this host from fetching what it has just uploaded. It skips what it cannot read.
func (s *spooledFile) copyToCache(v version, size int64) {
	const blocksPerRead = 16
	buf := make([]byte, min(size, blocksPerRead*blockSize))
	for off := int64(0); off < size; off += int64(len(buf)) {
		part := buf[:min(int64(len(buf)), size-off)]
		if _, err := s.local.ReadAt(part, off); err == nil {
			s.bucket.cache.add(s.path, v, off/blockSize, part)
		}
	}
}

// leaveSpool deletes the local file. Later reads go to the version v in S3 or, if lostBecause is
// not nil, fail with that.
func (s *spooledFile) leaveSpool(v version, lostBecause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	closeErr := s.local.Close()
	s.local = nil
	s.version = v
	s.err = lostBecause
	return errors.Join(closeErr, s.bucket.cfg.Spool.Remove(s.spoolPath))
}

// recoverSpool queues the files that an earlier process synced but did not upload, if Config.Keep
// wants them. It deletes everything else in the spool.
func (b *Bucket) recoverSpool() error {
	names, err := b.cfg.Spool.List(b.cfg.Dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := b.recoverFile(name); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bucket) recoverFile(name string) error {
	spoolPath := filepath.Join(b.cfg.Dir, name)
	bucketPath, err := url.PathUnescape(name)
	if err != nil || strings.HasSuffix(name, partSuffix) || !b.cfg.Keep(bucketPath) {
		return b.cfg.Spool.Remove(spoolPath)
	}
	local, err := b.cfg.Spool.Open(spoolPath)
	if err != nil {
		return err
	}
	size, err := vfs.Size(local)
	if err != nil {
		return errors.Join(err, local.Close())
	}
	s := &spooledFile{bucket: b, path: bucketPath, spoolPath: spoolPath, local: local}
	s.size.Store(size)
	b.queue.add(s)
	return nil
}
