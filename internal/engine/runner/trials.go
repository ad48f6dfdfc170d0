package runner

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/record"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// Trials makes the throwaway forks on which package history tries commands. Nobody is told of such a
// fork, and it does not outlive a crash. Trials is safe for concurrent use.
type Trials struct{ runner *Runner }

// NewTrials returns the Trials of a Runner.
func NewTrials(r *Runner) *Trials { return &Trials{runner: r} }

// TrialOptions says which forks a Round has.
type TrialOptions struct {
	Count int
	// Online gives the forks their branch's network. Otherwise they have none.
	Online bool
	// MayWin says that a fork's commit may become the branch's next step, through KeepWinner.
	MayWin bool
}

// Throwaway is a throwaway fork. Its owner must end it with Drop or Release.
type Throwaway struct {
	actor *actor
	// Via is the id of the branch whose settings the fork has.
	Via string
}

// ID returns the fork's id as a branch.
func (f Throwaway) ID() string { return f.actor.id }

// Drop ends the fork, and leaves nothing of it.
func (f Throwaway) Drop(ctx context.Context) {
	defer f.actor.done()
	f.actor.discard(ctx)
}

// Release ends the fork, and keeps its commits until they are collected.
func (f Throwaway) Release(ctx context.Context) {
	defer f.actor.done()
	if err := f.actor.ask(context.WithoutCancel(ctx), branch.ForceRelease, nil); err != nil {
		f.actor.logger.Error("cannot release a throwaway fork", "error", err)
	}
}

// Round is throwaway forks of a branch as it was at one moment. It must be closed.
type Round struct {
	Forks []Throwaway

	branch   *actor
	from     repo.Target        // The branch and its head at that moment.
	baseline guestlink.Baseline // What the branch's callers had done by then.
}

// Close gives up the branch. It does not end the forks.
func (r *Round) Close() { r.branch.done() }

// ForkBranch starts forks of a branch as it is now. It does not wake the branch. It spends the call's
// idempotency key, since commands are about to run.
func (t *Trials) ForkBranch(ctx context.Context, ref string, opts TrialOptions) (_ *Round, err error) {
	a, err := t.runner.findLiving(ctx, ref)
	if err != nil {
		return nil, err
	}
	round := &Round{branch: a}
	defer func() {
		if err != nil {
			for _, fork := range round.Forks {
				fork.Drop(ctx)
			}
			round.Close()
		}
	}()
	var held repo.Holds
	defer held.Release()
	var uncommitted *machine.Commit
	err = a.exclusively(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
		uncommitted, err = round.capture(ctx, opts.MayWin, &held)
		return err
	})
	if err != nil {
		return nil, err
	}
	if round.Forks, err = t.fork(ctx, round.from, uncommitted, opts); err != nil {
		return nil, err
	}
	if err := idempotency.Spend(ctx); err != nil {
		return nil, err
	}
	return round, nil
}

// capture sets where the round starts from, and runs as an action. If the branch's machine has moved
// on from its head, it returns a copy of that machine, whose volumes it adds to held.
func (r *Round) capture(ctx context.Context, mayWin bool, held *repo.Holds) (uncommitted *machine.Commit, err error) {
	a := r.branch
	if a.machine == nil {
		return nil, r.captureHibernated(ctx)
	}
	r.baseline = a.machine.Link().Baseline(ctx)
	if mayWin {
		if err := a.committer.checkpointBeforeStep(ctx); err != nil {
			return nil, err
		}
	}
	r.from = repo.Target{Commit: a.record.Head(), Via: a.record.Row()}
	if a.headIsCurrent() {
		return nil, nil
	}
	copied, err := a.committer.copyMachine(ctx, held)
	return &copied, err
}

func (r *Round) captureHibernated(ctx context.Context) error {
	a := r.branch
	if err := a.finishRecovery(ctx); err != nil {
		return err
	}
	// Opening the log also reads the head.
	if _, err := a.record.OpenLog(ctx); err != nil {
		return err
	}
	link, err := a.repo.LinkAt(a.record.Head())
	if err != nil {
		return err
	}
	r.from = repo.Target{Commit: a.record.Head(), Via: a.record.Row()}
	r.baseline = link.Baseline()
	return nil
}

// ForkCommit starts one fork of a commit. The fork inherits its settings from the branch that ref starts from.
func (t *Trials) ForkCommit(ctx context.Context, ref, commit string, online bool) (Throwaway, error) {
	r := t.runner.repo
	from, err := r.Resolve(ctx, ref)
	if err != nil {
		return Throwaway{}, err
	}
	if from.Commit, err = r.Catalog.Commit(ctx, commit); err != nil {
		return Throwaway{}, fault.OfCommit(err, commit)
	}
	forks, err := t.fork(ctx, from, nil, TrialOptions{Count: 1, Online: online})
	if err != nil {
		return Throwaway{}, err
	}
	return forks[0], nil
}

// fork starts throwaway forks of a commit. If uncommitted is not nil, each starts with a checkpoint
// of its own that has that machine.
func (t *Trials) fork(
	ctx context.Context,
	from repo.Target,
	uncommitted *machine.Commit,
	opts TrialOptions,
) (forks []Throwaway, err error) {
	// An expired commit is refused later, with an error that says so.
	if err := t.runner.cfg.Booter.CanStart(from.Commit.Machine); err != nil && !from.Commit.Expired {
		return nil, err
	}
	plan := creation{keep: func(a *actor) {
		a.retain()
		forks = append(forks, Throwaway{actor: a, Via: from.Via.ID})
	}}
	if uncommitted != nil {
		plan.prelude = func(ctx context.Context, fork *record.Record) error {
			return fork.WriteFirstCommit(ctx, from.Commit, commitOf(api.KindCheckpoint, *uncommitted, ""))
		}
	}
	for range opts.Count {
		row := from.NewChild(api.BranchOptions{}, api.EventForked)
		row.TrialOf = sandboxOf(from.Via)
		row.Offline = !opts.Online
		plan.rows = append(plan.rows, row)
	}
	_, err = t.runner.create(idempotency.WithoutKey(ctx), plan)
	return forks, err
}
