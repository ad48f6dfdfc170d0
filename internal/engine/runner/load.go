package runner

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// This file starts a branch's VM from its head. Only actions call it.

// load is the actions branch.Load and branch.Replace.
func (a *actor) load(ctx context.Context, do branch.Do) error {
	err := a.startMachine(ctx, do)
	if err == nil {
		return nil
	}
	a.dropMachine()
	if a.phase() != api.StateCreating {
		a.closeLog(ctx)
		if a.row.State != api.StateHibernated {
			// The row says that the branch runs, so its users are told why it does not.
			row := a.row
			row.Reason = fault.Explain(a.explainRefusal(a.nameHeadIfDamaged(err))).Message
			a.postpone(row)
		}
	}
	a.report.Unbootable = a.head.Unbooted && machine.Crashed(err)
	return err
}

func (a *actor) startMachine(ctx context.Context, do branch.Do) error {
	if err := a.checkMayStart(); err != nil {
		return err
	}
	a.forcedSleep.Store(nil)
	if err := a.prepareHead(ctx); err != nil {
		return err
	}
	log, err := a.openLog(ctx)
	if err != nil {
		return err
	}
	if err := a.runner.cfg.Booter.CanStart(a.head.Machine); err != nil {
		return err
	}
	if err := a.takeSeat(ctx); err != nil {
		return err
	}
	link, err := a.prepareLink(ctx, log)
	if err != nil {
		return err
	}
	// The VM takes the link over, so these are read before it starts.
	atHead := link.Activity()
	someEnded := slices.ContainsFunc(link.Commands, (*guestlink.Command).Ended)
	m, err := a.startInTurn(ctx, link, log)
	if err != nil {
		return err
	}

	a.seat.Occupy(m.Pin)
	a.touch()
	a.log = log
	a.attach(m, do.VM, atHead)
	// The org's rules may have changed while the VM started.
	a.enforceRules()
	if someEnded {
		a.tell(branch.Settle)
	}
	if do.Then == "" {
		return nil
	}
	if err := a.writeInState(ctx, do.Then, catalog.Update{Branch: a.row}); err != nil {
		return err
	}
	a.runner.notifyChanged(a.row)
	return nil
}

// startInTurn starts the VM. A wake first waits for its turn, and keeps that until the guest answers.
func (a *actor) startInTurn(ctx context.Context, link guestlink.State, log *output.Log) (vmhost.VM, error) {
	endTurn := func() {}
	if a.phase() != api.StateCreating {
		endTurn = a.runner.host.AwaitWakeTurn(ctx)
	}
	m, err := a.runner.cfg.Booter.Start(ctx, machine.Config{
		Store:    a.repo.Store,
		From:     a.head.Machine,
		Link:     link,
		Hostname: a.id,
		Rules:    a.runner.cfg.Rules.ForBranch(a.row),
		Log:      log,
		Ended:    func() { a.tell(branch.Settle) },
	}, a.seat)
	if err != nil {
		endTurn()
		return nil, err
	}
	a.background(func() {
		defer endTurn()
		// A failure is reported to whoever next needs the guest.
		_ = m.Ready(context.Background())
	})
	return m, nil
}

// checkMayStart says why no VM may start for the branch now.
func (a *actor) checkMayStart() error {
	if a.runner.host.Stopping() {
		return fault.ErrStopping
	}
	if err := context.Cause(a.orgContext()); err != nil {
		return err
	}
	if err := a.runner.host.CheckPlace(a.row.Region); err != nil {
		return err
	}
	if a.row.Damaged {
		return api.Errorf(api.CodeStoreDamaged, "the record of branch %s is damaged, and its settings are lost", a.id).
			WithHint("Its commits may be whole: run `ramet fork %s`, and release it.", a.id)
	}
	return a.runner.cfg.Budget.CheckStorage()
}

// prepareHead gives the branch the head from which its next VM starts.
func (a *actor) prepareHead(ctx context.Context) error {
	if a.row.Head == "" {
		if err := a.writeRoot(ctx); err != nil {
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

// writeRoot gives a spawned branch its first commit, which is the machine of its image's template.
func (a *actor) writeRoot(ctx context.Context) error {
	return a.runner.cfg.Templates.Use(ctx, a.row.Image.Name, a.row.Shape, func(m catalog.Machine, img catalog.Image) error {
		root := catalog.Commit{ID: catalog.CommitID.New(), Branch: a.id, Kind: api.KindSpawn, CreatedAt: time.Now().UTC()}
		root.Machine = m
		row := a.row
		row.Base = root.ID
		row.Head = root.ID
		row.Image = img
		return a.write(ctx, catalog.Update{Branch: row, Commit: &root})
	})
}

// takeSeat gets the branch a place on the host, unless it has kept one.
func (a *actor) takeSeat(ctx context.Context) error {
	if a.seat != nil {
		return nil
	}
	seats, err := a.runner.cfg.Budget.Reserve(ctx, a.head.Shape, 1)
	if err != nil {
		return err
	}
	a.seat = seats[0]
	return nil
}

// prepareLink returns the head's link, once the catalog has exactly that link's commands as running.
func (a *actor) prepareLink(ctx context.Context, log *output.Log) (link guestlink.State, err error) {
	if link, err = a.repo.LinkAt(a.head); err != nil {
		return link, err
	}
	u := catalog.Update{Branch: a.row}
	u.Branch.Reason = ""
	u.Branch.PutToSleep = false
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
	return link, a.write(ctx, u)
}

// reconcile makes a link agree with what callers were told, and returns the rows that must change to
// agree with the link.
func (a *actor) reconcile(ctx context.Context, link *guestlink.State, log *output.Log) (changed []catalog.Exec, err error) {
	running, err := a.runningExecs(ctx)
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
		case err == nil:
			// The command was reported as ended, which is final.
			link.Abandon(c.ID)
		case api.CodeOf(err) == api.CodeNotFound:
			// The command came with an import, and has no row yet.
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
