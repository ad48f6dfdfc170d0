// Package bucket is a vfs.Whole in S3. A file is written to a local spool, and its
// Sync makes it one object. Reads fetch the blocks that they need, through a bounded cache.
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

// knownObjects is how many versions are remembered, so that an Open needs no request.
const knownObjects = 1 << 16

// Config is a host's use of a bucket.
type Config struct {
	Client     *Client
	Spool      vfs.FS // holds the files that are not uploaded yet, in Dir
	Dir        string
	CacheBytes int64
	// Later has Sync return once a file is in the spool, and the upload follow.
	Later bool
	// Keep chooses which of an earlier process's files in the spool are still uploaded.
	Keep func(path string) bool
	// Fence fails once the host may not write. It is asked before each upload and after it.
	Fence func() error
	Log   *slog.Logger
}

// Bucket is safe for concurrent use. Its paths are relative.
type Bucket struct {
	cfg     Config
	life    context.Context
	end     context.CancelCauseFunc
	cache   *cache
	known   *lru.Cache[string, version]
	fetches singleflight.Group
	queue   queue
	workers sync.WaitGroup
}

// Open takes up the uploads that an earlier process left. Requests fail once ctx ends.
func Open(ctx context.Context, cfg Config) (_ *Bucket, err error) {
	b := &Bucket{cfg: cfg, queue: newQueue()}
	b.known, _ = lru.New[string, version](knownObjects) // fails only for a size below 1
	if err := vfs.MkdirAll(cfg.Spool, cfg.Dir); err != nil {
		return nil, fmt.Errorf("make the spool: %w", err)
	}
	if b.cache, err = newCache(cfg.Dir, cfg.CacheBytes); err != nil {
		return nil, err
	}
	b.life, b.end = context.WithCancelCause(ctx)
	if err := b.resume(); err != nil {
		return nil, errors.Join(fmt.Errorf("read the spool: %w", err), b.Close())
	}
	b.workers.Go(b.uploadQueued)
	return b, nil
}

// Close leaves in the spool what is not uploaded.
func (b *Bucket) Close() error {
	b.end(fs.ErrClosed)
	b.workers.Wait()
	for _, s := range b.queue.waiting() {
		_ = s.local.Close() // it was synced
	}
	return b.cache.file.Close()
}

// Traffic returns what this process has asked of S3.
func (b *Bucket) Traffic() Traffic { return b.cfg.Client.Traffic() }

// Forget makes the next reads below a folder come from S3.
func (b *Bucket) Forget(dir string) {
	for _, name := range b.known.Keys() {
		if strings.HasPrefix(name, dir+"/") {
			b.known.Remove(name)
		}
	}
	b.cache.purge(dir + "/")
}

// Open implements vfs.FS. It fetches the first block of an object that it does not know.
func (b *Bucket) Open(name string) (vfs.File, error) {
	if s := b.queue.find(name); s != nil {
		return &file{bucket: b, path: name, staged: s}, nil
	}
	v, ok := b.known.Get(name)
	if !ok {
		data, found, err := b.cfg.Client.get(b.life, name, "", 0, blockSize)
		if err != nil {
			return nil, err
		}
		v = found
		b.cache.add(name, v, 0, data)
		b.known.Add(name, v)
	}
	return &file{bucket: b, path: name, version: v}, nil
}

// List implements vfs.FS. A file is listed once it is synced.
func (b *Bucket) List(dir string) (names []string, err error) {
	for _, s := range b.queue.waiting() { // first, since it may be uploaded meanwhile
		if rest, ok := strings.CutPrefix(s.path, dir+"/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			names = append(names, name)
		}
	}
	err = b.cfg.Client.list(b.life, dir, false, func(name string, v version) error {
		if names = append(names, strings.TrimSuffix(name, "/")); v.etag != "" {
			b.known.Add(path.Join(dir, name), v)
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// Size returns the bytes of all that is uploaded below a folder.
func (b *Bucket) Size(ctx context.Context, dir string) (total int64, err error) {
	err = b.cfg.Client.list(ctx, dir, true, func(_ string, v version) error {
		total += v.size
		return nil
	})
	return total, err
}

// HasFiles reports whether anything is uploaded below a folder.
func (b *Bucket) HasFiles(ctx context.Context, dir string) (bool, error) {
	return b.cfg.Client.HasFiles(ctx, dir)
}

// RemoveAll deletes all that is below a folder. It stops when the fence fails, since
// another host may then give the folder a new use.
func (b *Bucket) RemoveAll(ctx context.Context, dir string) error {
	if err := b.Flush(ctx); err != nil {
		return err
	}
	return b.cfg.Client.list(ctx, dir, true, func(name string, _ version) error { return b.Remove(path.Join(dir, name)) })
}

// Remove implements vfs.FS, and succeeds for a file that is not there.
func (b *Bucket) Remove(name string) error {
	if err := b.settle(name); err != nil {
		return err
	}
	defer b.known.Remove(name)
	return b.cfg.Client.remove(b.life, name)
}

// Replace implements vfs.Whole.
func (b *Bucket) Replace(name string, data []byte) error {
	if err := b.settle(name); err != nil {
		return err
	}
	defer b.known.Remove(name)
	return b.cfg.Client.Write(b.life, name, data)
}

// settle lets a change to a file follow its upload.
func (b *Bucket) settle(name string) error {
	if b.queue.find(name) != nil {
		if err := b.Flush(b.life); err != nil {
			return err
		}
	}
	return b.cfg.Fence()
}

// Mkdir and SyncDir do nothing: a folder is only the start of names.
func (*Bucket) Mkdir(string) error   { return nil }
func (*Bucket) SyncDir(string) error { return nil }

// Rename fails. Replace does what it is for.
func (*Bucket) Rename(string, string) error { return errors.ErrUnsupported }
