package output

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Logs is the folder of one org's logs. It is safe for concurrent use.
type Logs struct {
	fs  vfs.FS
	dir string
	key seal.Key

	mu   sync.Mutex
	open map[string]*Log
}

// NewLogs returns the logs in dir, which the first write makes.
func NewLogs(fsys vfs.FS, dir string, key seal.Key) *Logs {
	return &Logs{fs: fsys, dir: dir, key: key, open: map[string]*Log{}}
}

// Log returns a branch's log, the same one to every caller. committed is the
// last frame that a commit of the branch holds, its base included. New frames
// come after it, whatever the files say.
func (ls *Logs) Log(branch string, committed uint64) (*Log, error) {
	ls.mu.Lock()
	l := ls.open[branch]
	ls.mu.Unlock()
	if l == nil || vfs.IsWhole(ls.fs) && l.Head() < committed { // another host has written since
		found := &Log{fs: ls.fs, dir: filepath.Join(ls.dir, branch), name: branch, key: ls.key}
		err := found.recover()
		found.durable = max(found.durable, committed)
		ls.mu.Lock()
		if now := ls.open[branch]; now != l && now != nil { // whoever came first may be writing, which can fail a recovery
			found, err = now, nil
		} else if err == nil {
			ls.open[branch] = found
		}
		if ls.mu.Unlock(); err != nil {
			return nil, fmt.Errorf("open output of %s: %w", branch, err)
		}
		l = found
	}
	if l.Head() < committed {
		if err := l.skipTo(committed); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// Forget has the next Log of some branches read their files again, since other hosts may write those.
func (ls *Logs) Forget(selected func(branch string) bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	maps.DeleteFunc(ls.open, func(branch string, l *Log) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.pending) == 0 && selected(branch)
	})
}

// Rest is Log.Rest for a branch's, if that is open.
func (ls *Logs) Rest(branch string) error {
	ls.mu.Lock()
	l := ls.open[branch]
	if ls.mu.Unlock(); l == nil {
		return nil
	}
	return l.Rest()
}

// skipTo makes the next frame follow seq. It goes in a new segment, since the
// numbers in one have no gaps.
func (l *Log) skipTo(seq uint64) error {
	l.io.Lock()
	defer l.io.Unlock()
	defer l.closeTail()
	for {
		if err := l.flush(); err != nil {
			return err
		}
		l.mu.Lock()
		idle := len(l.pending) == 0
		if idle {
			l.durable = max(l.durable, seq)
		}
		l.mu.Unlock()
		if idle {
			return nil
		}
	}
}

// list finds the segments.
func (l *Log) list() error {
	names, err := l.fs.List(l.dir)
	for _, name := range names {
		first, _ := strconv.ParseUint(strings.TrimSuffix(name, segmentSuffix), 16, 64)
		if seg := (&segment{first: first}); first > 0 && name == filepath.Base(l.path(seg)) {
			l.segments = append(l.segments, seg)
		}
	}
	return err
}

// recover finds the last durable frame.
func (l *Log) recover() error {
	if err := l.list(); err != nil || len(l.segments) == 0 {
		return err
	}
	last := l.segments[len(l.segments)-1]
	err := l.withFile(last, true, func(vfs.File) error { return nil })
	if l.durable = last.next() - 1; errors.Is(err, seal.ErrDamaged) {
		return nil // whoever reads its frames is told
	}
	return err
}

// Branches returns the branches that have a log on disk.
func (ls *Logs) Branches() ([]string, error) { return ls.fs.List(ls.dir) }

// Trim frees a released branch's frames after keep, or its whole log if keep is
// 0, and returns the bytes freed. Frames in one block with a kept one stay.
func (ls *Logs) Trim(branch string, keep uint64) (freed int64, err error) {
	dir := filepath.Join(ls.dir, branch)
	if keep == 0 { // without reading it, so that a damaged log can go too
		ls.mu.Lock()
		l := ls.open[branch]
		delete(ls.open, branch)
		ls.mu.Unlock()
		if l != nil {
			l.io.Lock()
			defer l.io.Unlock()
			l.closeTail()
			l.segments = nil
		}
		return ls.deleteAll(dir)
	}
	l, err := ls.Log(branch, keep)
	if err != nil {
		return 0, err
	}
	l.io.Lock()
	defer l.io.Unlock()
	l.closeTail()
	for len(l.segments) > 0 {
		seg := l.segments[len(l.segments)-1]
		if seg.first <= keep {
			n, err := l.truncate(seg, keep)
			return freed + n, err
		}
		size, err := vfs.Delete(l.fs, l.path(seg))
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // a try that failed may have removed it
			return freed, err
		}
		freed += size
		l.segments = l.segments[:len(l.segments)-1]
	}
	return freed, nil
}

func (l *Log) truncate(seg *segment, keep uint64) (freed int64, err error) {
	err = l.withFile(seg, false, func(f vfs.File) error {
		size, err := vfs.Size(f)
		if seg.cutAfter(keep); err != nil || size <= seg.size() {
			return err
		}
		freed = size - seg.size()
		return f.Truncate(seg.size())
	})
	if errors.Is(err, seal.ErrDamaged) { // it stays whole, and must not keep a collection from freeing the rest
		return 0, nil
	}
	return freed, err
}

func (ls *Logs) deleteAll(dir string) (freed int64, err error) {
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
