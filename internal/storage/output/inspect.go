package output

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Loss is the frames from First to Last, which cannot be read.
type Loss struct {
	First, Last uint64
	Err         error
}

// Inspect looks in a branch's files for the frames past after and up to last, which
// must be durable. With readData it opens each.
func (ls *Logs) Inspect(ctx context.Context, branch string, after, last uint64, readData bool) (read int64, losses []Loss, err error) {
	s := scan{next: after + 1, last: last, onLoss: func(loss Loss) error {
		losses = append(losses, loss)
		return nil
	}}
	if readData {
		s.onFrames = func([]api.Frame) error { return nil }
	}
	err = s.run(ctx, ls, branch)
	return s.read, losses, err
}

// Salvage goes through the same frames as Inspect, in order. It gives those that can be
// read to onFrames, and the others to onLoss. An error from either ends it.
func (ls *Logs) Salvage(ctx context.Context, branch string, after, last uint64, onFrames func([]api.Frame) error, onLoss func(Loss) error) error {
	s := scan{next: after + 1, last: last, onFrames: onFrames, onLoss: onLoss}
	return s.run(ctx, ls, branch)
}

// scan is one pass over a log's files. It uses nothing that an open Log has cached.
type scan struct {
	next, last uint64                  // the frames that are yet to be accounted for
	onFrames   func([]api.Frame) error // nil if blocks are only looked for, and not opened
	onLoss     func(Loss) error

	log  *Log
	read int64 // the bytes of the blocks that were opened
}

var errMissing = fmt.Errorf("%w: they are missing", seal.ErrDamaged)

func (s *scan) run(ctx context.Context, ls *Logs, branch string) error {
	s.log = &Log{fs: ls.fs, dir: filepath.Join(ls.dir, branch), name: branch, key: ls.key}
	if err := s.log.list(); err != nil {
		return err
	}
	for i, seg := range s.log.segments {
		end := s.last + 1
		if i+1 < len(s.log.segments) {
			end = min(end, s.log.segments[i+1].first)
		}
		if err := s.segment(ctx, seg, end); err != nil {
			return err
		}
	}
	return s.lose(s.last+1, errMissing)
}

// segment accounts for the frames of seg that come before end.
func (s *scan) segment(ctx context.Context, seg *segment, end uint64) error {
	if err := s.lose(seg.first, errMissing); err != nil || s.next >= end {
		return err
	}
	if err := s.log.withFile(seg, false, func(vfs.File) error { return nil }); err != nil {
		return s.lose(end, err)
	}
	for _, b := range seg.blocks {
		if err := context.Cause(ctx); err != nil || b.first >= end {
			return err
		}
		blockEnd := min(b.first+b.count, end)
		if s.onFrames != nil && s.next < blockEnd {
			if err := s.openBlock(seg, b, blockEnd); err != nil {
				return err
			}
		}
		s.next = max(s.next, blockEnd)
	}
	return nil
}

func (s *scan) openBlock(seg *segment, b block, end uint64) error {
	s.read += b.end - b.start
	frames, err := s.log.readBlock(seg, b.first)
	if err != nil {
		return s.lose(end, err)
	}
	return s.onFrames(frames[s.next-b.first : end-b.first])
}

// lose reports the frames before end that are not yet accounted for, if there are any.
func (s *scan) lose(end uint64, cause error) error {
	first, last := s.next, min(end-1, s.last)
	if first > last {
		return nil
	}
	s.next = last + 1
	return s.onLoss(Loss{first, last, fmt.Errorf("frames %d to %d of the output of %s: %w", first, last, s.log.name, cause)})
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
		if errors.Is(err, seal.ErrDamaged) { // Trim leaves such a segment whole
			return size, nil
		}
	}
	return size, err
}
