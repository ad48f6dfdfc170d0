package runner

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/record"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// MaxForks is how many forks one call may make.
const MaxForks = 256

// Creator serves the calls that make branches: spawn, fork and restore. It is safe for concurrent use.
type Creator struct {
	runner *Runner
	images *boot.Images
}

// NewCreator returns the Creator of a Runner. It pulls into images what a spawn needs.
func NewCreator(r *Runner, images *boot.Images) *Creator { return &Creator{runner: r, images: images} }

// Spawn makes a running branch in a new sandbox, from an image or a tag.
func (c *Creator) Spawn(ctx context.Context, req api.SpawnRequest) (api.Branch, error) {
	r := c.runner
	name := cmp.Or(strings.TrimSpace(req.Image), image.DefaultName)
	if validate.Tag(name) == nil {
		if _, err := r.repo.Catalog.Tag(ctx, name); !errors.Is(err, catalog.ErrNotFound) {
			return c.SpawnFrom(ctx, name, req)
		}
	}
	shape, err := sizing.Complete(req.Shape)
	if err != nil {
		return api.Branch{}, err
	}
	defaults, err := c.images.SpawnDefaults(ctx, name)
	if err != nil {
		return api.Branch{}, err
	}
	if req.Shape.DiskBytes == 0 {
		shape.DiskBytes = max(shape.DiskBytes, defaults.DiskBytes)
	}
	if err := r.cfg.Booter.CanBoot(shape); err != nil {
		return api.Branch{}, err
	}
	row := repo.NewRow(req.BranchOptions, catalog.Branch{})
	row.Image.Name = name
	row.Network = defaults.Network
	row.Shape = shape
	row.Origin = api.EventSpawned
	return onlyBranch(r.create(ctx, creation{
		rows:     []catalog.Branch{row},
		volumes:  req.Volumes,
		policies: req.Policies,
		prepare:  func() error { return c.pullIfMissing(ctx, name, req) },

		// A volume that was mounted under a running service could cover the files that it has open.
		startService: req.Start || defaults.Started && len(req.Volumes) > 0,
	}))
}

func (c *Creator) pullIfMissing(ctx context.Context, name string, req api.SpawnRequest) error {
	needsPull, err := c.images.NeedsPull(ctx, name)
	if err != nil || !needsPull {
		return err
	}
	// A name that is taken is refused now, and not after a long pull.
	if err := c.runner.repo.CheckNameIsFree(ctx, req.Name); err != nil {
		return err
	}
	_, err = c.images.Pull(ctx, api.PullRequest{Reference: name, RegistryAuth: req.RegistryAuth})
	return err
}

// SpawnFrom is Spawn with any ref for its image. It is a fork that leaves the labels behind, and in
// another shape it is a cold fork.
func (c *Creator) SpawnFrom(ctx context.Context, ref string, req api.SpawnRequest) (api.Branch, error) {
	from, err := c.runner.ResolveNow(ctx, ref)
	if err != nil {
		return api.Branch{}, err
	}
	from.Via.Labels = nil
	from.Via.Image.Name = ref
	opts := api.ForkOptions{BranchOptions: req.BranchOptions}
	if req.Shape != (api.Shape{}) {
		// A shape that is impossible goes the cold way too, which says what is wrong with it.
		if shape, err := sizing.Reshape(from.Commit.Shape, req.Shape, false); err != nil || shape != from.Commit.Shape {
			opts.Cold = true
			opts.Shape = req.Shape
		}
	}
	if req.Start && !opts.Cold {
		if err := c.checkServiceGetsSettings(ctx, from, req); err != nil {
			return api.Branch{}, err
		}
	}
	return onlyBranch(c.fork(ctx, from, opts, 1, api.EventSpawned, creation{volumes: req.Volumes, startService: req.Start}))
}

