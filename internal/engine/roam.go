package engine

import (
	"context"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// roaming is a Watch that follows a branch from host to host, and waits while it has none.
type roaming struct {
	org   *Org
	at    api.Subscription
	local *watch // nil unless the branch is this host's
	ready []api.Notice
	err   error
}

func (r *roaming) Branch() string { return r.at.Branch }

func (r *roaming) Close() {
	if r.local != nil {
		r.local.Close()
		r.local = nil
	}
}

func (r *roaming) Next(ctx context.Context) (notices []api.Notice, err error) {
	if notices, r.ready, err = r.ready, nil, r.err; r.local != nil {
		if notices, err = r.local.Next(ctx); errors.Is(err, catalog.ErrNotOwner) {
			r.Close()
			return nil, nil
		}
	}
	for _, n := range notices {
		if n.Frame != nil {
			r.at.AfterSeq = n.Frame.Seq
		} else if n.Event != nil {
			r.at.AfterEvent = n.Event.Seq
		}
	}
	return notices, err
}

func (r *roaming) Wait(ctx context.Context) {
	if r.local != nil {
		r.local.Wait(ctx)
		return
	}
	owner, err := r.org.Route(ctx, r.at.Branch, false)
	if owner != nil {
		r.ready, err = call(ctx, owner, pollMethod, forOrg[api.Subscription]{r.org.ID(), r.at})
	} else if err == nil {
		r.local, err = r.org.watchHere(ctx, r.at)
	}
	if api.CodeOf(err) != api.CodeUnavailable {
		r.err = err
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(5 * pollPeriod):
	}
}

const pollMethod orgMethod[api.Subscription, []api.Notice] = "poll"

// poll waits for the next notices of a branch of this host's.
func (o *Org) poll(ctx context.Context, from api.Subscription) (notices []api.Notice, err error) {
	w, err := o.watchHere(ctx, from)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	for notices, err = w.Next(ctx); len(notices) == 0 && err == nil; notices, err = w.Next(ctx) {
		if w.Wait(ctx); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	return notices, err
}
