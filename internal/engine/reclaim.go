package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// recover settles the branches whose VMs died with an earlier daemon.
func (o *Org) recover(ctx context.Context) error {
	rows, err := o.catalog.Branches(ctx, false)
	if err != nil {
		return err
	}
	unreported, err := o.undoCreations(ctx, rows)
	if err != nil {
		return err
	}
	for _, row := range rows {
		o.takeUp(ctx, row, unreported[row.ID], errCrashed)
	}
	return nil
}

var errCrashed = api.Errorf(api.CodeInterrupted, "the daemon ended while the machine ran").WithHint(recoveredHint)

// takeUp settles a branch that has no actor and no VM, whatever its row says. One that
// nobody was told of is removed.
func (o *Org) takeUp(ctx context.Context, row catalog.Branch, unreported bool, why *api.Error) {
	a := o.newActor(row, api.StateHibernated)
	defer a.done()
	if unreported {
		a.discard(ctx)
		return
	}
	if row.State != api.StateHibernated {
		_ = a.ask(context.WithoutCancel(ctx), branch.Reclaim, &task{cause: why}) // what it cannot write, the next wake does
	}
	o.scheduleExpiry(row)
	for _, port := range row.Ports {
		if _, err := o.listen(row.ID, port); err != nil {
			o.logger.Error("cannot publish a port", "branch", row.ID, "error", err)
		}
	}
}

// undoCreations frees the keys of the calls that did not make all of their
// branches, and returns the branches that those calls leave, and the throwaway forks.
func (o *Org) undoCreations(ctx context.Context, rows []catalog.Branch) (map[string]bool, error) {
	unreported := map[string]bool{}
	for _, row := range rows {
		if row.State == api.StateCreating || row.TrialOf != "" {
			unreported[row.ID] = true
		}
		if row.State != api.StateCreating {
			continue
		}
		receipt, err := o.catalog.Receipt(ctx, row.Key)
		if err == nil && slices.Contains(receipt.Branches, row.ID) {
			for _, id := range receipt.Branches {
				unreported[id] = true
			}
			err = o.catalog.DeleteReceipt(ctx, row.Key)
		}
		if err != nil && !errors.Is(err, catalog.ErrNotFound) {
			return nil, err
		}
	}
	return unreported, nil
}
