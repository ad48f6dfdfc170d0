package bucket

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// maxReadAhead is the most blocks that a fetch adds for a reader who goes through a file in order.
const maxReadAhead = 32

// file is an open file of a Bucket. It is either one version of an object in S3, or a file that this
// host has written, whose reads move from the spool to S3 when it is uploaded.
type file struct {
	bucket *Bucket
	path   string
	// spooled is set for a file that this host has written. version is set for any other.
	spooled *spooledFile
	version version
	// created says that the file came from Create, and so may be written until its Sync.
	created bool

	// fetchEnd is the block at which the last fetch ended. sequentialFetches counts the fetches
	// in a row that each started where the one before ended.
	fetchEnd, sequentialFetches atomic.Int64
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	s := f.spooled
	if s == nil {
		return f.readObject(f.version, p, off)
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch {
	case s.err != nil:
		return 0, s.err
	case s.local != nil:
		return s.local.ReadAt(p, off)
	}
	return f.readObject(s.version, p, off)
}

// readObject is ReadAt for a file that is in S3.
func (f *file) readObject(v version, p []byte, off int64) (int, error) {
	available := int(max(0, min(int64(len(p)), v.size-off)))
	done := 0
	for done < available {
		n, err := f.readSome(v, p[done:available], off+int64(done))
		done += n
		if err != nil {
			return done, err
		}
	}
	if done < len(p) {
		return done, io.EOF
	}
	return done, nil
}

// readSome fills the start of p, either from one cached block or from a run of blocks that it fetches.
func (f *file) readSome(v version, p []byte, off int64) (int, error) {
	firstBlock := off / blockSize
	offsetInBlock := off % blockSize
	inFirstBlock := p[:min(int64(len(p)), blockSize-offsetInBlock)]
	if f.bucket.cache.read(blockKey{path: f.path, etag: v.etag, index: firstBlock}, inFirstBlock, offsetInBlock) {
		return len(inFirstBlock), nil
	}
	fetched, err, _ := f.bucket.fetches.Do(fmt.Sprint(f.path, " ", v.etag, " ", firstBlock), func() (any, error) {
		return f.fetch(v, firstBlock, off+int64(len(p)))
	})
	if err != nil {
		return 0, err
	}
	data := fetched.([]byte)
	if int64(len(data)) <= offsetInBlock {
		return 0, io.EOF
	}
	return copy(p, data[offsetInBlock:]), nil
}

// fetch gets and caches the blocks from firstBlock up to the offset wantedEnd, and any that it reads
// ahead. It stops before the first of those blocks that is already cached.
func (f *file) fetch(v version, firstBlock, wantedEnd int64) ([]byte, error) {
	b := f.bucket
	lastByte := min(wantedEnd+f.readAhead(firstBlock)*blockSize, v.size) - 1
	endBlock := firstBlock + 1
	for endBlock <= lastByte/blockSize && !b.cache.has(blockKey{path: f.path, etag: v.etag, index: endBlock}) {
		endBlock++
	}
	f.fetchEnd.Store(endBlock)
	data, _, err := b.cfg.Client.get(b.lifetime, f.path, v.etag, firstBlock*blockSize, (endBlock-firstBlock)*blockSize)
	if errors.Is(err, vfs.ErrReplaced) || errors.Is(err, fs.ErrNotExist) {
		// The caller opens the file again, and learns then whether it was replaced or deleted.
		b.versions.Remove(f.path)
		return nil, vfs.ErrReplaced
	}
	if err != nil {
		return nil, err
	}
	b.cache.add(f.path, v, firstBlock, data)
	return data, nil
}

// readAhead returns how many blocks to add to a fetch that starts at firstBlock. Short sequential
// runs are common, so the first two fetches of a run add none. From then on the number doubles.
func (f *file) readAhead(firstBlock int64) int64 {
	const firstToReadAhead, maxDoublings = 3, 16
	if f.fetchEnd.Load() != firstBlock {
		f.sequentialFetches.Store(0)
		return 0
	}
	run := f.sequentialFetches.Add(1)
	if run < firstToReadAhead {
		return 0
	}
	return min(int64(1)<<min(run-firstToReadAhead, maxDoublings), maxReadAhead)
}

func (f *file) Write(p []byte) (int, error) {
	if !f.created || f.spooled.writingEnded.Load() {
		return 0, &fs.PathError{Op: "write", Path: f.path, Err: fs.ErrClosed}
	}
	n, err := f.spooled.local.Write(p)
	f.spooled.size.Add(int64(n))
	return n, err
}

// Sync makes a created file durable and visible. The file cannot be written afterwards.
func (f *file) Sync() error {
	if !f.created {
		return nil
	}
	return f.spooled.publish()
}

// Close discards a created file that was never synced.
func (f *file) Close() error {
	if !f.created {
		return nil
	}
	if wasSynced := f.spooled.writingEnded.Swap(true); wasSynced {
		return nil
	}
	return f.spooled.leaveSpool(version{}, fs.ErrClosed)
}

// Stat returns an fs.FileInfo that knows only the size.
func (f *file) Stat() (fs.FileInfo, error) {
	if f.spooled != nil {
		return vfs.SizeInfo(f.spooled.size.Load()), nil
	}
	return vfs.SizeInfo(f.version.size), nil
}

// Truncate replaces the object with its first size bytes. It fails for a file from Create.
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
