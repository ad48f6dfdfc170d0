// Package bucket keeps a fleet's packs and logs in S3, behind the interface vfs.ObjectStore.
// A file is written to a local folder, the spool, and its Sync uploads it as one object. Reads
// fetch only the blocks that they need, through a bounded cache on the local disk.
//
// Start with Bucket. spool.go and queue.go have the way of a file into S3, file.go and cache.go
// have the way back, and Client makes the requests.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// knownVersions is how many objects' versions are remembered, so that opening them needs no request.
const knownVersions = 1 << 16

// Config says how a host uses a bucket.
type Config struct {
	Client *Client
	// Dir is the spool, and Spool is the file system that it is on. The cache is there too.
	Spool      vfs.FS
	Dir        string
	CacheBytes int64
	// UploadLater makes Sync return as soon as a file is durable in the spool. The upload then follows
	// in the background. Otherwise Sync waits for the upload.
	UploadLater bool
	// Keep is asked about each file that an earlier process left in the spool. The file is uploaded
	// if Keep returns true, and is otherwise deleted.
	Keep func(path string) bool
	// Fence returns an error once the host may no longer write, as when it has lost its lease.
	// It is called before each change to the bucket, and again after an upload.
	Fence func() error
	Log   *slog.Logger
}

// Bucket is a folder in S3, as a file system with relative paths. It is safe for concurrent use.
type Bucket struct {
	cfg Config
	// lifetime is the context of requests whose callers have none. stop ends it.
	lifetime context.Context
	stop     context.CancelCauseFunc
	cache    *cache
	// versions has the last version that was seen of an object, by path. It may be out of date,
	// which a read then finds out.
	versions *lru.Cache[string, version]
	// fetches lets readers that miss the same block share one request.
	fetches singleflight.Group
	queue   uploadQueue
	// uploader waits for the goroutine that empties the queue.
	uploader sync.WaitGroup
}

// Open returns a Bucket, which goes on with the uploads that an earlier process left in the spool.
// Its requests fail once ctx has ended. The caller must close it.
func Open(ctx context.Context, cfg Config) (*Bucket, error) {
	if err := vfs.MkdirAll(cfg.Spool, cfg.Dir); err != nil {
		return nil, fmt.Errorf("make the spool: %w", err)
	}
	versions, err := lru.New[string, version](knownVersions)
	if err != nil {
		return nil, err
	}
	blocks, err := newCache(cfg.Dir, cfg.CacheBytes)
	if err != nil {
		return nil, err
	}
	b := &Bucket{cfg: cfg, cache: blocks, versions: versions, queue: newUploadQueue()}
	b.lifetime, b.stop = context.WithCancelCause(ctx)
	if err := b.recoverSpool(); err != nil {
		return nil, errors.Join(fmt.Errorf("read the spool: %w", err), b.Close())
	}
	b.uploader.Go(b.runUploads)
	return b, nil
}

// Close stops uploading. The files that are not uploaded yet stay in the spool, for the next Open.
func (b *Bucket) Close() error {
	b.stop(fs.ErrClosed)
	b.uploader.Wait()
	for _, s := range b.queue.waiting() {
		// A queued file is synced, so a failure to close it loses nothing.
		_ = s.local.Close()
	}
	return b.cache.file.Close()
}

// Traffic returns what this process has asked of S3.
func (b *Bucket) Traffic() Traffic { return b.cfg.Client.Traffic() }

// Evict drops all that is cached of the files below a folder, so that the next reads come from S3.
func (b *Bucket) Evict(dir string) {
	prefix := dir + "/"
	for _, name := range b.versions.Keys() {
		if strings.HasPrefix(name, prefix) {
			b.versions.Remove(name)
		}
	}
	b.cache.removePrefix(prefix)
}

// Open implements vfs.FS. If it does not know an object's version, it fetches the first block to learn it.
func (b *Bucket) Open(name string) (vfs.File, error) {
	if s := b.queue.find(name); s != nil {
		return &file{bucket: b, path: name, spooled: s}, nil
	}
	if v, ok := b.versions.Get(name); ok {
		return &file{bucket: b, path: name, version: v}, nil
	}
	data, v, err := b.cfg.Client.get(b.lifetime, name, anyVersion, 0, blockSize)
	if err != nil {
		return nil, err
	}
	b.cache.add(name, v, 0, data)
	b.versions.Add(name, v)
	return &file{bucket: b, path: name, version: v}, nil
}

// List implements vfs.FS. A file is listed from its Sync on, even if it is not uploaded yet.
func (b *Bucket) List(dir string) ([]string, error) {
	var names []string
	// The queue is read before S3, so that a file which is uploaded meanwhile is not missed in both.
	for _, s := range b.queue.waiting() {
		if rest, ok := strings.CutPrefix(s.path, dir+"/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			names = append(names, name)
		}
	}
	err := b.cfg.Client.list(b.lifetime, dir, false, func(name string, v version) error {
		names = append(names, strings.TrimSuffix(name, "/"))
		// A folder has no ETag.
		if v.etag != "" {
			b.versions.Add(path.Join(dir, name), v)
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// Size returns the bytes of all the files below a folder that are uploaded.
func (b *Bucket) Size(ctx context.Context, dir string) (total int64, err error) {
	err = b.cfg.Client.list(ctx, dir, true, func(_ string, v version) error {
		total += v.size
		return nil
	})
	return total, err
}

// HasFiles reports whether any file below a folder is uploaded.
func (b *Bucket) HasFiles(ctx context.Context, dir string) (bool, error) {
	return b.cfg.Client.HasFiles(ctx, dir)
}

// RemoveAll deletes all the files below a folder. It stops when the fence fails, since another
// host may then give the folder a new use.
func (b *Bucket) RemoveAll(ctx context.Context, dir string) error {
	if err := b.Flush(ctx); err != nil {
		return err
	}
	return b.cfg.Client.list(ctx, dir, true, func(name string, _ version) error {
		return b.Remove(path.Join(dir, name))
	})
}

// Remove implements vfs.FS. It succeeds for a file that does not exist.
func (b *Bucket) Remove(name string) error {
	if err := b.prepareToChange(name); err != nil {
		return err
	}
	defer b.versions.Remove(name)
	return b.cfg.Client.remove(b.lifetime, name)
}

// Replace implements vfs.ObjectStore.
func (b *Bucket) Replace(name string, data []byte) error {
	if err := b.prepareToChange(name); err != nil {
		return err
	}
	defer b.versions.Remove(name)
	return b.cfg.Client.Write(b.lifetime, name, data)
}

// prepareToChange waits for a queued upload of a file, which would otherwise come after the
// change. It then checks that the host may still write.
func (b *Bucket) prepareToChange(name string) error {
	if b.queue.find(name) != nil {
		if err := b.Flush(b.lifetime); err != nil {
			return err
		}
	}
	return b.cfg.Fence()
}

// Mkdir does nothing, because in S3 a folder is only a prefix of names.
func (*Bucket) Mkdir(string) error { return nil }

// SyncDir does nothing, because a file's name is durable as soon as the file is.
func (*Bucket) SyncDir(string) error { return nil }

// Rename always fails. Use Replace to change a file atomically.
func (*Bucket) Rename(string, string) error { return errors.ErrUnsupported }
