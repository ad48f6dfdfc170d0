package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/namelock"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// An org is removed in three steps, and only the first holds Orgs.admin:
//
//  1. The catalog marks it, in the transaction that finds it empty, and each host shuts it.
//  2. Its calls end, and its VMs are killed.
//  3. Its files are erased, and then its rows, which frees its name.
//
// If the last step fails, the mark stays. Then the next removal or creation of that name takes the
// step again, as does the next start of a single host, or the next call of Tidy.

// removals keeps track of the orgs that were shut, and are not yet gone.
type removals struct {
	// closers counts the orgs that are closing. It grows only under Orgs.admin.
	closers sync.WaitGroup
	// closing has, for each of those by id, a chan struct{} that is closed once its calls and VMs have ended.
	closing sync.Map
	// erasing is held, by an org's id, during the last two steps.
	erasing namelock.Locks
}

// Remove destroys an org, with all that it stores. Without force, the org must have no living branch
// and no tag.
func (all *Orgs) Remove(ctx context.Context, id string, force bool) error {
	id = plainOrg(id)
	if id == api.DefaultOrg {
		return fault.Invalid("the org %s cannot be removed", id).WithHint("Revoke its keys instead.")
	}
	refusal := all.withOrg(id, func(o *Org) error {
		if err := o.core.Repo.Catalog.MarkRemoved(ctx, force); err != nil {
			return err
		}
		all.shut(o)
		return nil
	})
	// An org that is not open may be one whose removal an earlier call began.
	mayBeHalfRemoved := api.CodeOf(refusal) == api.CodeNotFound && validate.Org(id) == nil
	if refusal != nil && !mayBeHalfRemoved {
		return refusal
	}
	marked, err := all.finishRemoval(context.WithoutCancel(ctx), id)
	if err != nil || marked {
		return err
	}
	return refusal
}

// shut refuses new calls to an org on this host, and starts to end its running calls and its
// machines. The caller holds admin, which those calls may need, so shut does not wait for them.
func (all *Orgs) shut(o *Org) {
	all.gate.remove(o)
	closed := make(chan struct{})
	all.removals.closing.Store(o.ID, closed)
	all.removals.closers.Go(func() {
		defer close(closed)
		defer all.removals.closing.CompareAndDelete(o.ID, closed)
		if err := o.close(errBadKey); err != nil {
			o.core.Log.Error("cannot close a removed org", "error", err)
		}
	})
}

// shutByID is shut for an org that may not be open. The caller holds admin.
func (all *Orgs) shutByID(id string) {
	if o, _ := all.gate.find(id); o != nil && !all.closed {
		all.shut(o)
	}
}

// AwaitClosed returns once this host runs nothing for an org that it has shut.
func (all *Orgs) AwaitClosed(ctx context.Context, id string) error {
	closed, closing := all.removals.closing.Load(id)
	if !closing {
		return nil
	}
	select {
	case <-closed.(chan struct{}):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// finishRemoval erases an org if it is marked as removed, and reports whether it was.
func (all *Orgs) finishRemoval(ctx context.Context, id string) (marked bool, err error) {
	unlock := all.removals.erasing.Lock(id)
	defer unlock()
	rows, err := all.shutIfMarked(ctx, id)
	if rows == nil {
		return false, err
	}
	all.cfg.Deployment.AwaitOrgClosed(ctx, id)
	if err := all.AwaitClosed(ctx, id); err != nil {
		return true, err
	}
	err = all.cfg.Deployment.EraseOrg(ctx, rows)
	// ErrOrgRemoved means that another host has erased the org first.
	if err == nil || errors.Is(err, catalog.ErrOrgRemoved) {
		return true, nil
	}
	failure := fault.Explain(err)
	failure.Message = fmt.Sprintf("the org %s is removed, but not all of it is erased: %v", id, err)
	return true, failure.WithHint("Mend that, and run `ramet org rm %s` again. No new org can have its name until then.", id)
}

// shutIfMarked returns an org's rows if it is marked as removed, and otherwise nil. By then the org is
// shut on this host, whichever host has marked it.
func (all *Orgs) shutIfMarked(ctx context.Context, id string) (*catalog.Org, error) {
	all.admin.Lock()
	defer all.admin.Unlock()
	rows, err := all.cfg.Catalog.FindOrg(ctx, id)
	if err != nil {
		return nil, fault.IgnoreMissing(err)
	}
	terms, err := tenant.ReadTerms(ctx, rows)
	if err != nil || !terms.Removed {
		return nil, err
	}
	all.shutByID(id)
	return rows, nil
}

// finishRemovals erases the orgs whose removal failed, or was cut short.
func (all *Orgs) finishRemovals(ctx context.Context) error {
	stored, err := all.cfg.Catalog.Orgs(ctx)
	for _, rows := range stored {
		_, failure := all.finishRemoval(ctx, rows.ID)
		err = errors.Join(err, failure)
	}
	return err
}
