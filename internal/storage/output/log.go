// Package output keeps what branches print: numbered frames in sealed, append-only segments.
// A frame can be read only once it is durable, so a number never names two frames, even across
// a power loss.
//
// Start with Logs, which is an org's folder of logs, and with Log, which appends and reads.
// segment.go has the encoding, and docs/internals/formats.md gives the format.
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
	// A block or a segment is ended as soon as it reaches its target size.
	blockTargetSize   = 256 << 10
	segmentTargetSize = 16 << 20
	// maxPending is how many bytes of frames may wait in memory before Reserve syncs them.
	maxPending = 2 << 20
	// maxSync is the most bytes of frames that one sync covers. The rest of unsyncedTail is room
	// for what compression and sealing can add.
	maxSync = unsyncedTail * 3 / 4
	// retryPeriod is how long Reserve waits after a failed sync.
	retryPeriod = 250 * time.Millisecond
)

// Log is the part of a branch's output that the branch itself printed. It is safe for concurrent use.
type Log struct {
	fs      vfs.FS
	dir     string
	branch  string
	key     seal.Key
	written atomic.Int64

	// fileMu is held while files are used, and guards segments and tail. It is taken before mu.
	fileMu   sync.Mutex
	segments []*segment
	// tail is the last segment's file. It is nil unless this process may still append to that segment.
	tail vfs.File

	// mu guards the fields below. It is never held during I/O, so Append does not wait for the disk.
	mu sync.Mutex
	// durable is the number of the last frame that is synced. It changes only under both locks,
	// so either lock is enough to read it.
	durable uint64
	// pending has the frames after durable, and pendingBytes is their size.
	pending      []api.Frame
	pendingBytes int
	// appended is closed by the next Append. It is nil while nobody waits for that.
	appended chan struct{}
}

// Append adds a frame of at most 2 MiB. It keeps data, so the caller must not change that.
// Call Reserve first.
func (l *Log) Append(execID string, stream api.Stream, data []byte) {
	l.AppendFrame(api.Frame{ExecID: execID, Stream: stream, Data: data, Time: time.Now()})
}

// AppendFrame is Append for a frame that already has its time. The frame gets the log's next
// number, whatever its Seq is.
func (l *Log) AppendFrame(f api.Frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f.Seq = l.durable + uint64(len(l.pending)) + 1
	l.pending = append(l.pending, f)
	l.pendingBytes += frameSize(f)
	if l.appended != nil {
		close(l.appended)
		l.appended = nil
	}
}

