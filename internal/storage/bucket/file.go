package bucket

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// maxAhead is the most blocks that a fetch adds for a reader who goes through a file in order.
const maxAhead = 32

// file is one version of an object, or one that this host has written.
type file struct {
	bucket  *Bucket
	path    string
	version version // unless it is staged
	staged  *staged
	created bool // it may be written until its Sync

	fetchedTo, streak atomic.Int64 // where the last fetch ended, and how many in a row each went on from the one before
}

// use calls local while the file is in the spool, and otherwise remote.
func (f *file) use(local func(*staged) error, remote func(version) error) error {
	s, v := f.staged, f.version
	if s != nil {
		s.mu.RLock()
		defer s.mu.RUnlock()
		if v = s.version; s.err != nil {
			return s.err
		} else if s.local != nil {
			return local(s)
		}
	}
	return remote(v)
}

func (f *file) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.use(func(s *staged) (err error) {
		n, err = s.local.ReadAt(p, off)
		return err
	}, func(v version) error {
		want := int(max(0, min(int64(len(p)), v.size-off)))
		for n < want {
			got, err := f.readSome(v, p[n:want], off+int64(n))
			if n += got; err != nil {
				return err
			}
		}
		if n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

// readSome reads from one cached block, or from a run that it fetches.
func (f *file) readSome(v version, p []byte, off int64) (int, error) {
	b, first, within := f.bucket, off/blockSize, off%blockSize
	if part := p[:min(int64(len(p)), blockSize-within)]; b.cache.read(blockKey{f.path, v.etag, first}, part, within) {
		return len(part), nil
	}
	fetched, err, _ := b.fetches.Do(fmt.Sprint(f.path, " ", v.etag, " ", first), func() (any, error) {
		end, last := first+1, (min(off+int64(len(p))+f.ahead(first)*blockSize, v.size)-1)/blockSize
		for end <= last && !b.cache.has(blockKey{f.path, v.etag, end}) {
			end++
		}
		f.fetchedTo.Store(end)
		data, _, err := b.cfg.Client.get(b.life, f.path, v.etag, first*blockSize, (end-first)*blockSize)
		if errors.Is(err, vfs.ErrReplaced) || errors.Is(err, fs.ErrNotExist) {
			b.known.Remove(f.path)
			return nil, vfs.ErrReplaced // the next Open says which
		} else if err != nil {
			return nil, err
		}
		b.cache.add(f.path, v, first, data)
		return data, nil
	})
	if err != nil {
		return 0, err
	}
	if data := fetched.([]byte); int64(len(data)) > within {
		return copy(p, data[within:]), nil
	}
	return 0, io.EOF
}

// ahead returns how many blocks to add to a fetch. Short runs are common, and get none.
func (f *file) ahead(first int64) int64 {
	if f.fetchedTo.Load() != first {
		f.streak.Store(0)
		return 0
	}
	return min(int64(1)<<min(f.streak.Add(1), 16)>>3, maxAhead)
}

func (f *file) Write(p []byte) (n int, err error) {
	if !f.created || f.staged.sealed.Load() {
		return 0, &fs.PathError{Op: "write", Path: f.path, Err: fs.ErrClosed}
	}
	n, err = f.staged.local.Write(p)
	f.staged.size.Add(int64(n))
	return n, err
}

// Sync ends the writing.
func (f *file) Sync() error {
	if !f.created {
		return nil
	}
	return f.staged.seal(f.bucket)
}

// Close drops a file that was never synced.
func (f *file) Close() error {
	if f.created && !f.staged.sealed.Swap(true) {
		return f.staged.finish(f.bucket, version{}, fs.ErrClosed)
	}
	return nil
}

type info struct {
	fs.FileInfo
	size int64
}

func (i info) Size() int64 { return i.size }

// Stat gives only the size.
func (f *file) Stat() (fs.FileInfo, error) {
	if f.staged != nil {
		return info{size: f.staged.size.Load()}, nil
	}
	return info{size: f.version.size}, nil
}

// Truncate replaces the object with its start.
func (f *file) Truncate(size int64) error {
	if f.created {
		return errors.ErrUnsupported
	}
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil {
		return err
	}
	return f.bucket.Replace(f.path, data)
}
