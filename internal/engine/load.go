package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/guestlink"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/output"
)

// load starts a VM from the head.
func (a *actor) load(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			a.dropMachine()
		}
	}()
	if a.stopping.Load() {
		return ErrStopping
	}
	if err := cmp.Or(context.Cause(a.life), a.checkPlace(a.row.Region), a.checkStorage()); err != nil {
		return err
	}
	if a.halt.Store(nil); a.row.Damaged {
		return api.Errorf(api.CodeStoreDamaged, "the record of branch %s is damaged, and its settings are lost", a.id).
			WithHint("Its commits may be whole: run `ramet fork %s`, and release it.", a.id)
	}
	if a.row.Head == "" {
		if err := a.makeRoot(ctx); err != nil {
			return err
		}
	}
	if a.prelude != nil {
		if err := a.prelude(ctx, a); err != nil {
			return err
		}
		a.prelude = nil
	}
	log, err := a.ownLog(ctx)
	if err == nil {
		err = a.canStart(a.head.Machine)
	}
	if err != nil {
		return err
	}
	if a.seat == nil {
		if err := a.updateBudget(ctx); err != nil {
			return err
		}
		seats, err := a.capacity.reserve(&a.budget, a.head.Shape, 1)
		if err != nil {
			return err
		}
		a.seat = seats[0]
	}
	link, err := a.prepareLink(ctx, log)
	if err != nil {
		return err
	}
	if a.row.State != api.StateCreating {
		defer a.awaitTurn(ctx)()
	}
	ended := func() { a.submit(branch.Settle, nil) }
	endedBefore := len(slices.DeleteFunc(slices.Clone(link.Commands), func(c *guestlink.Command) bool { return !c.Ended() }))
	start := a.cfg.Host.Start
	if a.head.Shape.GPU {
		start = a.bootHead
	}
	m, err := start(ctx, machine.Config{
		Store: a.store, From: a.head.Machine, Link: link, Hostname: a.id, Rules: a.rulesOf(a.row), Log: log, Ended: ended,
	})
	// A new branch is reported as soon as it runs, and its first use waits instead.
	if err == nil && a.row.State != api.StateCreating {
		if err = m.Ready(ctx); err != nil {
			m.Kill()
		}
	}
	if err != nil {
		if a.row.State != api.StateCreating {
			a.restLog(ctx)
			a.note(ctx, a.in(api.StateHibernated, Explain(a.blame(err)).Message))
		}
		return err
	}
	a.capacity.occupy(a.seat, m.Pin)
	a.touch()
	a.log = log
	a.adopt(m)
	a.enforce() // the org's rules may have changed meanwhile
	if a.row.State == api.StateCreating {
		if err := a.save(ctx, catalog.Update{Branch: a.in(api.StateRunning, "")}); err != nil {
			return err
		}
		a.scheduleExpiry(a.row)
	}
	for range endedBefore {
		ended()
	}
	return nil
}

// longestTurn keeps a guest that is slow to answer from holding up other wakes.
const longestTurn = 2 * time.Second

// awaitTurn lets as many machines wake at a time as there are cores. More would
// all finish late, and spend the cores on their guests' timers.
func (e *Engine) awaitTurn(ctx context.Context) (end func()) {
	select {
	case e.waking <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	leave := func() { <-e.waking }
	timer := time.AfterFunc(longestTurn, leave)
	return func() {
		if timer.Stop() {
			leave()
		}
	}
}

// linkOf returns the link of the next VM to start from a commit.
func (o *Org) linkOf(m catalog.Machine) (guestlink.State, error) {
	if m.Shape.GPU {
		return guestlink.NewState(), nil
	}
	data, err := o.store.ReadAll(m.Link)
	if err != nil {
		return guestlink.State{}, err
	}
	return guestlink.ParseState(data)
}

// prepareLink returns the head's link, once the catalog knows that its commands
// are about to run.
func (a *actor) prepareLink(ctx context.Context, log *output.Log) (link guestlink.State, err error) {
	if link, err = a.linkOf(a.head.Machine); err != nil {
		return link, err
	}
	u := catalog.Update{Branch: a.in(api.StateRunning, "")}
	for _, c := range link.Commands {
		known, err := a.findExec(ctx, c.ID)
		switch {
		case api.CodeOf(err) == api.CodeNotFound: // it comes from the branch that this one forked
			c.AfterSeq = min(c.AfterSeq, log.Head())
		case err != nil:
			return link, err
		case known.State == api.ExecRunning:
			continue
		default:
			// It was reported as interrupted, which is final, but the head is from
			// before that. What the machine does with it now is another exec.
			c.ID, c.AfterSeq = catalog.ExecID.New(), log.Head()
		}
		u.Execs = append(u.Execs, execOf(a.id, *c))
	}
	if a.row.State == api.StateCreating {
		if u.Branch = a.row; len(u.Execs) == 0 {
			return link, nil
		}
	}
	return link, a.save(ctx, u)
}