// Reserve waits until there is room for another frame. While the disk refuses writes it keeps
// trying, so the program that prints is held up and nothing is dropped.
func (l *Log) Reserve(ctx context.Context) error {
	for {
		l.mu.Lock()
		full := l.pendingBytes >= maxPending
		l.mu.Unlock()
		if !full {
			return nil
		}
		if err := l.Sync(); err == nil {
			return nil
		}
		select {
		case <-time.After(retryPeriod):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Head returns the number of the last frame, whether or not that is durable yet.
func (l *Log) Head() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.durable + uint64(len(l.pending))
}

// Written returns the bytes that this process has added to the log's files.
func (l *Log) Written() int64 { return l.written.Load() }

// NextAppend returns a channel that the next Append closes.
func (l *Log) NextAppend() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.appended == nil {
		l.appended = make(chan struct{})
	}
	return l.appended
}

// Sync makes every frame durable. After a failure the frames stay in memory, and the next call
// tries again.
func (l *Log) Sync() error {
	l.fileMu.Lock()
	defer l.fileMu.Unlock()
	return l.flush()
}

// CloseFile syncs the log and closes its file, so that a branch without a VM holds no descriptor.
// The log stays usable, and its next frames start a new segment.
func (l *Log) CloseFile() error {
	l.fileMu.Lock()
	defer l.fileMu.Unlock()
	defer l.closeTail()
	return l.flush()
}

// Read returns one or more frames, from first on and none past last. Both must be frames of this
// log. If the frame first is not durable yet, Read syncs it.
func (l *Log) Read(first, last uint64) ([]api.Frame, error) {
	l.fileMu.Lock()
	defer l.fileMu.Unlock()
	if first > l.durable {
		if err := l.flush(); err != nil {
			return nil, err
		}
	}
	i := lastAtOrBefore(l.segments, first, func(s *segment) uint64 { return s.first })
	if i < 0 {
		return nil, fmt.Errorf("read output of %s: %w: frame %d is missing", l.branch, seal.ErrDamaged, first)
	}
	if i+1 < len(l.segments) {
		// A segment ends where the next one starts, even if its file holds more.
		last = min(last, l.segments[i+1].first-1)
	}
	frames, err := l.readBlock(l.segments[i], first)
	if err != nil {
		return nil, fmt.Errorf("read frame %d of the output of %s: %w", first, l.branch, err)
	}
	return slices.DeleteFunc(frames, func(f api.Frame) bool { return f.Seq < first || f.Seq > last }), nil
}

// skipTo syncs the log, and makes its next frame come after seq. That frame starts a new segment,
// because the numbers within a segment have no gaps.
func (l *Log) skipTo(seq uint64) error {
	l.fileMu.Lock()
	defer l.fileMu.Unlock()
	defer l.closeTail()
	for {
		if err := l.flush(); err != nil {
			return err
		}
		// Frames that were appended during the flush already have their numbers, and must go first.
		l.mu.Lock()
		flushed := len(l.pending) == 0
		if flushed {
			l.durable = max(l.durable, seq)
		}
		l.mu.Unlock()
		if flushed {
			return nil
		}
	}
}

// The caller of each of the remaining methods holds fileMu.

// flush writes and syncs the frames that are pending when it is called.
func (l *Log) flush() error {
	l.mu.Lock()
	frames := l.pending
	l.mu.Unlock()
	for len(frames) > 0 {
		count, size := framesForOneSync(frames)
		if err := l.write(frames[:count]); err != nil {
			l.abandonTail()
			return fmt.Errorf("write output: %w", err)
		}
		frames = frames[count:]
		l.mu.Lock()
		l.pending = slices.Clone(l.pending[count:])
		l.pendingBytes -= size
		l.durable += uint64(count)
		l.mu.Unlock()
	}
	return nil
}

// framesForOneSync returns how many of frames fit in maxSync, but at least one, and their size.
func framesForOneSync(frames []api.Frame) (count, size int) {
	for _, f := range frames {
		if count > 0 && size+frameSize(f) > maxSync {
			break
		}
		count++
		size += frameSize(f)
	}
	return count, size
}

// write appends frames to the tail, or to a new segment if there is no tail, and syncs them.
func (l *Log) write(frames []api.Frame) error {
	if l.tail == nil {
		if err := l.startSegment(frames[0].Seq); err != nil {
			return err
		}
	}
	seg := l.lastSegment()
	data, blocks := seg.encode(frames)
	if _, err := l.tail.Write(data); err != nil {
		return err
	}
	if err := l.tail.Sync(); err != nil {
		return err
	}
	l.written.Add(int64(len(data)))
	seg.blocks = append(seg.blocks, blocks...)
	// In an object store, a file cannot grow after its sync.
	if seg.size() >= segmentTargetSize || vfs.IsObjectStore(l.fs) {
		l.closeTail()
	}
	return nil
}

func (l *Log) lastSegment() *segment { return l.segments[len(l.segments)-1] }

// startSegment creates a segment whose first frame has the given number, and makes it the tail.
func (l *Log) startSegment(first uint64) error {
	if len(l.segments) == 0 {
		if err := vfs.MkdirAll(l.fs, l.dir); err != nil {
			return err
		}
	}
	seg := &segment{first: first, loaded: true}
	// If a segment of this name exists, it is from a try that failed, and holds no durable frame.
	// An object store replaces it at the upload, so there it need not be removed.
	if !vfs.IsObjectStore(l.fs) {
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
	l.segments = append(l.segments, seg)
	l.tail = f
	return nil
}

// abandonTail ends the tail after a failed write, because writing the same numbers again under its
// key would repeat nonces. It also cuts off what that write added: after a failed sync the kernel
// may never store those bytes, so a later process should not find them.
func (l *Log) abandonTail() {
	if l.tail != nil {
		// If this fails too, the write's error is still the one to report.
		_ = l.tail.Truncate(l.lastSegment().size())
	}
	l.closeTail()
}

func (l *Log) closeTail() {
	if l.tail != nil {
		// Every frame that counts as durable was synced, so a failure to close loses nothing.
		_ = l.tail.Close()
		l.tail = nil
	}
}
