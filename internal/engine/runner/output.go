package runner

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// pageBytes is the size of a page of output. A page ends with the block that takes it past that.
const pageBytes = 1 << 20

// Output reads what a branch, a commit or an exec printed. It never holds a branch up. It is for one
// goroutine, and must be closed.
type Output struct {
	// Notice, unless it is nil, is called by Stream when the command that it follows stands still.
	Notice func(text string)

	frames *repo.Frames
	after  uint64 // No frame up to this number belongs to the output.

	// The output of a commit is complete. It has no actor, and ends with the frame last.
	actor *actor
	last  uint64

	execID      string // The command that is followed, or empty for the whole branch.
	interactive bool   // That command is a terminal on which somebody can type.
}

// openOutput returns an Output of the branch, which keeps the actor in use until it is closed.
func (a *actor) openOutput(ctx context.Context, q repo.FrameQuery) (*Output, error) {
	frames, err := a.repo.OpenFrames(ctx, q)
	if err != nil {
		return nil, err
	}
	a.retain()
	return &Output{frames: frames, after: q.After, actor: a, execID: q.ExecID}, nil
}

// Close ends the reading.
func (out *Output) Close() {
	if out.actor != nil {
		out.actor.done()
	}
}

// head returns the number of the last frame that there is now.
func (out *Output) head() uint64 {
	if out.actor == nil {
		return out.last
	}
	return out.frames.OwnLog().Head()
}

// next is repo.Frames.Next, with a failure explained.
func (out *Output) next(after, last uint64) (frames []api.Frame, end uint64, err error) {
	frames, end, err = out.frames.Next(after, last)
	if out.actor != nil {
		err = out.actor.blameRelease(err)
	}
	return frames, end, err
}

// blameRelease explains a failed read of a branch that is released, and so may have been collected.
func (a *actor) blameRelease(err error) error {
	if err != nil && a.phase() == api.StateReleased {
		return fault.Released(a.id)
	}
	return err
}

// Page returns up to limit frames that follow the number after.
func (out *Output) Page(after uint64, limit int) (api.OutputPage, error) {
	page := api.OutputPage{Items: []api.Frame{}, HeadSeq: out.head()}
	page.NextSeq = min(max(after, out.after), page.HeadSeq)
	size := 0
	for page.NextSeq < page.HeadSeq && size < pageBytes && len(page.Items) < limit {
		frames, end, err := out.next(page.NextSeq, page.HeadSeq)
		if err != nil {
			return page, err
		}
		for _, frame := range frames {
			size += len(frame.Data)
		}
		page.Items = append(page.Items, frames...)
		page.NextSeq = end
	}
	if len(page.Items) > limit {
		page.Items = page.Items[:limit]
		page.NextSeq = page.Items[limit-1].Seq
	}
	return page, nil
}

// Stream calls each with the frames that follow the number after. With follow it waits for more, until
// the branch is released or the exec has ended, whose final state it returns.
//
// If only a stop or a crash keeps the exec from running, Stream wakes the branch, so that a client
// rides out a restart. If the branch was put to sleep, it fails with api.CodeBranchHibernated.
func (out *Output) Stream(ctx context.Context, after uint64, follow bool, each func([]api.Frame) error) (final *api.Exec, err error) {
	s := frameSender{out: out, sent: max(after, out.after), each: each}
	if !follow || out.actor == nil {
		return nil, s.sendUpTo(ctx, out.head())
	}
	if out.interactive {
		leave := out.actor.presence.join(out.execID)
		defer leave()
	}
	w := waiter{actor: out.actor, notice: out.Notice}
	for {
		now := out.actor.view()
		exec, complete, err := out.progress(ctx, now)
		if err != nil {
			return nil, err
		}
		last := out.head()
		if complete && out.execID != "" {
			final = new(execView(exec))
			last = min(last, exec.LastSeq)
		}
		if err := s.sendUpTo(ctx, last); err != nil || complete {
			return final, err
		}
		var again <-chan time.Time
		if out.execID != "" {
			if again, err = w.keepGoing(ctx, now, exec); err != nil {
				return nil, err
			}
		}
		if err := s.sendUntil(ctx, now.changed, again); err != nil {
			return nil, err
		}
	}
}

// progress returns the exec that is followed, if any, and reports whether no more output can come.
func (out *Output) progress(ctx context.Context, now view) (exec catalog.Exec, complete bool, err error) {
	if err := out.actor.checkStillHere(); err != nil {
		return exec, false, err
	}
	if out.execID == "" {
		return exec, now.row.State == api.StateReleased, nil
	}
	exec, err = out.actor.record.FindExec(ctx, out.execID)
	return exec, exec.State != api.ExecRunning, out.actor.blameRelease(err)
}

// frameSender is the place of one call of Stream in its Output.
type frameSender struct {
	out  *Output
	sent uint64 // The number of the last frame that was passed.
	each func([]api.Frame) error
}

func (s *frameSender) sendUpTo(ctx context.Context, last uint64) error {
	for s.sent < last {
		frames, end, err := s.out.next(s.sent, last)
		if err != nil {
			return err
		}
		s.sent = end
		if len(frames) > 0 {
			if err := s.each(frames); err != nil {
				return err
			}
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
	}
	return nil
}

// sendUntil sends frames as they come, until the branch has changed or again fires.
func (s *frameSender) sendUntil(ctx context.Context, changed <-chan struct{}, again <-chan time.Time) error {
	for {
		// The channel is taken first, so that no frame is missed that comes while others are sent.
		grew := s.out.frames.OwnLog().NextAppend()
		if err := s.sendUpTo(ctx, s.out.head()); err != nil {
			return err
		}
		select {
		case <-grew:
		case <-changed:
			return nil
		case <-again:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
