package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// RunUpkeep does this host's share of the fleet's upkeep, at each heartbeat, until ctx ends.
func (h *Host) RunUpkeep(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { h.repeat(ctx, "watch the other hosts", nil, h.watchHosts) })
	loops.Go(func() { h.repeat(ctx, "take up branches", nil, h.adoptSome) })
	loops.Go(func() { h.repeat(ctx, "read the orgs", nil, h.refresh) })
	loops.Go(func() { h.repeat(ctx, "record uploads", h.uploader.due, h.uploader.uploadAll) })
}

// repeat calls do at each heartbeat, and whenever sooner fires. It logs only the first of a run of failures.
func (h *Host) repeat(ctx context.Context, what string, sooner <-chan struct{}, do func(context.Context) error) {
	failing := false
	for ctx.Err() == nil {
		err := do(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			h.cfg.Log.Warn("cannot "+what, "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-sooner:
		case <-time.After(h.cfg.Lease.Interval()):
		}
	}
}

// watchHosts ends the leases that have run out, which leaves their hosts' branches without an owner.
func (h *Host) watchHosts(ctx context.Context) error {
	h.describeLoad()
	lost, err := h.cfg.Catalog.EndExpiredLeases(ctx)
	for _, id := range lost {
		h.cfg.Log.Warn("a host's lease has ended", "host", id)
	}
	return errors.Join(err, h.peers.endCallsToLostHosts(ctx))
}

// describeLoad has the next renewal of the lease tell the other hosts of this host's machines.
func (h *Host) describeLoad() {
	machines, load := h.engine.Admission.Load()
	h.cfg.Lease.UpdateHost(func(self *api.Host) {
		self.Machines = machines
		self.Load = load
	})
}

// adoptSome takes some of the branches that have no owner. Every host does so in a random order, which
// spreads the branches.
func (h *Host) adoptSome(ctx context.Context) error {
	const batch = 256
	if h.engine.Admission.Draining() {
		return nil
	}
	unowned, err := h.cfg.Catalog.Unowned(ctx, batch)
	shuffle(unowned)
	for _, b := range unowned {
		failure := h.withMember(ctx, b.Org, func(ctx context.Context, m *member) error { return m.core.Runner.Adopt(ctx, b.ID) })
		if h.engine.Admission.Draining() || ctx.Err() != nil {
			break
		}
		// It is no failure if another host was first, or if the org is gone.
		if !errors.Is(failure, catalog.ErrNotOwner) && api.CodeOf(failure) != api.CodeNotFound {
			err = errors.Join(err, failure)
		}
	}
	return err
}
