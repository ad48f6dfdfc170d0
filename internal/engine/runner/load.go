package runner

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/record"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// loader carries out the action branch.Load or branch.Replace: it starts a branch's VM from its head.
type loader struct {
	actor  *actor
	record *record.Record
	do     branch.Do
	log    *output.Log // The branch's output, once the head is prepared.
}

func newLoader(a *actor, do branch.Do) *loader { return &loader{actor: a, record: a.record, do: do} }

// run leaves the branch without a VM if it fails.
func (l *loader) run(ctx context.Context) error {
	a := l.actor
	err := l.startMachine(ctx)
	if err == nil {
		return nil
	}
	a.dropMachine()
	if a.phase() != api.StateCreating {
		l.record.CloseLog(ctx)
		if row := l.record.Row(); row.State != api.StateHibernated {
			// The row says that the branch runs, so its users are told why it does not.
			row.Reason = fault.Explain(a.explainRefusal(a.nameHeadIfDamaged(err))).Message
			l.record.Postpone(row)
		}
	}
	a.report.Unbootable = l.record.Head().Unbooted && machine.Crashed(err)
	return err
}

func (l *loader) startMachine(ctx context.Context) error {
	a := l.actor
	if err := l.checkMayStart(); err != nil {
		return err
	}
	a.forcedSleep.Store(nil)
	if err := l.prepareHead(ctx); err != nil {
		return err
	}
	log, err := l.record.OpenLog(ctx)
	if err != nil {
		return err
	}
	l.log = log
	if err := a.runner.cfg.Booter.CanStart(l.record.Head().Machine); err != nil {
		return err
	}
	if err := l.takeSeat(ctx); err != nil {
		return err
	}
	link, err := l.prepareLink(ctx)
	if err != nil {
		return err
	}
	// The VM takes the link over, so these are read before it starts.
	atHead := link.Activity()
	someEnded := slices.ContainsFunc(link.Commands, (*guestlink.Command).Ended)
	m, unmounted, err := l.startInTurn(ctx, link)
	if err != nil {
		return err
	}

	a.seat.Occupy(m.Pin)
	a.presence.touch()
	a.log = log
	a.attach(m, l.do.VM, atHead)
	// The org's rules may have changed while the VM started.
	a.enforceRules()
	a.reopenListeners(m)
	if err := a.attachFirstVolumes(ctx); err != nil {
		return err
	}
	if someEnded {
		a.tell(branch.Settle)
	}
	if err := l.finishBoot(ctx, unmounted); err != nil {
		return err
	}
	if l.do.Then == "" {
		return nil
	}
	if err := l.record.WriteInState(ctx, l.do.Then, l.record.NewUpdate()); err != nil {
		return err
	}
	a.runner.notifyChanged(l.record.Row())
	return nil
}

// finishBoot starts the service of a VM that has booted from its disk, or tells its user which volumes it lacks.
func (l *loader) finishBoot(ctx context.Context, unmounted boot.Unmounted) error {
	hasService := l.record.Head().DiskOnly() && l.record.Row().Image.Started
	switch {
	case len(unmounted) > 0:
		return l.actor.writeReason(ctx, unmounted.Summary(hasService))
	case hasService:
		return l.actor.restartService(ctx)
	}
	return nil
}

// startInTurn starts the VM. A wake first waits for its turn, and keeps that until the guest answers.
func (l *loader) startInTurn(ctx context.Context, link guestlink.State) (vmhost.VM, boot.Unmounted, error) {
	a := l.actor
	endTurn := func() {}
	if a.phase() != api.StateCreating {
		endTurn = a.runner.host.AwaitWakeTurn(ctx)
	}
	m, unmounted, err := a.runner.cfg.Booter.Start(ctx, machine.Config{
		Store:    a.repo.Store,
		From:     l.record.Head().Machine,
		Link:     link,
		Hostname: a.id,
		Rules:    a.runner.cfg.Rules.ForBranch(l.record.Row()),
		Log:      l.log,
		Ended:    func() { a.tell(branch.Settle) },
	}, a.seat)
	if err != nil {
		endTurn()
		return nil, nil, err
	}
	a.background(func() {
		defer endTurn()
		// A failure is reported to whoever next needs the guest.
		if err := m.Ready(context.Background()); err == nil {
			// The guest may come from another host or org, and its programs do not wait for a command.
			_ = m.Link().Trust(context.Background(), a.runner.cfg.Trust.Certificates())
		}
	})
	return m, unmounted, nil
}

