package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const defaultImage = image.DefaultName

// Spawn makes a running branch in a new sandbox.
func (o *Org) Spawn(ctx context.Context, req api.SpawnRequest) (api.Branch, error) {
	name := cmp.Or(strings.TrimSpace(req.Image), defaultImage)
	if name != defaultImage && checkName(name) == nil {
		if _, err := o.catalog.Tag(ctx, name); !errors.Is(err, catalog.ErrNotFound) {
			return only(o.spawnTag(ctx, name, req))
		}
	}
	shape, err := completeShape(req.Shape)
	if err == nil {
		_, err = o.cfg.Host.Booter(shape)
	}
	if err != nil {
		return api.Branch{}, err
	}
	row := newRow(req.BranchOptions, catalog.Branch{})
	row.Image.Name, row.Shape, row.Origin = name, shape, api.EventSpawned
	return only(o.create(ctx, creation{policies: req.Policies, first: func() (err error) {
		if name == defaultImage || name == AccountImage || name == image.DesktopName {
			return nil
		}
		if _, err = o.findImage(ctx, name); api.CodeOf(err) == api.CodeNotFound {
			if err := o.catalog.CheckName(ctx, row.Name); err != nil { // before a long pull
				return explainNaming(err, row.Name, "")
			}
			_, err = o.PullImage(ctx, api.PullRequest{Reference: name, RegistryAuth: req.RegistryAuth})
		}
		return err
	}}, row))
}

// spawnTag is a fork that leaves the labels behind. In another shape it is a cold one.
func (o *Org) spawnTag(ctx context.Context, name string, req api.SpawnRequest) ([]api.Branch, error) {
	from, err := o.resolveNow(ctx, name)
	if err != nil {
		return nil, err
	}
	from.via.Labels, from.via.Image.Name = nil, name
	fork := api.ForkOptions{BranchOptions: req.BranchOptions}
	if shape, err := reshape(from.commit.Shape, req.Shape, false); req.Shape != (api.Shape{}) && (err != nil || shape != from.commit.Shape) {
		fork.Cold, fork.Shape = true, req.Shape
	}
	return o.fork(ctx, from, fork, 1, api.EventSpawned)
}

// Fork makes running branches, each in a new sandbox, all or none.
func (o *Org) Fork(ctx context.Context, req api.ForkRequest) ([]api.Branch, error) {
	count := cmp.Or(req.Count, 1)
	req.Cold = req.Cold || req.NoGPU
	switch {
	case req.NoGPU && req.Shape.GPU:
		return nil, api.Errorf(api.CodeInvalidShape, "a fork cannot be both with and without a GPU").WithHint("Leave out --gpu or --no-gpu.")
	case count < 1 || count > maxForks:
		return nil, invalid("cannot make %d forks at once", count).WithHint("Ask for 1 to %d.", maxForks)
	case count > 1 && req.Name != "":
		return nil, invalid("%d forks cannot share one name", count).WithHint("Use labels, or fork once for each name.")
	case req.AllowDataLoss && !req.Cold:
		return nil, invalid("only a cold fork can lose data").WithHint("Add --cold, or leave --allow-data-loss out.")
	case req.Shape != api.Shape{} && !req.Cold:
		return nil, api.Errorf(api.CodeInvalidShape, "only a cold fork can have another shape").WithHint("Add --cold, or grow the fork with `ramet resize`.")
	}
	from, err := o.resolveNow(ctx, req.Ref)
	if err != nil {
		return nil, err
	}
	return o.fork(ctx, from, req.ForkOptions, count, api.EventForked)
}

func (o *Org) fork(ctx context.Context, from target, req api.ForkOptions, count int, origin api.EventType) ([]api.Branch, error) {
	if from.commit.Expired {
		return nil, expired(from.commit.ID)
	}
	how := creation{policies: req.Policies}
	err := o.canStart(from.commit.Machine)
	if req.Cold {
		if err != nil && !req.AllowDataLoss && !from.commit.DiskOnly() {
			return nil, dataLoss(err)
		}
		from.commit.Shape, err = reshape(from.commit.Shape, req.Shape, req.NoGPU)
		cold := &coldStart{allowLoss: req.AllowDataLoss, shape: from.commit.Shape}
		defer cold.held.release()
		how.prelude = func(ctx context.Context, a *actor) error { return a.makeCold(ctx, cold) }
	}
	if err != nil {
		return nil, err
	}
	rows := make([]catalog.Branch, count)
	for i := range rows {
		rows[i] = from.child(req.BranchOptions, origin)
	}
	return o.create(ctx, how, rows...)
}

// Restore makes a running branch from a commit, in the same sandbox.
func (o *Org) Restore(ctx context.Context, req api.RestoreRequest) (api.Branch, error) {
	from, err := o.resolveNow(ctx, req.Ref)
	if err == nil {
		err = o.canStart(from.commit.Machine)
	}
	if err != nil {
		return api.Branch{}, err
	}
	row := from.child(req.BranchOptions, api.EventRestored)
	if region, _ := api.ParseRegion(row.Region); region != from.via.Region {
		return api.Branch{}, invalid("a restore stays in its sandbox's region").WithHint("Use `ramet fork --region`.")
	}
	row.Sandbox = cmp.Or(from.via.TrialOf, from.via.Sandbox)
	how := creation{policies: req.Policies}
	if req.Hibernate != "" {
		sleeper, err := o.Branch(ctx, req.Hibernate)
		if err == nil && sleeper.State == api.StateReleased {
			err = released(sleeper.ID)
		}
		if err != nil {
			return api.Branch{}, err
		}
		how.then = func() error {
			_, err := o.moveAnywhere(ctx, sleeper.ID, branch.Hibernate)
			return err
		}
		if sleeper.Shape.GPU {
			how.freeGPU = how.then
		}
	}
	return only(o.create(ctx, how, row))
}

