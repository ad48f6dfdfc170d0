package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// maxWatches is stated in docs/limits.md.
const maxWatches = 10000

// announce adds to u the events that lead from the last one to u. A branch has
// none until it has run.
func (a *actor) announce(u *catalog.Update) {
	row := &u.Branch
	if row.Damaged || row.TrialOf != "" { // their numbers are lost, or nobody is told of the branch
		return
	}
	row.LastEvent, row.Announced = a.row.LastEvent, a.row.Announced
	add := func(kind api.EventType, e api.Event) {
		row.LastEvent++
		e.Seq, e.Type, e.Time, e.Org, e.Branch, e.Name = row.LastEvent, kind, time.Now().UTC(), a.ID(), a.id, row.Name
		e.State, e.CommitID = row.State, cmp.Or(e.CommitID, row.Head)
		u.Events = append(u.Events, e)
	}
	was, made := cmp.Or(row.Announced, a.row.State), u.Commits()
	if was == api.StateCreating {
		if row.State != api.StateRunning {
			return
		}
		add(row.Origin, api.Event{})
		if was = row.State; a.head.Branch == a.id {
			made = []*catalog.Commit{&a.head}
		}
	}
	for _, c := range made {
		add(api.EventCommit, api.Event{CommitID: c.ID, Kind: c.Kind, OutputSeq: c.OutputSeq, ExecID: c.ExecID, ExitCode: c.Outcome.ExitCode})
	}
	if row.Announced = row.State; row.State != was {
		add(api.EventStateChanged, api.Event{Previous: was, Reason: row.Reason})
	}
}

// Events returns a page of a branch's events, which it has until it is collected.
func (o *Org) Events(ctx context.Context, ref string, after uint64, limit int) (page api.EventPage, err error) {
	a, err := o.findBranch(ctx, ref)
	if err != nil {
		return page, err
	}
	defer a.done()
	if a.now().unsavedRow { // a resume answers before its event is written
		_ = a.ask(ctx, branch.Flush, nil) // else the page is as of the last write
	}
	page.HeadSeq = a.now().row.LastEvent
	page.NextSeq = min(after, page.HeadSeq)
	events, err := o.catalog.Events(ctx, a.id, page.NextSeq, int(min(uint64(limit), page.HeadSeq-page.NextSeq)))
	page.Items, page.NextSeq = append([]api.Event{}, events...), page.NextSeq+uint64(len(events))
	return page, err
}

// Watch follows a branch's output and events, each commit's output before its
// event. It holds nothing but its place. It is for one goroutine, and must be closed.
type Watch interface {
	// Branch returns the id of the one that is watched.
	Branch() string
	// Next returns a few notices, or none if it is up to date. The last that it ever returns has End.
	Next(context.Context) ([]api.Notice, error)
	// Wait returns when Next may have more, or the context ends.
	Wait(context.Context)
	Close()
}

// Watch starts one, on a branch that may be released.
func (o *Org) Watch(ctx context.Context, from api.Subscription) (w Watch, err error) {
	if o.fleet == nil {
		w, err = o.watchHere(ctx, from)
	} else {
		var b api.Branch
		b, err = o.Branch(ctx, from.Branch)
		from.Branch = b.ID
		w = &roaming{org: o, at: from}
	}
	if err != nil {
		return nil, err
	}
	if w = (counted{w, o}); o.watches.Add(1) > maxWatches {
		w.Close()
		return nil, api.Errorf(api.CodeRateLimited, "the org has %d subscriptions", maxWatches).WithHint("Unsubscribe from some.")
	}
	return w, nil
}

type counted struct {
	Watch
	org *Org
}

func (c counted) Close() {
	c.org.watches.Add(-1)
	c.Watch.Close()
}

// watch is a Watch of a branch of this host's.
type watch struct {
	out           *Output
	at            api.Subscription
	grew, changed <-chan struct{}
}

func (o *Org) watchHere(ctx context.Context, from api.Subscription) (*watch, error) {
	a, err := o.findBranch(ctx, from.Branch)
	if err != nil {
		return nil, err
	}
	row := a.now().row
	committed, err := o.catalog.LastCommittedSeq(ctx, a.id)
	if o.fleet != nil && err == nil {
		head, _ := o.catalog.Commit(ctx, row.Head) // it may have none
		err = o.awaitUpload(ctx, head)
	}
	if err != nil {
		a.done()
		return nil, err
	}
	out, err := (&Output{org: o, actor: a, after: from.AfterSeq}).open(ctx, row, max(committed, row.BaseSeq))
	if err != nil {
		return nil, explainLoss(err, a)
	}
	return &watch{out: out, at: from}, nil
}

func (w *watch) Branch() string { return w.out.actor.id }

func (w *watch) Close() { w.out.Close() }

func (w *watch) Next(ctx context.Context) (notices []api.Notice, err error) {
	const batch = 64
	// In this order, Wait misses nothing.
	if !w.at.EventsOnly {
		w.grew = w.out.own().Grew()
	}
	last, now := w.out.head(), w.out.actor.now()
	w.changed = now.changed
	if err := w.out.actor.checkHere(); err != nil {
		return nil, err
	}
	var events []api.Event
	if w.at.AfterEvent < now.row.LastEvent {
		if events, err = w.out.org.catalog.Events(ctx, now.row.ID, w.at.AfterEvent, batch); err != nil {
			return nil, err
		}
	}
	over := now.row.State == api.StateReleased
	if over {
		last = w.out.head()
	}
	for _, e := range events {
		follows := e.OutputSeq
		if e.State == api.StateReleased {
			follows = w.out.head()
		}
		if !w.at.EventsOnly && w.at.AfterSeq < follows {
			last = follows
			break
		}
		notices, w.at.AfterEvent = append(notices, api.Notice{Event: &e}), e.Seq
	}
	switch {
	case len(notices) > 0:
	case !w.at.EventsOnly && w.at.AfterSeq < last:
		var frames []api.Frame
		frames, w.at.AfterSeq, err = w.out.next(w.at.AfterSeq, last)
		for i := range frames {
			notices = append(notices, api.Notice{Frame: &frames[i]})
		}
	case over:
		notices = []api.Notice{{End: true}}
	}
	return notices, err
}

func (w *watch) Wait(ctx context.Context) {
	select {
	case <-w.grew:
	case <-w.changed:
	case <-ctx.Done():
	}
}
