package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/catalog"
)

// Race runs commands on forks of a branch, and makes the first to succeed its head.
func (o *Org) Race(ctx context.Context, ref string, req api.RaceRequest) (race api.Race, err error) {
	a, forks, from, err := o.beginTrials(ctx, ref, withNetwork, req.Commands...)
	if err != nil {
		return race, err
	}
	defer a.done()
	race.Trials = make([]api.Trial, len(forks))
	lost, decide := context.WithCancel(context.Background())
	defer decide()
	var first sync.Once
	var runners sync.WaitGroup
	for i, fork := range forks {
		runners.Go(func() {
			trial, err := fork.try(ctx, lost, req.Commands[i], trialOutputBytes)
			won := false
			if err != nil {
				trial.Error = Explain(err)
			} else if *trial.Commit.ExitCode == 0 {
				first.Do(func() { race.Winner, won = &i, true })
				decide()
			}
			if race.Trials[i] = trial; !won {
				fork.shelve(ctx)
			}
		})
	}
	if runners.Wait(); race.Winner == nil {
		return race, context.Cause(ctx)
	}
	fork, trial := forks[*race.Winner], &race.Trials[*race.Winner]
	if err = cmp.Or(awaitCaller(ctx), context.Cause(ctx)); err == nil { // one who left wants no winner
		err = a.ask(context.WithoutCancel(ctx), branch.Configure, &task{serve: func(ctx context.Context) error { return a.crown(ctx, from, fork, trial.Commit) }})
	}
	if err != nil {
		fork.shelve(ctx)
		return race, fmt.Errorf("command %d won with commit %s, which did not become the head: %w", *race.Winner+1, trial.Commit.ID, err)
	}
	fork.drop(ctx)
	return race, nil
}

// crown makes a commit of fork, with its output, the branch's next. It sets won to that.
func (a *actor) crown(ctx context.Context, from *stage, fork *actor, won *api.Commit) error {
	log, err := a.ownLog(ctx)
	if err == nil {
		err = a.checkUnused(ctx, from)
	}
	if err != nil {
		return err
	}
	c, held, err := a.holdCommit(ctx, won.ID)
	if err != nil {
		return err
	}
	defer held.release()
	exec, err := fork.findExec(ctx, c.ExecID)
	if err != nil {
		return err
	}
	row := fork.now().row
	printed, err := (&Output{org: a.Org, after: row.BaseSeq, last: c.OutputSeq}).open(ctx, row, c.OutputSeq)
	if err != nil {
		return err
	}
	defer printed.Close()
	c.AfterSeq = log.Head()
	if _, err = printed.Stream(ctx, 0, false, func(frames []api.Frame) error {
		for _, f := range frames {
			log.AppendFrame(f)
		}
		return log.Sync()
	}); err != nil {
		return err
	}
	c.OutputSeq, c.Raced = log.Head(), true
	u := catalog.Update{Branch: a.row}
	if err = log.Sync(); err == nil {
		err = a.leap(ctx, &u, a.head, c)
	}
	if err != nil {
		return err
	}
	exec.Branch, exec.CommitID, exec.AfterSeq, exec.LastSeq = a.id, u.Leap.ID, c.AfterSeq, c.OutputSeq
	u.Execs = append(u.Execs, exec)
	if err := a.save(ctx, u); err != nil {
		return err
	}
	a.head, *won = *u.Leap, a.commitView(*u.Leap, nil)
	if old := a.machine; old != nil {
		a.dropMachine()
		a.replace(ctx, old)
	} else {
		a.restLog(ctx)
	}
	return nil
}

// checkUnused fails if the branch was given work since a stage was taken of it,
// which a fork of the stage would lack.
func (a *actor) checkUnused(ctx context.Context, since *stage) error {
	moved := api.Errorf(api.CodeHeadMoved, "branch %s was given other work during the race", a.id).WithHint("Fork the winner's commit, or race again.")
	isNew := func(e catalog.Exec) bool { return e.StartedAt.After(since.at) }
	running, err := a.execs(ctx, true)
	if slices.ContainsFunc(running, isNew) || a.fed.Load() != since.fed {
		return moved
	}
	for c := a.head; err == nil && c.ID != since.commit.ID; c, err = a.catalog.Commit(ctx, c.Parent) {
		if slices.Contains([]api.Kind{api.KindHibernate, api.KindManual, api.KindCheckpoint}, c.Kind) {
			continue
		}
		if e, err := a.findExec(ctx, c.ExecID); err != nil || isNew(e) || c.Raced {
			return moved
		}
	}
	return err
}
