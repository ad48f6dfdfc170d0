package engine

import (
	"cmp"
	"context"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// docs/limits.md states these.
const (
	trialOutputBytes = 64 << 10
	probeOutputBytes = 4 << 10
)

// CheckTrial refuses a command that cannot run on a throwaway fork.
func CheckTrial(req api.ExecRequest) error {
	if req.Stdin || req.Terminal != nil || req.Shell || req.RollbackOnFailure {
		return invalid("a command on a throwaway fork has no input, terminal or rollback").WithHint("Fork the branch, and run it there.")
	}
	return checkExec(req, "")
}

// trialNetwork says whether throwaway forks have their branch's network.
type trialNetwork bool

// withNetwork is for a race, whose winner becomes a real step of the branch.
const withNetwork trialNetwork = true

// throwaways starts forks of a stage, each of which the caller must drop or release.
func (o *Org) throwaways(ctx context.Context, s *stage, count int, online trialNetwork) ([]*actor, error) {
	if err := o.canStart(s.commit.Machine); err != nil && !s.commit.Expired {
		return nil, err
	}
	var how creation
	if s.live != nil {
		how.prelude = func(ctx context.Context, a *actor) error {
			return a.addMachine(ctx, api.KindCheckpoint, s.commit, *s.live, "")
		}
	}
	rows := make([]catalog.Branch, count)
	for i := range rows {
		rows[i] = s.child(api.BranchOptions{}, api.EventForked)
		rows[i].TrialOf = cmp.Or(s.via.TrialOf, s.via.Sandbox)
		rows[i].Offline = !bool(online)
	}
	forks := make([]*actor, 0, count)
	how.adopt = func(a *actor) {
		a.addUser(1)
		forks = append(forks, a)
	}
	_, err := o.create(withReceipt(ctx, context.Background()), how, rows...) // the call's receipt is not about these
	return forks, err
}

// try runs a command to its end. It kills it when lost ends.
func (a *actor) try(ctx, lost context.Context, req api.ExecRequest, outputBytes int) (trial api.Trial, err error) {
	exec, err := a.StartExec(ctx, a.id, req, "")
	if err != nil {
		return trial, err
	}
	out, err := a.ExecOutput(ctx, a.id, exec.ID)
	if err != nil {
		return trial, err
	}
	defer out.Close()
	killed := make(chan struct{})
	spare := context.AfterFunc(lost, func() {
		defer close(killed)
		_ = a.Signal(ctx, a.id, exec.ID, "KILL") // it may have just ended
	})
	tails := map[api.Stream][]byte{}
	final, err := out.Stream(ctx, 0, true, func(frames []api.Frame) error {
		for _, f := range frames {
			tail := append(tails[f.Stream], f.Data...)
			trial.Truncated = trial.Truncated || len(tail) > outputBytes
			tails[f.Stream] = tail[max(0, len(tail)-outputBytes):]
		}
		return nil
	})
	if !spare() {
		<-killed
	}
	trial.Stdout, trial.Stderr = strings.ToValidUTF8(string(tails[api.Stdout]), "\uFFFD"), strings.ToValidUTF8(string(tails[api.Stderr]), "\uFFFD")
	switch {
	case err != nil:
		return trial, err
	case final.Error != nil:
		return trial, final.Error
	}
	c, err := a.catalog.Commit(ctx, final.CommitID)
	if err == nil {
		trial.Commit, trial.Cancelled = new(a.commitView(c, nil)), lost.Err() != nil && final.Signal == "SIGKILL"
	}
	return trial, err
}

// Probe runs a bisection's check on a fork of a commit, and leaves nothing, not even the
// commit that it describes. The fork inherits from the branch that ref starts from.
func (o *Org) Probe(ctx context.Context, ref, commit string, req api.BisectRequest) (api.Trial, error) {
	var s stage
	var err error
	if s.target, err = o.resolve(ctx, ref); err == nil {
		s.commit, err = o.catalog.Commit(ctx, commit)
	}
	if err != nil {
		return api.Trial{}, explainNaming(err, "", commit)
	}
	forks, err := o.throwaways(ctx, &s, 1, trialNetwork(req.AllowNetwork))
	if err != nil {
		return api.Trial{}, err
	}
	defer forks[0].drop(ctx)
	return forks[0].try(ctx, context.Background(), req.Check, probeOutputBytes)
}

// DryRun runs a command on a fork of a branch as it is now, and leaves the branch alone.
func (o *Org) DryRun(ctx context.Context, ref string, req api.DryRunRequest) (api.Trial, error) {
	a, forks, _, err := o.beginTrials(ctx, ref, trialNetwork(req.AllowNetwork), false, req.ExecRequest)
	if err != nil {
		return api.Trial{}, err
	}
	a.done()
	defer forks[0].releaseKeepingCommits(ctx)
	return forks[0].try(ctx, context.Background(), req.ExecRequest, trialOutputBytes)
}

// beginTrials returns a branch's actor, and a fork of it for each command.
func (o *Org) beginTrials(ctx context.Context, ref string, online trialNetwork, mayBecomeStep bool, commands ...api.ExecRequest) (_ *actor, forks []*actor, _ *stage, err error) {
	for _, req := range commands {
		if err := CheckTrial(req); err != nil {
			return nil, nil, nil, err
		}
	}
	a, err := o.living(ctx, ref)
	if err != nil {
		return nil, nil, nil, err
	}
	s, err := a.stage(ctx, mayBecomeStep)
	defer s.close()
	if err == nil {
		forks, err = o.throwaways(ctx, s, len(commands), online)
	}
	if err == nil {
		err = o.spendKey(ctx)
	}
	if err != nil {
		for _, fork := range forks {
			fork.drop(ctx)
		}
		a.done()
		return nil, nil, nil, err
	}
	return a, forks, s, nil
}
