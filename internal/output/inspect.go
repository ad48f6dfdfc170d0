package output

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/ramet-vm/ramet/internal/seal"
	"github.com/ramet-vm/ramet/internal/vfs"
)

// Loss is the frames from First to Last, which cannot be read.
type Loss struct {
	First, Last uint64
	Err         error
}

// Inspect looks in a branch's files for the frames past after and up to last, which
// must be durable. With readData it opens each.
func (ls *Logs) Inspect(ctx context.Context, branch string, after, last uint64, readData bool) (read int64, losses []Loss, err error) {
	l := &Log{fs: ls.fs, dir: filepath.Join(ls.dir, branch), name: branch, key: ls.key}
	if err := l.list(); err != nil {
		return 0, nil, err
	}
	next := after + 1
	lose := func(end uint64, err error) {
		if end = min(end, last+1); next < end {
			losses, next = append(losses, Loss{next, end - 1, fmt.Errorf("frames %d to %d of the output of %s: %w", next, end-1, branch, err)}), end
		}
	}
	missing := fmt.Errorf("%w: they are missing", seal.ErrDamaged)
	for i, seg := range l.segments {
		end := last + 1
		if i+1 < len(l.segments) {
			end = min(end, l.segments[i+1].first)
		}
		if lose(seg.first, missing); next >= end {
			continue
		}
		if err := l.withFile(seg, false, func(vfs.File) error { return nil }); err != nil {
			lose(end, err)
		}
		for _, b := range seg.blocks {
			if err := context.Cause(ctx); err != nil || b.first >= end {
				break
			}
			if readData {
				if _, err := l.readBlock(seg, b.first); err != nil {
					lose(min(b.first+b.count, end), err)
				}
				read += b.end - b.start
			}
			next = max(next, min(b.first+b.count, end))
		}
	}
	lose(last+1, missing)
	return read, losses, context.Cause(ctx)
}

// SizeAfter returns the bytes that Trim would free.
func (ls *Logs) SizeAfter(branch string, keep uint64) (size int64, err error) {
	l := &Log{fs: ls.fs, dir: filepath.Join(ls.dir, branch), name: branch, key: ls.key}
	err = l.list()
	for i := len(l.segments) - 1; i >= 0 && err == nil; i-- {
		seg := l.segments[i]
		seg.loaded = seg.first > keep // only the one that is cut need be read
		err = l.withFile(seg, false, func(f vfs.File) error {
			whole, err := vfs.Size(f)
			if size += whole; seg.first <= keep {
				seg.cutAfter(keep)
				size, i = size-seg.size(), 0
			}
			return err
		})
	}
	return size, err
}
