package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// Race runs commands on forks of a branch, and makes the first to succeed its head.
func (o *Org) Race(ctx context.Context, ref string, req api.RaceRequest) (race api.Race, err error) {
	a, forks, from, err := o.beginTrials(ctx, ref, withNetwork, true, req.Commands...)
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
				fork.releaseKeepingCommits(ctx)
			}
		})
	}
	if runners.Wait(); race.Winner == nil {
		return race, context.Cause(ctx)
	}
	fork, trial := forks[*race.Winner], &race.Trials[*race.Winner]
	if err = cmp.Or(awaitCaller(ctx), context.Cause(ctx)); err == nil { // one who left wants no winner
		err = a.ask(context.WithoutCancel(ctx), branch.Configure, &task{serve: func(ctx context.Context) error { return a.keepWinner(ctx, from, fork, trial.Commit) }})
	}
	if err != nil {
		fork.releaseKeepingCommits(ctx)
		return race, fmt.Errorf("command %d won with commit %s, which did not become the head: %w", *race.Winner+1, trial.Commit.ID, err)
	}
	fork.drop(ctx)
	return race, nil
}

// keepWinner makes a commit of fork, with its output, the branch's next. It sets won to the new commit.
func (a *actor) keepWinner(ctx context.Context, from *stage, fork *actor, won *api.Commit) (err error) {
	defer func() {
		if errors.Is(err, errHeadMoved) {
			err = errHeadMoved.WithHint("All work is kept. Fork the winner's commit, or race again.")
		}
	}()
	if a.machine == nil {
		if err := a.finishRecovery(ctx); err != nil {
			return err
		}
	}
	log, err := a.ownLog(ctx)
	if err != nil {
		return err
	}
	c, held, err := a.holdCommit(ctx, won.ID)
	if err != nil {
		return err
	}
	defer held.release()
	ended, err := a.endedIn(ctx, fork, c)
	if err != nil {
		return err
	}
	thaw, err := a.freezeIfUnused(ctx, from.commit.ID, from.baseline)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			thaw()
		}
	}()

	c.AfterSeq = log.Head()
	if err := a.copyOutput(ctx, fork, c.OutputSeq, log); err != nil {
		return err
	}
	c.OutputSeq, c.Raced = log.Head(), true
	u := catalog.Update{Branch: a.row}
	a.appendCommit(&u, c)
	for _, e := range ended {
		if e.ID == c.ExecID {
			e.AfterSeq = c.AfterSeq
		}
		e.Branch, e.CommitID, e.LastSeq = a.id, u.Commit.ID, c.OutputSeq
		u.Execs = append(u.Execs, e)
	}
	if err := a.save(ctx, u); err != nil {
		return err
	}
	*won = a.commitView(a.head, nil)
	a.report.HeadReplaced = true
	if a.machine == nil {
		a.restLog(ctx)
	}
	return nil
}

// endedIn returns the results that a winning commit brings to the branch: that of its own command,
// and those of the branch's waiting commands to which that has put an end.
func (a *actor) endedIn(ctx context.Context, fork *actor, c catalog.Commit) ([]catalog.Exec, error) {
	winner, err := fork.findExec(ctx, c.ExecID)
	if err != nil {
		return nil, err
	}
	ended, err := a.commandsMissingFrom(ctx, c)
	if err != nil {
		return nil, err
	}
	for i := range ended {
		e := &ended[i]
		there, err := fork.findExec(ctx, e.ID)
		if err != nil && api.CodeOf(err) != api.CodeNotFound {
			return nil, err
		}
		if there.State != api.ExecDone || e.UndoTo != "" {
			return nil, errHeadMoved
		}
		e.State, e.Outcome, e.EndedAt, e.PID = there.State, there.Outcome, there.EndedAt, there.PID
	}
	return append(ended, winner), nil
}

// copyOutput appends to log what a fork has printed, up to the frame last.
func (a *actor) copyOutput(ctx context.Context, fork *actor, last uint64, log *output.Log) error {
	row := fork.now().row
	printed, err := (&Output{org: a.Org, after: row.BaseSeq, last: last}).open(ctx, row, last)
	if err != nil {
		return err
	}
	defer printed.Close()
	_, err = printed.Stream(context.WithoutCancel(ctx), 0, false, func(frames []api.Frame) error {
		for _, f := range frames {
			log.AppendFrame(f)
		}
		return log.Sync()
	})
	if err != nil {
		return err
	}
	return log.Sync() // what the branch itself printed comes before
}
