package runner

import (
	"context"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/repo"
)

// maxWatches is how many Watches an org may have open.
const maxWatches = 10000

// Streams serves users' calls that read a branch's output and events. It is safe for concurrent use.
type Streams struct {
	runner  *Runner
	watches atomic.Int64
}

// NewStreams returns the Streams of a Runner.
func NewStreams(r *Runner) *Streams { return &Streams{runner: r} }

// Output opens all that a branch printed. For a ref that is no branch, it opens what that commit's
// command printed, or what came since its parent if it has no command.
func (s *Streams) Output(ctx context.Context, ref string) (*Output, error) {
	r := s.runner
	t, err := r.repo.Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	if t.IsBranch {
		a, err := r.actorOf(ctx, t.Via.ID)
		if err != nil {
			return nil, err
		}
		defer a.done()
		return a.openOutput(ctx, repo.FrameQuery{Branch: t.Via, Newest: t.Commit, Committed: t.Commit.OutputSeq})
	}
	c, err := r.repo.StepToReplay(ctx, ref, t.Commit)
	if err != nil {
		return nil, err
	}
	maker, err := r.repo.Catalog.Branch(ctx, c.Branch)
	if err != nil {
		return nil, err
	}
	frames, err := r.repo.OpenFrames(
		ctx,
		repo.FrameQuery{Branch: maker, Newest: c, Committed: c.OutputSeq, After: c.AfterSeq, ExecID: c.ExecID},
	)
	if err != nil {
		return nil, err
	}
	return &Output{frames: frames, after: c.AfterSeq, last: c.OutputSeq}, nil
}

// ExecOutput opens what one command prints.
func (s *Streams) ExecOutput(ctx context.Context, ref, id string) (*Output, error) {
	a, err := s.runner.findLiving(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer a.done()
	row := a.view().row
	e, err := a.record.FindExec(ctx, id)
	if err != nil {
		return nil, err
	}
	head, err := a.repo.Catalog.Commit(ctx, row.Head)
	if err != nil {
		return nil, err
	}
	out, err := a.openOutput(ctx, repo.FrameQuery{Branch: row, Newest: head, Committed: head.OutputSeq, After: e.AfterSeq, ExecID: e.ID})
	if err != nil {
		return nil, err
	}
	out.interactive = e.Terminal && e.Stdin
	return out, nil
}

// Events returns a page of a branch's events. A branch has them until it is collected.
func (s *Streams) Events(ctx context.Context, ref string, after uint64, limit int) (page api.EventPage, err error) {
	a, err := s.runner.find(ctx, ref)
	if err != nil {
		return page, err
	}
	defer a.done()
	if a.record.HasPostponed() {
		// A resume answers before its event is written. If this write fails, the page lacks that event.
		_ = a.ask(ctx, branch.Flush, nil)
	}
	page.HeadSeq = a.view().row.LastEvent
	after = min(after, page.HeadSeq)
	events, err := a.repo.Catalog.Events(ctx, a.id, after, int(min(uint64(limit), page.HeadSeq-after)))
	page.Items = append([]api.Event{}, events...)
	page.NextSeq = after + uint64(len(events))
	return page, err
}

// Watch starts to follow a branch, which may be released.
func (s *Streams) Watch(ctx context.Context, from api.Subscription) (Watch, error) {
	w, err := s.runner.cfg.Ownership.Watch(ctx, s.runner, from)
	if err != nil {
		return nil, err
	}
	counted := countedWatch{Watch: w, open: &s.watches}
	if s.watches.Add(1) > maxWatches {
		counted.Close()
		return nil, api.Errorf(api.CodeRateLimited, "the org has %d subscriptions", maxWatches).
			WithHint("Unsubscribe from some.")
	}
	return counted, nil
}

// OpenWatches returns the number of Watches that are not closed.
func (s *Streams) OpenWatches() int64 { return s.watches.Load() }

type countedWatch struct {
	Watch
	open *atomic.Int64
}

func (c countedWatch) Close() {
	c.open.Add(-1)
	c.Watch.Close()
}
