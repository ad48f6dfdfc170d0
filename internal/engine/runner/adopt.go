package runner

import (
	"context"
	"maps"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file takes over branches that have no VM and no actor, whatever their rows say. That happens
// after the daemon has ended without a stop, and when another host is lost.

var (
	errDaemonEnded = api.Errorf(api.CodeInterrupted, "the daemon ended while the machine ran").WithHint(recoveredHint)
	errHostEnded   = api.Errorf(api.CodeInterrupted, "the machine's host was lost, or cut off from Postgres").
			WithHint(recoveredHint)
)

// RecoverAll takes over every living branch from an earlier daemon. It must come before any call.
func (r *Runner) RecoverAll(ctx context.Context) error {
	rows, err := r.repo.Catalog.Branches(ctx, false)
	if err != nil {
		return err
	}
	unreported, err := r.undoCreations(ctx, rows)
	if err != nil {
		return err
	}
	for _, row := range rows {
		// A branch that has expired must not be released before every observer knows of it.
		unlock := r.actors.opening.Lock(row.ID)
		r.takeOver(ctx, row, unreported[row.ID], errDaemonEnded)
		unlock()
	}
	return nil
}

// Adopt makes this host the owner of a branch that has none, and recovers it. It does nothing for a
// branch that is already here or is gone, and fails with catalog.ErrNotOwner for another host's.
func (r *Runner) Adopt(ctx context.Context, id string) error {
	a, err := r.actorOf(ctx, id)
	if api.CodeOf(err) == api.CodeBranchReleased {
		return nil
	}
	if err == nil {
		a.done()
	}
	return err
}

// adopt recovers a branch that this host has just claimed. If the branch was still being created, it
// returns the other branches of the same call, which the caller must release once it holds no lock.
func (r *Runner) adopt(ctx context.Context, id string) (leftovers []string, err error) {
	// The last owner may have written the row again before the claim.
	row, err := r.repo.Catalog.Branch(ctx, id)
	if err != nil {
		return nil, fault.IgnoreMissing(err)
	}
	// It may also have written to the log since this host last read that.
	r.repo.Logs.Evict(func(branch string) bool { return branch == id })
	unreported, err := r.undoCreations(ctx, []catalog.Branch{row})
	if err != nil {
		return nil, err
	}
	r.takeOver(ctx, row, unreported[id], errHostEnded)
	r.cfg.Log.Info("adopted", "branch", id)
	delete(unreported, id)
	return slices.Collect(maps.Keys(unreported)), nil
}

func (r *Runner) releaseLeftovers(ctx context.Context, ids []string) {
	for _, id := range ids {
		err := r.changeStateAnywhere(context.WithoutCancel(ctx), id, branch.Release)
		if err != nil && api.CodeOf(err) != api.CodeNotFound {
			r.cfg.Log.Warn("cannot release a branch of a call that was cut short", "branch", id, "error", err)
		}
	}
}

// takeOver settles one branch whose VM, if it had one, ended for the given reason. A branch that
// nobody was told of is removed. The caller holds the branch's lock in actorTable.opening.
func (r *Runner) takeOver(ctx context.Context, row catalog.Branch, unreported bool, why *api.Error) {
	a := r.newActor(row, api.StateHibernated)
	r.actors.add(a)
	defer a.done()
	if unreported {
		a.discard(ctx)
		return
	}
	if row.State != api.StateHibernated {
		// If the recovery cannot be written now, the next wake writes it.
		_ = a.ask(context.WithoutCancel(ctx), branch.RecoverOrphan, &task{cause: why})
	}
	for _, o := range r.observers {
		o.BranchArrived(row)
	}
}

// undoCreations frees the idempotency keys of the calls that ended before all of their branches ran.
// It returns the ids of the branches that nobody was told of: those calls' branches, and throwaway forks.
func (r *Runner) undoCreations(ctx context.Context, rows []catalog.Branch) (map[string]bool, error) {
	unreported := map[string]bool{}
	for _, row := range rows {
		unfinished := row.State == api.StateCreating || row.AwaitsService
		if unfinished || row.TrialOf != "" {
			unreported[row.ID] = true
		}
		if !unfinished {
			continue
		}
		receipt, err := r.repo.Catalog.Receipt(ctx, row.Key)
		if err == nil && slices.Contains(receipt.Branches, row.ID) {
			for _, id := range receipt.Branches {
				unreported[id] = true
			}
			err = r.repo.Catalog.DeleteReceipt(ctx, row.Key)
		}
		if fault.IgnoreMissing(err) != nil {
			return nil, err
		}
	}
	return unreported, nil
}