func only(branches []api.Branch, err error) (api.Branch, error) {
	if err != nil {
		return api.Branch{}, err
	}
	return branches[0], nil
}

// newRow returns a branch in a new sandbox, which inherits from like.
func newRow(opts api.BranchOptions, like catalog.Branch) catalog.Branch {
	return catalog.Branch{
		ID: catalog.BranchID.New(), Sandbox: catalog.SandboxID.New(), Name: opts.Name, State: api.StateCreating,
		Labels: overlay(like.Labels, opts.Labels), CreatedAt: time.Now().UTC(),
		BranchDetail: catalog.BranchDetail{Image: like.Image, Env: overlay(like.Env, opts.Env), Region: cmp.Or(strings.TrimSpace(opts.Region), like.Region), Network: like.Network, Idle: like.Idle, KeepLast: like.KeepLast, KeepFor: like.KeepFor},
	}
}

func (t target) child(opts api.BranchOptions, origin api.EventType) catalog.Branch {
	row, c := newRow(opts, t.via), t.commit
	row.Origin = origin
	row.Base, row.Head, row.Shape, row.BaseBranch, row.BaseSeq = c.ID, c.ID, c.Shape, c.Branch, c.OutputSeq
	return row
}

// overlay merges tables, of which the later win. It never returns nil.
func overlay(tables ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, t := range tables {
		maps.Copy(merged, t)
	}
	return merged
}

// prelude gives a new branch a commit of its own, from which its first VM starts.
type prelude func(context.Context, *actor) error

// creation is what differs in how branches are made.
type creation struct {
	policies api.Policies
	first    func() error // if not nil, is called once the request is known to be good
	freeGPU  func() error // if not nil, is called if no GPU is free for them
	prelude  prelude
	adopt    func(*actor) // if not nil, is given each once all is well
	then     func() error // if not nil, is called once they run
}

// create makes branches that differ only in their ids. If anything fails, none
// of them is left.
func (o *Org) create(ctx context.Context, how creation, rows ...catalog.Branch) ([]api.Branch, error) {
	if err := checkBranch(rows[0]); err != nil {
		return nil, err
	}
	region, err := api.ParseRegion(rows[0].Region)
	for i := 0; i < len(rows) && err == nil; i++ {
		rows[i].Region, rows[i].Host = region, o.HostID()
		err = applyPolicies(&rows[i], how.policies)
	}
	if err := cmp.Or(err, o.checkPlace(region), o.checkStorage(), o.updateBudget(ctx)); err != nil {
		return nil, err
	}
	receipt := receiptFor(ctx, func(r *catalog.Receipt) {
		for i := range rows {
			r.Branches, rows[i].Key = append(r.Branches, rows[i].ID), r.Key
		}
	})
	seats, err := o.capacity.reserve(&o.budget, rows[0].Shape, len(rows))
	if api.CodeOf(err) == api.CodeInsufficientGPU && how.freeGPU != nil {
		if err = explainNaming(o.catalog.CheckName(ctx, rows[0].Name), rows[0].Name, ""); err == nil {
			err = how.freeGPU()
		}
		if err == nil {
			seats, err = o.capacity.reserve(&o.budget, rows[0].Shape, len(rows))
		}
	}
	if err != nil {
		return nil, err
	}
	// A branch has its actor before anyone can find its row.
	actors := make([]*actor, len(rows))
	for i, row := range rows {
		actors[i] = o.newActor(row, api.StateCreating)
		actors[i].prelude, actors[i].seat = how.prelude, seats[i]
		defer actors[i].done()
	}
	if how.first != nil {
		err = how.first()
	}
	if err == nil {
		err = explainNaming(o.catalog.AddBranches(ctx, receipt, rows...), rows[0].Name, rows[0].Base)
	}
	if err != nil {
		for _, s := range seats {
			o.capacity.release(s)
		}
		return nil, err
	}
	group, starting := errgroup.WithContext(ctx)
	group.SetLimit(parallel())
	for _, a := range actors {
		group.Go(func() error {
			if err := context.Cause(starting); err != nil {
				return err
			}
			return a.ask(starting, branch.Resume, nil)
		})
	}
	if err = group.Wait(); err == nil {
		err = awaitCaller(ctx) // or nobody would know of them
	}
	if err == nil && how.then != nil {
		err = how.then()
	}
	if err != nil {
		for _, a := range actors {
			a.discard(ctx)
		}
		if receipt != nil {
			err = errors.Join(err, o.catalog.DeleteReceipt(context.WithoutCancel(ctx), receipt.Key))
		}
		return nil, err
	}
	branches := make([]api.Branch, len(actors))
	for i, a := range actors {
		if branches[i] = branchView(a.now().row); how.adopt != nil {
			how.adopt(a)
		}
	}
	return branches, nil
}

// discard removes a branch of which nothing is to remain.
func (a *actor) discard(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	err := a.ask(ctx, branch.Scrap, nil)
	if err == nil {
		err = a.catalog.Discard(ctx, a.id)
	}
	if err != nil {
		a.logger.Error("cannot remove a branch", "branch", a.id, "error", err)
	}
}
