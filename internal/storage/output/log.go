// Package output keeps what branches print: numbered frames in sealed,
// append-only segments. A frame can be read only once it is durable, so a
// number never names two frames, even across a power loss. docs/format.md gives
// the format.
package output

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

const (
	blockTargetSize   = 256 << 10
	segmentTargetSize = 16 << 20
	maxPending        = 2 << 20              // of frames that wait in memory, before Reserve syncs them
	maxSync           = unsyncedTail * 3 / 4 // of frames in one sync; the rest is room for sealing
	retryPeriod       = 250 * time.Millisecond
)

// Log is the part of a branch's output that the branch itself printed. It is
// safe for concurrent use.
type Log struct {
	fs        vfs.FS
	dir, name string
	key       seal.Key
	written   atomic.Int64

	// io is held while files are used, and taken before mu.
	io       sync.Mutex
	segments []*segment
	tail     vfs.File // the last segment, if this process may still add to it

	mu           sync.Mutex
	durable      uint64      // the last frame that is synced
	pending      []api.Frame // the frames after it
	pendingBytes int
	grew         chan struct{} // closed by the next Append; nil if nobody waits
}

// Append adds a frame of at most 2 MiB, and keeps data. Call Reserve first.
func (l *Log) Append(execID string, stream api.Stream, data []byte) {
	l.AppendFrame(api.Frame{ExecID: execID, Stream: stream, Data: data, Time: time.Now()})
}

// AppendFrame is Append for a frame that has its time. It gets the next number.
func (l *Log) AppendFrame(f api.Frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f.Seq = l.durable + uint64(len(l.pending)) + 1
	l.pending = append(l.pending, f)
	l.pendingBytes += frameSize(f)
	if l.grew != nil {
		close(l.grew)
		l.grew = nil
	}
}

// Reserve waits until there is room for another frame. While the disk refuses
// writes it keeps trying, so the printer is held up and nothing is dropped.
func (l *Log) Reserve(ctx context.Context) error {
	for {
		l.mu.Lock()
		full := l.pendingBytes >= maxPending
		l.mu.Unlock()
		if !full || l.Sync() == nil {
			return nil
		}
		select {
		case <-time.After(retryPeriod):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Head returns the number of the last frame.
func (l *Log) Head() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.durable + uint64(len(l.pending))
}

// Written returns the bytes that this process has added to the log's files.
func (l *Log) Written() int64 { return l.written.Load() }

// Grew returns a channel that the next Append closes.
func (l *Log) Grew() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grew == nil {
		l.grew = make(chan struct{})
	}
	return l.grew
}

// Sync makes every frame durable. After a failure they stay in memory, and the
// next call tries again.
func (l *Log) Sync() error {
	l.io.Lock()
	defer l.io.Unlock()
	return l.flush()
}

func (l *Log) flush() error {
	l.mu.Lock()
	frames := l.pending
	l.mu.Unlock()
	for len(frames) > 0 {
		n, size := 1, frameSize(frames[0])
		for ; n < len(frames) && size+frameSize(frames[n]) <= maxSync; n++ {
			size += frameSize(frames[n])
		}
		if err := l.write(frames[:n]); err != nil {
			l.abandonTail()
			return fmt.Errorf("write output: %w", err)
		}
		frames = frames[n:]
		l.mu.Lock()
		l.pending = slices.Clone(l.pending[n:])
		l.pendingBytes -= size
		l.durable += uint64(n)
		l.mu.Unlock()
	}
	return nil
}

// abandonTail follows a failed write. Writing those numbers again under the same
// key would repeat nonces. And after a failed sync the kernel may never store
// the bytes, so a later process should not find them.
func (l *Log) abandonTail() {
	if l.tail != nil {
		_ = l.tail.Truncate(l.segments[len(l.segments)-1].size()) // the write's error is the one to report
	}
	l.closeTail()
}

func (l *Log) write(frames []api.Frame) error {
	if l.tail == nil {
		if err := l.startSegment(frames[0].Seq); err != nil {
			return err
		}
	}
	seg := l.segments[len(l.segments)-1]
	data, blocks := seg.encode(frames)
	if _, err := l.tail.Write(data); err != nil {
		return err
	}
	if err := l.tail.Sync(); err != nil {
		return err
	}
	l.written.Add(int64(len(data)))
	seg.blocks = append(seg.blocks, blocks...)
	if seg.size() >= segmentTargetSize || vfs.IsWhole(l.fs) {
		l.closeTail()
	}
	return nil
}

func (l *Log) startSegment(first uint64) error {
	if len(l.segments) == 0 {
		if err := vfs.MkdirAll(l.fs, l.dir); err != nil {
			return err
		}
	}
	seg := &segment{first: first, loaded: true}
	// A segment of this name holds no durable frame: an earlier try failed. A vfs.Whole replaces it.
	if !vfs.IsWhole(l.fs) {
		if err := l.fs.Remove(l.path(seg)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool { return s.first == first })
	var header []byte
	header, seg.cipher = segmentFormat.New(l.key, l.purpose(seg))
	f, err := vfs.CreateWith(l.fs, l.path(seg), header)
	if err != nil {
		return err
	}
	l.segments, l.tail = append(l.segments, seg), f
	return nil
}

func (l *Log) closeTail() {
	if l.tail != nil {
		_ = l.tail.Close() // every frame that counts was synced
		l.tail = nil
	}
}

// Rest syncs the log and closes its file, for a branch that has no VM. The log
// stays usable.
func (l *Log) Rest() error {
	l.io.Lock()
	defer l.io.Unlock()
	defer l.closeTail()
	return l.flush()
}

// Read returns one or more frames, from first on and none past last, which must
// be frames of this log.
func (l *Log) Read(first, last uint64) ([]api.Frame, error) {
	l.io.Lock()
	defer l.io.Unlock()
	if first > l.durable { // durable changes only under both locks
		if err := l.flush(); err != nil {
			return nil, err
		}
	}
	i := lastAtOrBefore(l.segments, first, func(s *segment) uint64 { return s.first })
	if i < 0 {
		return nil, fmt.Errorf("read output of %s: %w: frame %d is missing", l.name, seal.ErrDamaged, first)
	}
	if i+1 < len(l.segments) {
		last = min(last, l.segments[i+1].first-1)
	}
	frames, err := l.readBlock(l.segments[i], first)
	if err != nil {
		return nil, fmt.Errorf("read frame %d of the output of %s: %w", first, l.name, err)
	}
	return slices.DeleteFunc(frames, func(f api.Frame) bool { return f.Seq < first || f.Seq > last }), nil
}
