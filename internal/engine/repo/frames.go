package repo

import (
	"context"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// FrameQuery selects output of one branch. That includes what the branch inherited from the
// branches that it was forked from.
type FrameQuery struct {
	Branch catalog.Branch
	// Newest is the newest commit whose output is wanted. It may be zero if the branch has none.
	Newest catalog.Commit
	// Committed is the last frame of Branch that a commit names, and that its log must therefore have.
	Committed uint64
	// After is the number of the last frame that is not wanted.
	After uint64
	// ExecID selects the frames of one command, unless it is empty.
	ExecID string
}

// Frames reads the output that a FrameQuery selects.
type Frames struct {
	parts  []logPart // Oldest first.
	execID string
}

// logPart is the log of one branch, whose own frames follow the number after.
type logPart struct {
	after uint64
	log   *output.Log
}

// OpenFrames opens the log of a branch, and of as many of its ancestors as the query needs.
func (r *Repo) OpenFrames(ctx context.Context, q FrameQuery) (*Frames, error) {
	if err := r.sharing.Uploads.Await(ctx, q.Newest); err != nil {
		return nil, err
	}
	frames := &Frames{execID: q.ExecID}
	row, committed := q.Branch, q.Committed
	for {
		log, err := r.Logs.Log(row.ID, committed)
		if err != nil {
			return nil, err
		}
		frames.parts = append(frames.parts, logPart{after: row.BaseSeq, log: log})
		if row.BaseSeq <= q.After {
			slices.Reverse(frames.parts)
			return frames, nil
		}
		committed = row.BaseSeq
		if row, err = r.Catalog.Branch(ctx, row.BaseBranch); err != nil {
			return nil, err
		}
	}
}

// OwnLog returns the log of the query's branch, which is the only log that can still grow.
func (f *Frames) OwnLog() *output.Log { return f.parts[len(f.parts)-1].log }

// Next reads one block of frames, which starts past the number after and ends no later than last.
// It returns the selected frames of that block, which may be none, and the number at which it ends.
func (f *Frames) Next(after, last uint64) (frames []api.Frame, end uint64, err error) {
	i := len(f.parts) - 1
	for ; f.parts[i].after > after; i-- {
		// The parent may have printed more after the fork, which is not this branch's output.
		last = min(last, f.parts[i].after)
	}
	if frames, err = f.parts[i].log.Read(after+1, last); err != nil {
		return nil, after, err
	}
	end = frames[len(frames)-1].Seq
	if f.execID != "" {
		frames = slices.DeleteFunc(frames, func(frame api.Frame) bool { return frame.ExecID != f.execID })
	}
	return frames, end, nil
}

// StepToReplay returns the commit whose output a ref means, given the commit that the ref resolves
// to. A sleep, a checkpoint or a rollback stands for the last step, unless the ref is its id.
func (r *Repo) StepToReplay(ctx context.Context, ref string, c catalog.Commit) (catalog.Commit, error) {
	if c.Kind.IsStep() && c.Kind != api.KindRollback {
		return c, nil
	}
	ref = strings.TrimSpace(ref)
	if strings.HasPrefix(c.ID, strings.ToLower(ref)) {
		// The ref is the commit's id, unless it is a tag that only looks like the start of that id.
		if _, err := r.Catalog.Tag(ctx, ref); err != nil {
			return c, fault.IgnoreMissing(err)
		}
	}
	step, err := r.lastStep(ctx, c)
	if err != nil {
		return step, err
	}
	return r.BehindRollback(ctx, step)
}

// BehindRollback returns the commit of the command whose failure led to a rollback. Any other commit
// is returned as it is.
func (r *Repo) BehindRollback(ctx context.Context, step catalog.Commit) (catalog.Commit, error) {
	if step.Kind != api.KindRollback {
		return step, nil
	}
	return r.Catalog.Commit(ctx, step.Parent)
}
