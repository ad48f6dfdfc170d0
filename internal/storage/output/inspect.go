package output

import (
	"context"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Loss is a run of frames that cannot be read, from First up to and including Last.
type Loss struct {
	First, Last uint64
	Err         error
}

// Inspect checks that a branch's files have the frames past after and up to last, all of which must
// be durable. With readData it also opens them. It returns the bytes of the blocks that it opened,
// and the frames that are lost.
func (ls *Logs) Inspect(ctx context.Context, branch string, after, last uint64, readData bool) (read int64, losses []Loss, err error) {
	s := scanner{log: ls.newLog(branch), next: after + 1, last: last}
	s.onLoss = func(loss Loss) error {
		losses = append(losses, loss)
		return nil
	}
	if readData {
		s.onFrames = func([]api.Frame) error { return nil }
	}
	err = s.run(ctx)
	return s.bytesRead, losses, err
}

// Salvage goes through the same frames as Inspect, in order. It gives those that can be read to
// onFrames, and the others to onLoss. An error from either function ends it.
func (ls *Logs) Salvage(
	ctx context.Context, branch string, after, last uint64, onFrames func([]api.Frame) error, onLoss func(Loss) error,
) error {
	s := scanner{log: ls.newLog(branch), next: after + 1, last: last, onFrames: onFrames, onLoss: onLoss}
	return s.run(ctx)
}

// scanner makes one pass over a log's files. It has a Log of its own, so that it uses nothing that
// an open Log has cached.
type scanner struct {
	log *Log
	// The frames from next to last are yet to be accounted for.
	next, last uint64
	// onFrames is nil if blocks are only looked for, and not opened.
	onFrames  func([]api.Frame) error
	onLoss    func(Loss) error
	bytesRead int64
}

var errMissing = fmt.Errorf("%w: they are missing", seal.ErrDamaged)

func (s *scanner) run(ctx context.Context) error {
	if err := s.log.listSegments(); err != nil {
		return err
	}
	for i, seg := range s.log.segments {
		end := s.last + 1
		if i+1 < len(s.log.segments) {
			end = min(end, s.log.segments[i+1].first)
		}
		if err := s.scanSegment(ctx, seg, end); err != nil {
			return err
		}
	}
	return s.reportLoss(s.last+1, errMissing)
}

// scanSegment accounts for the frames of a segment that come before end, and for any gap before the segment.
func (s *scanner) scanSegment(ctx context.Context, seg *segment, end uint64) error {
	if err := s.reportLoss(seg.first, errMissing); err != nil || s.next >= end {
		return err
	}
	if err := s.log.withFile(seg, fullySynced, nil); err != nil {
		return s.reportLoss(end, err)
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

// openBlock passes on a block's frames from s.next up to end, or reports them as lost.
func (s *scanner) openBlock(seg *segment, b block, end uint64) error {
	s.bytesRead += b.end - b.start
	frames, err := s.log.readBlock(seg, b.first)
	if err != nil {
		return s.reportLoss(end, err)
	}
	return s.onFrames(frames[s.next-b.first : end-b.first])
}

// reportLoss reports the frames before end that are not yet accounted for, if there are any.
func (s *scanner) reportLoss(end uint64, cause error) error {
	first := s.next
	last := min(end-1, s.last)
	if first > last {
		return nil
	}
	s.next = last + 1
	err := fmt.Errorf("frames %d to %d of the output of %s: %w", first, last, s.log.branch, cause)
	return s.onLoss(Loss{First: first, Last: last, Err: err})
}
