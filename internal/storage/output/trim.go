package output

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Trim frees a released branch's frames after keep, or its whole log if keep is 0, and returns
// the bytes that it freed. Frames that share a block with a kept frame stay.
func (ls *Logs) Trim(branch string, keep uint64) (freed int64, err error) {
	if keep == 0 {
		return ls.deleteLog(branch)
	}
	l, err := ls.Log(branch, keep)
	if err != nil {
		return 0, err
	}
	l.fileMu.Lock()
	defer l.fileMu.Unlock()
	l.closeTail()
	for len(l.segments) > 0 {
		seg := l.lastSegment()
		if seg.first <= keep {
			size, err := l.truncate(seg, keep)
			return freed + size, err
		}
		// The file is missing if an earlier try removed it and then failed.
		size, err := vfs.Delete(l.fs, l.path(seg))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return freed, err
		}
		freed += size
		l.segments = l.segments[:len(l.segments)-1]
	}
	return freed, nil
}

// truncate cuts a segment's file after the block that holds the frame keep.
func (l *Log) truncate(seg *segment, keep uint64) (freed int64, err error) {
	err = l.withFile(seg, fullySynced, func(f vfs.File) error {
		seg.dropBlocksAfter(keep)
		size, err := vfs.Size(f)
		if err != nil || size <= seg.size() {
			return err
		}
		freed = size - seg.size()
		return f.Truncate(seg.size())
	})
	if errors.Is(err, seal.ErrDamaged) {
		// A damaged segment stays as it is. It must not keep a collection from freeing the rest.
		return 0, nil
	}
	return freed, err
}

// deleteLog deletes all of a branch's log. It reads none of the files, so a damaged log can go too.
func (ls *Logs) deleteLog(branch string) (freed int64, err error) {
	ls.mu.Lock()
	l := ls.open[branch]
	delete(ls.open, branch)
	ls.mu.Unlock()
	if l != nil {
		l.fileMu.Lock()
		defer l.fileMu.Unlock()
		l.closeTail()
		l.segments = nil
	}

	dir := filepath.Join(ls.dir, branch)
	names, err := ls.fs.List(dir)
	if err != nil {
		return 0, err
	}
	for _, name := range names {
		size, err := vfs.Delete(ls.fs, filepath.Join(dir, name))
		if err != nil {
			return freed, err
		}
		freed += size
	}
	if err := ls.fs.Remove(dir); !errors.Is(err, fs.ErrNotExist) {
		return freed, err
	}
	return freed, nil
}

// SizeAfter returns the bytes that Trim would free, and changes nothing.
func (ls *Logs) SizeAfter(branch string, keep uint64) (int64, error) {
	l := ls.newLog(branch)
	if err := l.listSegments(); err != nil {
		return 0, err
	}
	var total int64
	for _, seg := range slices.Backward(l.segments) {
		partlyKept := seg.first <= keep
		// Of a segment that would go entirely, only the size is needed, so it passes for loaded.
		seg.loaded = !partlyKept
		err := l.withFile(seg, fullySynced, func(f vfs.File) error {
			size, err := vfs.Size(f)
			if err != nil {
				return err
			}
			if partlyKept {
				seg.dropBlocksAfter(keep)
				size -= seg.size()
			}
			total += size
			return nil
		})
		if errors.Is(err, seal.ErrDamaged) {
			// Trim would leave this segment as it is.
			return total, nil
		}
		if err != nil || partlyKept {
			return total, err
		}
	}
	return total, nil
}
