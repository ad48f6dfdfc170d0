package fleet

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// setDraining says whether this host takes branches, and tells the other hosts at once.
func (h *Host) setDraining(ctx context.Context, draining bool) error {
	h.cfg.Lease.UpdateHost(func(self *api.Host) {
		// Both change under the lease's lock, so that they agree when calls overlap.
		self.Draining = draining
		h.engine.Admission.SetDraining(draining)
	})
	return h.cfg.Lease.Renew(ctx)
}

// drain gives up branches until this host owns none, or until the drain is called off.
func (h *Host) drain(ctx context.Context) error {
	for h.engine.Admission.Draining() {
		owned, err := h.cfg.Catalog.Owned(ctx)
		if err != nil || len(owned) == 0 {
			return err
		}
		var group errgroup.Group
		group.SetLimit(admission.Parallel())
		for _, b := range owned {
			group.Go(func() error {
				return h.withMember(ctx, b.Org, func(ctx context.Context, m *member) error { return m.evict(ctx, b.ID) })
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// evict hibernates a branch of this host's, and gives it up. It is no failure if the branch is gone
// already, or if it is busy, since the caller tries again.
func (m *member) evict(ctx context.Context, id string) error {
	err := m.drainAndHandOver(ctx, id)
	if err == nil || errors.Is(err, catalog.ErrNotOwner) || errors.Is(err, runner.ErrInUse) ||
		api.CodeOf(err) == api.CodeBranchReleased {
		return nil
	}
	return fmt.Errorf("drain %s: %w", id, err)
}

func (m *member) drainAndHandOver(ctx context.Context, id string) error {
	b, err := m.core.Runner.Own(ctx, id)
	if err != nil {
		return err
	}
	defer b.Close()
	if b.Row().State == api.StateCreating {
		// A creation ends by itself, one way or the other.
		return awaitNextPoll(ctx)
	}
	if err := b.Drain(ctx); err != nil {
		return err
	}
	return b.HandOver(ctx, m.host.uploader.uploadAll)
}
