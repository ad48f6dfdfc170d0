package history

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/validate"
)

// A trial is one command that runs on a throwaway fork: a dry run, a racer, or a bisection's check.

const (
	// trialOutputBytes is how much of the end of each stream a dry run or a race returns.
	trialOutputBytes = 64 << 10
	// probeOutputBytes is the same for each check of a bisection.
	probeOutputBytes = 4 << 10
)

// trial is a command that is to run on a fork.
type trial struct {
	fork        runner.Throwaway
	command     api.ExecRequest
	outputBytes int
	// calledOff ends if the command is no longer wanted, which kills it.
	calledOff context.Context
}

// run runs a trial to its end.
func (h *History) run(ctx context.Context, t trial) (result api.Trial, err error) {
	fork := t.fork.ID()
	exec, err := h.cfg.Execs.Start(ctx, fork, t.command, "")
	if err != nil {
		return result, err
	}
	out, err := h.cfg.Streams.ExecOutput(ctx, fork, exec.ID)
	if err != nil {
		return result, err
	}
	defer out.Close()

	killed := make(chan struct{})
	stopWatching := context.AfterFunc(t.calledOff, func() {
		defer close(killed)
		// This fails if the command has just ended by itself.
		_ = h.cfg.Execs.Signal(ctx, fork, exec.ID, "KILL")
	})
	printed := outputTails{limit: t.outputBytes, byStream: map[api.Stream][]byte{}}
	final, err := out.Stream(ctx, 0, true, printed.add)
	if !stopWatching() {
		<-killed
	}
	result.Stdout = printed.text(api.Stdout)
	result.Stderr = printed.text(api.Stderr)
	result.Truncated = printed.truncated
	if err != nil {
		return result, err
	}
	if final.Error != nil {
		return result, final.Error
	}
	commit, err := h.cfg.Repo.DescribeCommit(ctx, final.CommitID)
	if err != nil {
		return result, err
	}
	repo.MarkVia(&commit, t.fork.Via)
	result.Commit = &commit
	result.Cancelled = t.calledOff.Err() != nil && final.Signal == "SIGKILL"
	return result, nil
}

// outputTails keeps the last bytes of each stream of a command.
type outputTails struct {
	limit     int
	byStream  map[api.Stream][]byte
	truncated bool
}

func (o *outputTails) add(frames []api.Frame) error {
	for _, frame := range frames {
		tail := append(o.byStream[frame.Stream], frame.Data...)
		if len(tail) > o.limit {
			tail = tail[len(tail)-o.limit:]
			o.truncated = true
		}
		o.byStream[frame.Stream] = tail
	}
	return nil
}

func (o *outputTails) text(stream api.Stream) string {
	return validUTF8(string(o.byStream[stream]))
}

// Try runs a command on a fork of a branch as it is now, and leaves the branch alone. The fork's
// commit stays until it is collected. It is DryRun without the diff.
func (h *History) Try(ctx context.Context, ref string, req api.DryRunRequest) (api.Trial, error) {
	if err := validate.Trial(req.ExecRequest); err != nil {
		return api.Trial{}, err
	}
	round, err := h.cfg.Trials.ForkBranch(ctx, ref, runner.TrialOptions{Count: 1, Online: req.AllowNetwork})
	if err != nil {
		return api.Trial{}, err
	}
	round.Close()
	fork := round.Forks[0]
	defer fork.Release(ctx)
	return h.run(ctx, trial{fork: fork, command: req.ExecRequest, outputBytes: trialOutputBytes, calledOff: context.Background()})
}

// Probe runs a bisection's check on a fork of a commit. It leaves nothing, not even the commit that it
// describes. The fork inherits its settings from the branch that ref starts from.
func (h *History) Probe(ctx context.Context, ref, commit string, req api.BisectRequest) (api.Trial, error) {
	fork, err := h.cfg.Trials.ForkCommit(ctx, ref, commit, req.AllowNetwork)
	if err != nil {
		return api.Trial{}, err
	}
	defer fork.Drop(ctx)
	return h.run(ctx, trial{fork: fork, command: req.Check, outputBytes: probeOutputBytes, calledOff: context.Background()})
}
