package runner

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
)

// Watch follows a branch's output and events, with each commit's output before its event. It buffers
// nothing. It is for one goroutine, and must be closed.
type Watch interface {
	// Branch returns the id of the branch that is watched.
	Branch() string
	// Next returns a few notices, or none if the watch is up to date. The last that it ever returns has End.
	Next(context.Context) ([]api.Notice, error)
	// Wait returns when Next may have more, or the context ends.
	Wait(context.Context)
	Close()
}

// localWatch is a Watch of a branch of this host's.
type localWatch struct {
	out *Output
	at  api.Subscription // The last frame and the last event that were passed on.
	// These are closed once there may be more than the last call of Next saw.
	grew, changed <-chan struct{}
}

// WatchHere starts a Watch of a branch of this host's. Once the branch has left, its Next fails with
// catalog.ErrNotOwner.
func (r *Runner) WatchHere(ctx context.Context, from api.Subscription) (Watch, error) {
	a, err := r.find(ctx, from.Branch)
	if err != nil {
		return nil, err
	}
	defer a.done()
	row := a.view().row
	committed, err := r.repo.Catalog.LastCommittedSeq(ctx, a.id)
	if err != nil {
		return nil, err
	}
	// A branch that is new or released may have no head.
	head, _ := r.repo.Catalog.Commit(ctx, row.Head)
	out, err := a.openOutput(
		ctx,
		repo.FrameQuery{Branch: row, Newest: head, Committed: max(committed, row.BaseSeq), After: from.AfterSeq},
	)
	if err != nil {
		return nil, a.blameRelease(err)
	}
	return &localWatch{out: out, at: from}, nil
}

func (w *localWatch) Branch() string { return w.out.actor.id }

func (w *localWatch) Close() { w.out.Close() }

func (w *localWatch) Next(ctx context.Context) ([]api.Notice, error) {
	const eventsAtOnce = 64
	a := w.out.actor
	// Each channel is taken before what it guards is read, so that Wait misses nothing. The log is read
	// before the row, so that no frame is passed on ahead of an event that comes before it.
	if !w.at.EventsOnly {
		w.grew = w.out.frames.OwnLog().NextAppend()
	}
	lastFrame := w.out.head()
	now := a.view()
	w.changed = now.changed
	if err := a.checkStillHere(); err != nil {
		return nil, err
	}
	var events []api.Event
	if w.at.AfterEvent < now.row.LastEvent {
		var err error
		if events, err = a.repo.Catalog.Events(ctx, a.id, w.at.AfterEvent, eventsAtOnce); err != nil {
			return nil, err
		}
	}
	released := now.row.State == api.StateReleased
	if released {
		lastFrame = w.out.head()
	}

	var notices []api.Notice
	for _, event := range events {
		framesBefore := event.OutputSeq
		if event.State == api.StateReleased {
			framesBefore = w.out.head()
		}
		if w.wantsFramesUpTo(framesBefore) {
			lastFrame = framesBefore
			break
		}
		notices = append(notices, api.Notice{Event: &event})
		w.at.AfterEvent = event.Seq
	}
	switch {
	case len(notices) > 0:
		return notices, nil
	case w.wantsFramesUpTo(lastFrame):
		return w.nextFrames(lastFrame)
	case released:
		return []api.Notice{{End: true}}, nil
	}
	return nil, nil
}

func (w *localWatch) wantsFramesUpTo(last uint64) bool {
	return !w.at.EventsOnly && w.at.AfterSeq < last
}

func (w *localWatch) nextFrames(last uint64) (notices []api.Notice, err error) {
	frames, end, err := w.out.next(w.at.AfterSeq, last)
	w.at.AfterSeq = end
	for i := range frames {
		notices = append(notices, api.Notice{Frame: &frames[i]})
	}
	return notices, err
}

func (w *localWatch) Wait(ctx context.Context) {
	select {
	case <-w.grew:
	case <-w.changed:
	case <-ctx.Done():
	}
}
