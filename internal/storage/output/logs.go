package output

import (
	"errors"
	"fmt"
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

	// mu guards open. It is taken before the mu of any Log, and is not held during I/O.
	mu sync.Mutex
	// open has the logs that were handed out, by branch.
	open map[string]*Log
}

// NewLogs returns the logs in dir. The folder is created by the first write.
func NewLogs(fsys vfs.FS, dir string, key seal.Key) *Logs {
	return &Logs{fs: fsys, dir: dir, key: key, open: map[string]*Log{}}
}

// newLog returns a Log that has read nothing yet, and that no other caller has.
func (ls *Logs) newLog(branch string) *Log {
	return &Log{fs: ls.fs, dir: filepath.Join(ls.dir, branch), branch: branch, key: ls.key}
}

// cached returns a branch's log if it is open, and otherwise nil.
func (ls *Logs) cached(branch string) *Log {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.open[branch]
}

// Log returns a branch's log, the same one to every caller. committed is the last frame that a
// commit of the branch holds, its base included. New frames come after that, whatever the files say.
func (ls *Logs) Log(branch string, committed uint64) (*Log, error) {
	l := ls.cached(branch)
	// In an object store, a log that is behind the commits was written by another host meanwhile.
	if l == nil || vfs.IsObjectStore(ls.fs) && l.Head() < committed {
		var err error
		if l, err = ls.load(branch, committed, l); err != nil {
			return nil, err
		}
	}
	if l.Head() < committed {
		if err := l.skipTo(committed); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// load reads a branch's log from its files, and caches it in place of stale, which may be nil.
func (ls *Logs) load(branch string, committed uint64, stale *Log) (*Log, error) {
	l := ls.newLog(branch)
	err := l.recover()
	l.durable = max(l.durable, committed)

	ls.mu.Lock()
	defer ls.mu.Unlock()
	if current := ls.open[branch]; current != nil && current != stale {
		// Another caller was first. It may already be writing, which can have failed this recovery.
		return current, nil
	}
	if err != nil {
		return nil, fmt.Errorf("open output of %s: %w", branch, err)
	}
	ls.open[branch] = l
	return l, nil
}

// Evict drops the selected branches' logs from memory, so that the next call of Log reads their
// files again. It is for branches that other hosts may write to. It keeps a log with unsynced frames.
func (ls *Logs) Evict(selected func(branch string) bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	maps.DeleteFunc(ls.open, func(branch string, l *Log) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.pending) == 0 && selected(branch)
	})
}

// CloseFile syncs a branch's log and closes its file. It does nothing if the log is not open.
func (ls *Logs) CloseFile(branch string) error {
	l := ls.cached(branch)
	if l == nil {
		return nil
	}
	return l.CloseFile()
}

// Branches returns the ids of the branches that have a stored log.
func (ls *Logs) Branches() ([]string, error) { return ls.fs.List(ls.dir) }

// listSegments finds the segments of a new Log, without reading them. It ignores other files.
func (l *Log) listSegments() error {
	names, err := l.fs.List(l.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		// A name that does not parse gives a segment with another name.
		first, _ := strconv.ParseUint(strings.TrimSuffix(name, segmentSuffix), 16, 64)
		seg := &segment{first: first}
		if first > 0 && name == filepath.Base(l.path(seg)) {
			l.segments = append(l.segments, seg)
		}
	}
	return nil
}

// recover finds the segments and the last durable frame of a new Log.
func (l *Log) recover() error {
	if err := l.listSegments(); err != nil || len(l.segments) == 0 {
		return err
	}
	last := l.lastSegment()
	err := l.withFile(last, mayBeTorn, nil)
	l.durable = last.next() - 1
	if errors.Is(err, seal.ErrDamaged) {
		// The branch can go on printing. Whoever reads the damaged frames gets the error.
		return nil
	}
	return err
}
