package runner

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Branches serves users' calls about existing branches. It is safe for concurrent use.
type Branches struct{ runner *Runner }

// NewBranches returns the Branches of a Runner.
func NewBranches(r *Runner) *Branches { return &Branches{runner: r} }

// Get describes a branch, which may be released, or be another host's.
func (b *Branches) Get(ctx context.Context, ref string) (api.Branch, error) {
	a, err := b.runner.find(ctx, ref)
	if errors.Is(err, catalog.ErrNotOwner) {
		row, err := b.runner.repo.FindBranch(ctx, strings.TrimSpace(ref))
		return repo.BranchView(row), fault.OrMissing(err, fault.Released(ref))
	}
	if err != nil {
		return api.Branch{}, err
	}
	defer a.done()
	return a.describe(), nil
}

// List lists the branches that have all of the given labels, and are in the given state. An empty
// state stands for all that are not released.
func (b *Branches) List(ctx context.Context, state api.State, labels map[string]string) ([]api.Branch, error) {
	rows, err := b.runner.repo.Catalog.Branches(ctx, state == api.StateReleased)
	branches := []api.Branch{}
	for _, stored := range rows {
		row := b.runner.WithLiveState(stored)
		if !row.IsBuildStep && (state == "" || row.State == state) && repo.HasAll(row.Labels, labels) {
			branches = append(branches, repo.BranchView(row))
		}
	}
	return branches, err
}

// ChangeState suspends, resumes, hibernates or releases a branch.
func (b *Branches) ChangeState(ctx context.Context, ref string, verb branch.Verb) (api.Branch, error) {
	return b.runner.ChangeStateHere(ctx, ref, verb)
}

// Update changes a branch's policies, and does not wake it.
func (b *Branches) Update(ctx context.Context, ref string, policies api.Policies) (api.Branch, error) {
	return b.runner.ChangeRow(ctx, ref, func(row *catalog.Branch) error { return repo.ApplyPolicies(row, policies) })
}

// Commit commits a branch as it is now.
func (b *Branches) Commit(ctx context.Context, ref string, req api.CommitRequest) (api.Commit, error) {
	a, err := b.runner.findLiving(ctx, ref)
	if err != nil {
		return api.Commit{}, err
	}
	defer a.done()
	if err := validate.Metadata(req.Metadata); err != nil {
		return api.Commit{}, err
	}
	// A disk that is nearly full is no reason to refuse, since a commit saves work that is already done.
	if err := b.runner.cfg.Budget.CheckStorageQuota(); err != nil {
		return api.Commit{}, err
	}
	t := &task{message: req.Message, metadata: req.Metadata}
	if err := a.ask(context.WithoutCancel(ctx), branch.Commit, t); err != nil {
		return api.Commit{}, err
	}
	return a.repo.CommitView(t.commit), nil
}

// Resize grows a branch's machine while it runs, and commits it.
func (b *Branches) Resize(ctx context.Context, ref string, req api.ResizeRequest) (api.Branch, error) {
	a, err := b.runner.findLiving(ctx, ref)
	if err != nil {
		return api.Branch{}, err
	}
	defer a.done()
	// A request that can never succeed does not wake the branch.
	if _, err := sizing.Grow(a.view().row.Shape, 0, req); err != nil {
		return api.Branch{}, err
	}
	err = a.withMachine(ctx, func(ctx context.Context) error {
		was, timesGrown := a.machine.Shape()
		shape, err := sizing.Grow(was, timesGrown, req)
		if err != nil || shape == a.record.Row().Shape {
			return err
		}
		if err := a.committer.checkpointBeforeStep(ctx); err != nil {
			return err
		}
		if err := a.seat.Grow(ctx, shape); err != nil {
			return err
		}
		if err := a.machine.Grow(ctx, shape); err != nil {
			return err
		}
		return a.committer.commit(ctx, catalog.Commit{Kind: api.KindResize}, commitOptions{})
	})
	return a.describe(), err
}

// Refusals lists the latest connections that a branch's VM was refused. A hibernated branch has none.
func (b *Branches) Refusals(ctx context.Context, ref string) ([]api.Refusal, error) {
	_, m, err := b.runner.Peek(ctx, ref)
	if err != nil {
		return nil, err
	}
	refusals := []api.Refusal{}
	if m != nil {
		refusals = append(refusals, m.Network().Refusals(time.Time{})...)
	}
	return refusals, nil
}
