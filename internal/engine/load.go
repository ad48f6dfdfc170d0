package engine

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// load starts a VM from the head, for the actions branch.Load and branch.Replace.
func (a *actor) load(ctx context.Context, do branch.Do) error {
	err := a.startVM(ctx, do)
	if err == nil {
		return nil
	}
	a.dropMachine()
	if a.phase() != api.StateCreating {
		a.restLog(ctx)
		if a.row.State != api.StateHibernated { // the row says that it runs, so its users are told why it does not
			row := a.row
			row.Reason = Explain(a.explainRefusal(a.blame(err))).Message
			a.postpone(row)
		}
	}
	a.report.Unbootable = a.head.Unbooted && machine.Crashed(err)
	return err
}

func (a *actor) startVM(ctx context.Context, do branch.Do) error {
	if err := a.checkLoad(); err != nil {
		return err
	}
	a.forcedSleep.Store(nil)
	if err := a.prepareHead(ctx); err != nil {
		return err
	}
	log, err := a.ownLog(ctx)
	if err != nil {
		return err
	}
	if err := a.canStart(a.head.Machine); err != nil {
		return err
	}
	if err := a.takeSeat(ctx); err != nil {
		return err
	}
	link, err := a.prepareLink(ctx, log)
	if err != nil {
		return err
	}
	endTurn := func() {}
	if a.phase() != api.StateCreating {
		endTurn = a.awaitTurn(ctx)
	}
	activity, someEnded := link.Activity(), slices.ContainsFunc(link.Commands, (*guestlink.Command).Ended)
	start := a.cfg.Host.Start
	if a.head.DiskOnly() {
		start = a.bootHead
	}
	m, err := start(ctx, machine.Config{
		Store: a.store, From: a.head.Machine, Link: link, Hostname: a.id, Rules: a.rulesOf(a.row), Log: log,
		Ended: func() { a.tell(branch.Settle) },
	})
	if err != nil {
		endTurn()
		return err
	}
	a.workers.Go(func() {
		defer endTurn()
		_ = m.Ready(context.Background()) // whoever needs the guest is told why it failed
	})
	a.capacity.occupy(a.seat, m.Pin)
	a.touch()
	a.log = log
	a.attach(m, do.VM, activity)
	a.enforce() // the org's rules may have changed meanwhile
	if someEnded {
		a.tell(branch.Settle)
	}
	if do.Then == "" {
		return nil
	}
	u := catalog.Update{Branch: a.row}
	u.Branch.State = do.Then
	if err := a.write(ctx, u); err != nil {
		return err
	}
	a.scheduleExpiry(a.row)
	return nil
}

// checkLoad says why no VM may start for the branch now.
func (a *actor) checkLoad() error {
	if a.stopping.Load() {
		return ErrStopping
	}
	if err := context.Cause(a.life); err != nil {
		return err
	}
	if err := a.checkPlace(a.row.Region); err != nil {
		return err
	}
	if a.row.Damaged {
		return api.Errorf(api.CodeStoreDamaged, "the record of branch %s is damaged, and its settings are lost", a.id).
			WithHint("Its commits may be whole: run `ramet fork %s`, and release it.", a.id)
	}
	return a.checkStorage()
}

// prepareHead gives the branch the head from which its next VM starts.
func (a *actor) prepareHead(ctx context.Context) error {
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
	return a.finishRecovery(ctx)
}

// takeSeat gets the branch a place in admission, unless it has kept one.
func (a *actor) takeSeat(ctx context.Context) error {
	if a.seat != nil {
		return nil
	}
	if err := a.updateBudget(ctx); err != nil {
		return err
	}
	seats, err := a.capacity.reserve(&a.budget, a.head.Shape, 1)
	if err != nil {
		return err
	}
	a.seat = seats[0]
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

// linkOf returns the link of the next VM to start from a machine.
func (o *Org) linkOf(m catalog.Machine) (guestlink.State, error) {
	if m.DiskOnly() {
		return guestlink.NewState(), nil
	}
	data, err := o.store.ReadAll(m.Link)
	if err != nil {
		return guestlink.State{}, err
	}
	return guestlink.ParseState(data)
}

// linkAt is linkOf for a commit, without the commands that must not run on from it.
func (o *Org) linkAt(c catalog.Commit) (guestlink.State, error) {
	link, err := o.linkOf(c.Machine)
	for _, id := range c.Interrupted {
		link.Abandon(id)
	}
	return link, err
}

// prepareLink returns the head's link, once the catalog has exactly its commands as running.
func (a *actor) prepareLink(ctx context.Context, log *output.Log) (link guestlink.State, err error) {
	if link, err = a.linkAt(a.head); err != nil {
		return link, err
	}
	u := catalog.Update{Branch: a.row}
	u.Branch.Reason, u.Branch.PutToSleep = "", false
	a.commands = map[string]catalog.Exec{}
	if a.phase() == api.StateCreating {
		// The commands come from the branch that this one forks. They go on under their ids,
		// but without their keys and rollbacks, which belong to the calls that started them.
		for _, c := range link.Commands {
			c.AfterSeq = min(c.AfterSeq, log.Head())
			u.Execs = append(u.Execs, execOf(a.id, *c))
		}
		if len(u.Execs) == 0 {
			return link, nil
		}
	} else if u.Execs, err = a.reconcile(ctx, &link, log); err != nil {
		return link, err
	}
	return link, a.save(ctx, u)
}

// reconcile makes a link agree with what callers were told, and returns the rows that must change to
// agree with the link.
func (a *actor) reconcile(ctx context.Context, link *guestlink.State, log *output.Log) (changed []catalog.Exec, err error) {
	running, err := a.execs(ctx, true)
	if err != nil {
		return nil, err
	}
	for _, e := range running {
		if why := whyItCannotGoOn(e, *link, errNotSaved); why != nil {
			changed = append(changed, interrupted(e, why, log.Head()))
			link.Abandon(e.ID)
		} else {
			a.commands[e.ID] = e
		}
	}
	for _, c := range slices.Clone(link.Commands) {
		if _, goesOn := a.commands[c.ID]; goesOn {
			continue
		}
		switch _, err := a.findExec(ctx, c.ID); {
		case err == nil: // it was reported as ended, which is final
			link.Abandon(c.ID)
		case api.CodeOf(err) == api.CodeNotFound: // it came with an import
			changed = append(changed, execOf(a.id, *c))
		default:
			return nil, err
		}
	}
	expectOutputAgain(link, log, a.head.OutputSeq)
	return changed, nil
}

// expectOutputAgain tells a link of the frames that were printed after it was stored, so that it
// counts them as work and drops them when they are printed again.
func expectOutputAgain(link *guestlink.State, log *output.Log, stored uint64) {
	type source struct {
		exec   string
		stream api.Stream
	}
	full := map[source]bool{}
	for last := log.Head(); stored < last && len(link.Commands) > 0; {
		frames, err := log.Read(stored+1, last)
		if err != nil {
			// Any caller may have printed the remaining frames, so nobody may undo them.
			link.Work++
			return
		}
		for _, frame := range frames {
			from := source{frame.ExecID, frame.Stream}
			if full[from] {
				// The link has no room for more of this stream, but the frame still counts as work.
				frame.Data = nil
			}
			full[from] = !link.ExpectAgain(frame)
			stored = frame.Seq
		}
	}
}
