package history

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/validate"
)

// Race runs each command on its own fork of a branch. The first to succeed becomes the branch's next
// step, and the others are killed.
func (h *History) Race(ctx context.Context, ref string, req api.RaceRequest) (api.Race, error) {
	for _, command := range req.Commands {
		if err := validate.Trial(command); err != nil {
			return api.Race{}, err
		}
	}
	// The forks have the network, since the winner becomes a real step.
	round, err := h.cfg.Trials.ForkBranch(ctx, ref, runner.TrialOptions{Count: len(req.Commands), Online: true, MayWin: true})
	if err != nil {
		return api.Race{}, err
	}
	defer round.Close()
	race := h.runRacers(ctx, round.Forks, req.Commands)
	if race.Winner == nil {
		return race, context.Cause(ctx)
	}

	fork := round.Forks[*race.Winner]
	won := race.Trials[*race.Winner].Commit
	kept, err := keepWinner(ctx, round, fork, won.ID)
	if err != nil {
		fork.Release(ctx)
		return race, fmt.Errorf("command %d won with commit %s, which did not become the head: %w", *race.Winner+1, won.ID, err)
	}
	*won = kept
	fork.Drop(ctx)
	return race, nil
}

// runRacers returns once every command has ended. It releases every fork but the winner's.
func (h *History) runRacers(ctx context.Context, forks []runner.Throwaway, commands []api.ExecRequest) api.Race {
	race := api.Race{Trials: make([]api.Trial, len(forks))}
	decided, decide := context.WithCancel(context.Background())
	defer decide()
	var hasWinner atomic.Bool
	var racers sync.WaitGroup
	for i, fork := range forks {
		racers.Go(func() {
			result, err := h.run(ctx, trial{fork: fork, command: commands[i], outputBytes: trialOutputBytes, calledOff: decided})
			if err != nil {
				result.Error = fault.Explain(err)
			}
			race.Trials[i] = result
			succeeded := err == nil && *result.Commit.ExitCode == 0
			if succeeded && hasWinner.CompareAndSwap(false, true) {
				race.Winner = &i
				decide()
			} else {
				fork.Release(ctx)
			}
		})
	}
	racers.Wait()
	return race
}

// keepWinner changes the branch only for a caller who is still there to learn of it.
func keepWinner(ctx context.Context, round *runner.Round, fork runner.Throwaway, commit string) (api.Commit, error) {
	if err := idempotency.AwaitCaller(ctx); err != nil {
		return api.Commit{}, err
	}
	if err := context.Cause(ctx); err != nil {
		return api.Commit{}, err
	}
	return round.KeepWinner(ctx, fork, commit)
}
