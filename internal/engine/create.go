package engine

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/catalog"
)

// defaultImage names the image that Ramet builds.
const defaultImage = "default"

// Spawn makes a running branch in a new sandbox.
func (o *Org) Spawn(ctx context.Context, req api.SpawnRequest) (api.Branch, error) {
	if req.Image != "" && req.Image != defaultImage {
		return o.spawnTag(ctx, req)
	}
	shape, err := completeShape(req.Shape)
	if err == nil {
		err = checkMemory(procfs.DefaultMountPoint, shape, 1)
	}
	if err != nil {
		return api.Branch{}, err
	}
	row := newRow(req.BranchOptions, catalog.Branch{})
	row.Image.Name, row.Shape = defaultImage, shape
	return only(o.create(ctx, creation{}, row))
}

// spawnTag is a fork that leaves the labels behind.
func (o *Org) spawnTag(ctx context.Context, req api.SpawnRequest) (api.Branch, error) {
	if _, err := o.catalog.Tag(ctx, req.Image); err != nil {
		return api.Branch{}, orMissing(err, api.Errorf(api.CodeNotFound, "no image or tag is named %.200q", req.Image).
			WithHint("Use %q, or one that `ramet tag` lists.", defaultImage))
	}
	from, err := o.forkable(ctx, req.Image, 1)
	if err != nil {
		return api.Branch{}, err
	}
	want, have := req.Shape, from.commit.Shape
	if (api.Shape{
		VCPU: cmp.Or(want.VCPU, have.VCPU), MemoryBytes: cmp.Or(want.MemoryBytes, have.MemoryBytes), DiskBytes: cmp.Or(want.DiskBytes, have.DiskBytes),
		MaxVCPU: cmp.Or(want.MaxVCPU, have.MaxVCPU), MaxMemoryBytes: cmp.Or(want.MaxMemoryBytes, have.MaxMemoryBytes),
	}) != have {
		return api.Branch{}, api.Errorf(api.CodeInvalidShape, "the tag %s is a booted machine with %d vCPU, %s of memory and %s of disk",
			req.Image, have.VCPU, size(have.MemoryBytes), size(have.DiskBytes)).WithHint("Leave the shape out.")
	}
	from.via.Labels, from.via.Image.Name = nil, req.Image
	return only(o.create(ctx, creation{}, from.child(req.BranchOptions)))
}

// Fork makes running branches, each in a new sandbox, all or none.
func (o *Org) Fork(ctx context.Context, req api.ForkRequest) ([]api.Branch, error) {
	count := cmp.Or(req.Count, 1)
	switch {
	case count < 1 || count > maxForks:
		return nil, invalid("cannot make %d forks at once", count).WithHint("Ask for 1 to %d.", maxForks)
	case count > 1 && req.Name != "":
		return nil, invalid("%d forks cannot share one name", count).WithHint("Use labels, or fork once for each name.")
	case req.AllowDataLoss && !req.Cold:
		return nil, invalid("only a cold fork can lose data").WithHint("Add --cold, or leave --allow-data-loss out.")
	}
	var how creation
	from, err := o.forkable(ctx, req.Ref, count)
	if req.Cold {
		how.cold = &coldStart{allowLoss: req.AllowDataLoss}
		defer how.cold.release()
		if api.CodeOf(err) == api.CodeIncompatibleCommit {
			if !req.AllowDataLoss {
				return nil, dataLoss(err)
			}
			err = checkMemory(procfs.DefaultMountPoint, from.commit.Shape, count)
		}
	}
	if err != nil {
		return nil, err
	}
	rows := make([]catalog.Branch, count)
	for i := range rows {
		rows[i] = from.child(req.BranchOptions)
	}
	return o.create(ctx, how, rows...)
}

// Restore makes a running branch from a commit, in the same sandbox.
func (o *Org) Restore(ctx context.Context, req api.RestoreRequest) (api.Branch, error) {
	from, err := o.forkable(ctx, req.Ref, 1)
	if err != nil {
		return api.Branch{}, err
	}
	var then func() error
	if req.Hibernate != "" {
		sleeper, err := o.living(ctx, req.Hibernate)
		if err != nil {
			return api.Branch{}, err
		}
		defer sleeper.done()
		then = func() error { return sleeper.ask(ctx, branch.Hibernate, nil) }
	}
	row := from.child(req.BranchOptions)
	row.Sandbox = from.via.Sandbox
	return only(o.create(ctx, creation{then: then}, row))
}

func only(branches []api.Branch, err error) (api.Branch, error) {
	if err != nil {
		return api.Branch{}, err
	}
	return branches[0], nil
}

// forkable resolves a ref from which this host can start count VMs.
func (o *Org) forkable(ctx context.Context, ref string, count int) (target, error) {
	t, err := o.resolve(ctx, ref)
	if err != nil {
		return t, err
	}
	return t, o.admit(t.commit.Machine, count)
}

// newRow returns a branch in a new sandbox, which inherits from like.
func newRow(opts api.BranchOptions, like catalog.Branch) catalog.Branch {
	return catalog.Branch{
		ID: catalog.BranchID.New(), Sandbox: catalog.SandboxID.New(), Name: opts.Name, State: api.StateCreating,
		Labels: overlay(like.Labels, opts.Labels), CreatedAt: time.Now().UTC(),
		BranchDetail: catalog.BranchDetail{Image: like.Image, Env: overlay(like.Env, opts.Env)},
	}
}

func (t target) child(opts api.BranchOptions) catalog.Branch {
	row, c := newRow(opts, t.via), t.commit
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

// creation is what differs in how branches are made.
type creation struct {
	cold *coldStart   // if not nil, they boot from their base's disk
	then func() error // if not nil, is called once they run
}

// create makes branches that differ only in their ids. If anything fails, none
// of them is left.
func (o *Org) create(ctx context.Context, how creation, rows ...catalog.Branch) ([]api.Branch, error) {
	if err := checkBranch(rows[0]); err != nil {
		return nil, err
	}
	// A branch has its actor before anyone can find its row.
	actors := make([]*actor, len(rows))
	for i, row := range rows {
		actors[i] = o.newActor(row, api.StateCreating)
		actors[i].cold = how.cold
		defer actors[i].done()
	}
	if err := o.catalog.AddBranches(ctx, rows...); err != nil {
		return nil, explainNaming(err, rows[0].Name, rows[0].Base)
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
	err := group.Wait()
	if err == nil && how.then != nil {
		err = how.then()
	}
	if err != nil {
		for _, a := range actors {
			a.discard(ctx)
		}
		return nil, err
	}
	branches := make([]api.Branch, len(actors))
	for i, a := range actors {
		branches[i] = branchView(a.now().row)
	}
	return branches, nil
}

// discard removes a branch whose creation failed.
func (a *actor) discard(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	err := a.ask(ctx, branch.Release, nil)
	if err == nil {
		err = a.catalog.Discard(ctx, a.id)
	}
	if err != nil {
		a.cfg.Log.Error("cannot remove a branch whose creation failed", "branch", a.id, "error", err)
	}
}
