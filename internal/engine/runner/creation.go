package runner

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/record"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// creation is the plan for making one or more branches. Each of its functions may be nil.
type creation struct {
	// rows differ only in their ids.
	rows     []catalog.Branch
	policies api.Policies
	// volumes are attached to a spawn's one branch, as soon as it has a VM.
	volumes []api.VolumeMount
	// freeGPU is called if no GPU is free for the branches.
	freeGPU func() error
	// prepare does slow work, once the request is known to be good and the host to have room.
	prepare func() error
	prelude prelude
	// startService has the image's service started in a spawn's one branch, before finish.
	startService bool
	// finish is called once the branches run. If it fails, they are removed.
	finish func() error
	// keep is given each actor once all is well.
	keep func(*actor)
}

// prelude gives a new branch a commit of its own, from which its first VM starts. It runs in an action.
type prelude func(context.Context, *record.Record) error

// commitOf returns a commit for a machine that was stored elsewhere than in the branch's own VM.
func commitOf(kind api.Kind, made machine.Commit, message string) catalog.Commit {
	return catalog.Commit{
		Kind:         kind,
		CommitDetail: catalog.CommitDetail{Machine: made.Machine, Message: message, StoredBytes: made.StoredBytes},
	}
}

// create makes branches and starts their VMs. If anything fails, none of them is left.
func (r *Runner) create(ctx context.Context, plan creation) ([]api.Branch, error) {
	if err := r.completeRows(plan); err != nil {
		return nil, err
	}
	sources, err := r.openVolumes(ctx, plan)
	for _, source := range sources {
		defer source.Release()
	}
	if err != nil {
		return nil, err
	}
	seats, err := r.reserveSeats(ctx, plan)
	if err != nil {
		return nil, err
	}
	receipt := idempotency.Receipt(ctx)
	actors := make([]*actor, len(plan.rows))
	for i := range plan.rows {
		row := &plan.rows[i]
		if receipt != nil {
			receipt.Branches = append(receipt.Branches, row.ID)
			row.Key = receipt.Key
		}
		// A branch has its actor before anyone can find its row.
		a := r.newActor(*row, api.StateCreating)
		a.prelude = plan.prelude
		a.firstVolumes = sources
		a.seat = seats[i]
		r.actors.add(a)
		defer a.done()
		actors[i] = a
	}

	if err := r.addRows(ctx, plan, receipt); err != nil {
		for _, seat := range seats {
			seat.Release()
		}
		return nil, err
	}
	if err := startAll(ctx, plan, actors); err != nil {
		for _, a := range actors {
			a.discard(ctx)
		}
		if receipt != nil {
			err = errors.Join(err, r.repo.Catalog.DeleteReceipt(context.WithoutCancel(ctx), receipt.Key))
		}
		return nil, err
	}

	branches := make([]api.Branch, len(actors))
	for i, a := range actors {
		branches[i] = a.describe()
		if plan.keep != nil {
			plan.keep(a)
		}
	}
	return branches, nil
}

// completeRows checks the plan's rows, and gives them their region, host and policies.
func (r *Runner) completeRows(plan creation) error {
	if err := validate.Branch(plan.rows[0]); err != nil {
		return err
	}
	region, err := api.ParseRegion(plan.rows[0].Region)
	if err != nil {
		return err
	}
	for i := range plan.rows {
		row := &plan.rows[i]
		row.Region = region
		row.AwaitsService = plan.startService
		row.Host = r.cfg.Ownership.HostID()
		if err := repo.ApplyPolicies(row, plan.policies); err != nil {
			return err
		}
	}
	return nil
}

// reserveSeats returns a seat for each row of the plan, or says why the host or the org has no room.
func (r *Runner) reserveSeats(ctx context.Context, plan creation) ([]*admission.Seat, error) {
	first := plan.rows[0]
	if err := r.host.CheckPlace(first.Region); err != nil {
		return nil, err
	}
	if err := r.cfg.Budget.CheckStorage(); err != nil {
		return nil, err
	}
	seats, err := r.cfg.Budget.Reserve(ctx, first.Shape, len(plan.rows))
	if api.CodeOf(err) != api.CodeInsufficientGPU || plan.freeGPU == nil {
		return seats, err
	}
	// No branch is put to sleep for a request that would then fail for its name.
	if err := r.repo.CheckNameIsFree(ctx, first.Name); err != nil {
		return nil, err
	}
	if err := plan.freeGPU(); err != nil {
		return nil, err
	}
	return r.cfg.Budget.Reserve(ctx, first.Shape, len(plan.rows))
}

// addRows writes the plan's rows and the call's receipt, which may be nil, in one transaction.
func (r *Runner) addRows(ctx context.Context, plan creation, receipt *catalog.Receipt) error {
	if plan.prepare != nil {
		if err := plan.prepare(); err != nil {
			return err
		}
	}
	first := plan.rows[0]
	err := r.repo.Catalog.AddBranches(ctx, receipt, plan.rows...)
	return fault.OfCommit(fault.OfName(err, first.Name), first.Base)
}

// startAll starts the VMs of new branches, and finishes the plan.
func startAll(ctx context.Context, plan creation, actors []*actor) error {
	group, starting := errgroup.WithContext(ctx)
	group.SetLimit(admission.Parallel())
	for _, a := range actors {
		group.Go(func() error {
			if err := context.Cause(starting); err != nil {
				return err
			}
			return a.ask(starting, branch.Resume, nil)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// The service comes after all that a new branch is given, so that it finds that in place.
	if plan.startService {
		if err := actors[0].withMachine(ctx, actors[0].startService); err != nil {
			return err
		}
	}
	// If the caller has left for good, nobody would know of the branches.
	if err := idempotency.AwaitCaller(ctx); err != nil {
		return err
	}
	if plan.finish == nil {
		return nil
	}
	return plan.finish()
}