// Fork makes running branches, each in a new sandbox. It makes all of them, or none.
func (c *Creator) Fork(ctx context.Context, req api.ForkRequest) ([]api.Branch, error) {
	count := cmp.Or(req.Count, 1)
	req.Cold = req.Cold || req.NoGPU
	switch {
	case req.NoGPU && req.Shape.GPU:
		return nil, api.Errorf(api.CodeInvalidShape, "a fork cannot be both with and without a GPU").
			WithHint("Leave out --gpu or --no-gpu.")
	case count < 1 || count > MaxForks:
		return nil, fault.Invalid("cannot make %d forks at once", count).WithHint("Ask for 1 to %d.", MaxForks)
	case count > 1 && req.Name != "":
		return nil, fault.Invalid("%d forks cannot share one name", count).
			WithHint("Use labels, or fork once for each name.")
	case req.AllowDataLoss && !req.Cold:
		return nil, fault.Invalid("only a cold fork can lose data").WithHint("Add --cold, or leave --allow-data-loss out.")
	case req.Shape != api.Shape{} && !req.Cold:
		return nil, api.Errorf(api.CodeInvalidShape, "only a cold fork can have another shape").
			WithHint("Add --cold, or grow the fork with `ramet resize`.")
	}
	from, err := c.runner.ResolveNow(ctx, req.Ref)
	if err != nil {
		return nil, err
	}
	return c.fork(ctx, from, req.ForkOptions, count, api.EventForked, creation{})
}

// fork completes a plan with the forks of a commit, and carries it out.
func (c *Creator) fork(
	ctx context.Context,
	from repo.Target,
	opts api.ForkOptions,
	count int,
	origin api.EventType,
	plan creation,
) (_ []api.Branch, err error) {
	booter := c.runner.cfg.Booter
	if from.Commit.Expired {
		return nil, fault.Expired(from.Commit.ID)
	}
	plan.policies = opts.Policies
	cannotStart := booter.CanStart(from.Commit.Machine)
	switch {
	case !opts.Cold && cannotStart != nil:
		return nil, cannotStart
	case opts.Cold && cannotStart != nil && !opts.AllowDataLoss && !from.Commit.DiskOnly():
		return nil, boot.DataLoss(cannotStart)
	case opts.Cold:
		if from.Commit.Shape, err = sizing.Reshape(from.Commit.Shape, opts.Shape, opts.NoGPU); err != nil {
			return nil, err
		}
		cold := booter.NewColdStart(from.Commit.ID, from.Commit.Shape, opts.AllowDataLoss)
		defer cold.Release()
		plan.prelude = func(ctx context.Context, fork *record.Record) error {
			booted, message, err := cold.Boot(ctx, fork.Row())
			if err != nil {
				return err
			}
			return fork.WriteFirstCommit(ctx, from.Commit, commitOf(api.KindBoot, booted, message))
		}
	}
	for range count {
		plan.rows = append(plan.rows, from.NewChild(opts.BranchOptions, origin))
	}
	return c.runner.create(ctx, plan)
}

// Restore makes a running branch from a commit, in the same sandbox.
func (c *Creator) Restore(ctx context.Context, req api.RestoreRequest) (api.Branch, error) {
	r := c.runner
	from, err := r.ResolveNow(ctx, req.Ref)
	if err != nil {
		return api.Branch{}, err
	}
	var replaced api.Branch
	if req.Hibernate != "" {
		if replaced, err = NewBranches(r).Get(ctx, req.Hibernate); err != nil {
			return api.Branch{}, err
		}
		if replaced.State == api.StateReleased {
			return api.Branch{}, fault.Released(replaced.ID)
		}
	}
	if from, err = r.repo.InPlaceOf(ctx, from, replaced.ID); err != nil {
		return api.Branch{}, err
	}
	if err := r.cfg.Booter.CanStart(from.Commit.Machine); err != nil {
		return api.Branch{}, err
	}
	row := from.NewChild(req.BranchOptions, api.EventRestored)
	if region, _ := api.ParseRegion(row.Region); region != from.Via.Region {
		return api.Branch{}, fault.Invalid("a restore stays in its sandbox's region").WithHint("Use `ramet fork --region`.")
	}
	row.Sandbox = sandboxOf(from.Via)
	plan := creation{rows: []catalog.Branch{row}, policies: req.Policies}
	if replaced.ID != "" {
		hibernate := func() error { return r.changeStateAnywhere(ctx, replaced.ID, branch.Hibernate) }
		plan.finish = hibernate
		if replaced.Shape.GPU {
			plan.freeGPU = hibernate
		}
	}
	return onlyBranch(r.create(ctx, plan))
}

// sandboxOf returns the sandbox that users know a branch by. For a throwaway fork, that is the
// sandbox of the branch that it was tried for.
func sandboxOf(row catalog.Branch) string { return cmp.Or(row.TrialOf, row.Sandbox) }

func onlyBranch(branches []api.Branch, err error) (api.Branch, error) {
	if err != nil {
		return api.Branch{}, err
	}
	return branches[0], nil
}
