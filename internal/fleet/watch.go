package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// roamingWatch is a runner.Watch that follows a branch from host to host, and waits while it has none.
type roamingWatch struct {
	member *member
	at     api.Subscription // The last frame and the last event that were passed on.
	local  runner.Watch     // Nil unless the branch is this host's.

	// Wait sets these while the branch is another host's, and Next returns them.
	polled  []api.Notice
	pollErr error
}

// retryWatch is how long a watch waits before it looks again for a branch whose host is away.
const retryWatch = 5 * pollPeriod

func (w *roamingWatch) Branch() string { return w.at.Branch }

func (w *roamingWatch) Close() {
	if w.local != nil {
		w.local.Close()
		w.local = nil
	}
}

func (w *roamingWatch) Next(ctx context.Context) ([]api.Notice, error) {
	notices, err := w.polled, w.pollErr
	w.polled = nil
	if w.local != nil {
		if notices, err = w.local.Next(ctx); errors.Is(err, catalog.ErrNotOwner) {
			// The branch has left, and the next Wait looks for it.
			w.Close()
			return nil, nil
		}
	}
	for _, n := range notices {
		if n.Frame != nil {
			w.at.AfterSeq = n.Frame.Seq
		} else if n.Event != nil {
			w.at.AfterEvent = n.Event.Seq
		}
	}
	return notices, err
}

func (w *roamingWatch) Wait(ctx context.Context) {
	if w.local != nil {
		w.local.Wait(ctx)
		return
	}
	m := w.member
	owner, err := m.route(ctx, w.at.Branch, false)
	if owner != nil {
		w.polled, err = call(ctx, owner, pollMethod, forOrg[api.Subscription]{Org: m.rows.ID, Body: w.at})
	} else if err == nil {
		w.local, err = m.core.Runner.WatchHere(ctx, w.at)
	}
	if api.CodeOf(err) != api.CodeUnavailable {
		w.pollErr = err
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(retryWatch):
	}
}

// poll waits for the next notices of a branch of this host's, for another host's watch.
func (m *member) poll(ctx context.Context, from api.Subscription) ([]api.Notice, error) {
	w, err := m.core.Runner.WatchHere(ctx, from)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	for {
		if notices, err := w.Next(ctx); len(notices) > 0 || err != nil {
			return notices, err
		}
		w.Wait(ctx)
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
	}
}