// checkMayStart says why no VM may start for the branch now.
func (l *loader) checkMayStart() error {
	a := l.actor
	if a.runner.host.Stopping() {
		return fault.ErrStopping
	}
	if err := context.Cause(a.orgContext()); err != nil {
		return err
	}
	if err := a.runner.host.CheckPlace(l.record.Row().Region); err != nil {
		return err
	}
	if l.record.Row().Damaged {
		return api.Errorf(api.CodeStoreDamaged, "the record of branch %s is damaged, and its settings are lost", a.id).
			WithHint("Its commits may be whole: run `ramet fork %s`, and release it.", a.id)
	}
	return a.runner.cfg.Budget.CheckStorage()
}

// prepareHead gives the branch the head from which its next VM starts.
func (l *loader) prepareHead(ctx context.Context) error {
	a := l.actor
	if l.record.Row().Head == "" {
		if err := l.writeRoot(ctx); err != nil {
			return err
		}
	}
	if a.prelude != nil {
		if err := a.prelude(ctx, l.record); err != nil {
			return err
		}
		a.prelude = nil
	}
	return a.finishRecovery(ctx)
}

// writeRoot gives a spawned branch its first commit, which is the machine of its image's template.
func (l *loader) writeRoot(ctx context.Context) error {
	row := l.record.Row()
	use := l.actor.runner.cfg.Templates.Use
	if row.AwaitsService && len(row.Env)+len(l.actor.firstVolumes) > 0 {
		// A service that ran in the template would lack the branch's variables and volumes.
		use = l.actor.runner.cfg.Templates.UseWithoutService
	}
	return use(ctx, row.Image.Name, row.Shape, func(m catalog.Machine, img catalog.Image) error {
		root := catalog.Commit{ID: catalog.CommitID.New(), Branch: l.actor.id, Kind: api.KindSpawn, CreatedAt: time.Now().UTC()}
		root.Machine = m
		row.Base = root.ID
		row.Head = root.ID
		row.Image = img
		return l.record.Write(ctx, catalog.Update{Branch: row, Commit: &root})
	})
}

// takeSeat gets the branch a place on the host, unless it has kept one.
func (l *loader) takeSeat(ctx context.Context) error {
	a := l.actor
	if a.seat != nil {
		return nil
	}
	seats, err := a.runner.cfg.Budget.Reserve(ctx, l.record.Head().Shape, 1)
	if err != nil {
		return err
	}
	a.seat = seats[0]
	return nil
}

// prepareLink returns the head's link, once the catalog has exactly that link's commands as running.
func (l *loader) prepareLink(ctx context.Context) (link guestlink.State, err error) {
	a := l.actor
	if link, err = a.repo.LinkAt(l.record.Head()); err != nil {
		return link, err
	}
	u := l.record.NewUpdate()
	u.Branch.Reason = ""
	u.Branch.PutToSleep = false
	if a.phase() == api.StateCreating {
		l.record.ResetCommands(nil)
		// The commands come from the branch that this one forks. They go on under their ids,
		// but without their keys and rollbacks, which belong to the calls that started them.
		for _, c := range link.Commands {
			c.AfterSeq = min(c.AfterSeq, l.log.Head())
			u.Execs = append(u.Execs, execOf(a.id, *c))
		}
		if len(u.Execs) == 0 {
			return link, nil
		}
	} else if u.Execs, err = l.reconcile(ctx, &link); err != nil {
		return link, err
	}
	return link, l.record.Write(ctx, u)
}

// reconcile makes a link agree with what callers were told, and returns the rows that must change to
// agree with the link.
func (l *loader) reconcile(ctx context.Context, link *guestlink.State) (changed []catalog.Exec, err error) {
	running, err := l.record.Execs(ctx, api.ExecRunning)
	if err != nil {
		return nil, err
	}
	var goOn []catalog.Exec
	for _, e := range running {
		if why := whyItCannotGoOn(e, *link, errNotSaved); why != nil {
			changed = append(changed, interrupted(e, why, l.log.Head()))
			link.Abandon(e.ID)
		} else {
			goOn = append(goOn, e)
		}
	}
	l.record.ResetCommands(goOn)
	for _, c := range slices.Clone(link.Commands) {
		if _, goesOn := l.record.Command(c.ID); goesOn {
			continue
		}
		switch _, err := l.record.FindExec(ctx, c.ID); {
		case err == nil:
			// The command was reported as ended, which is final.
			link.Abandon(c.ID)
		case api.CodeOf(err) == api.CodeNotFound:
			// The command came with an import, and has no row yet.
			changed = append(changed, execOf(l.actor.id, *c))
		default:
			return nil, err
		}
	}
	expectOutputAgain(link, l.log, l.record.Head().OutputSeq)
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
