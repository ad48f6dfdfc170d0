package fleet

import (
	"context"
	"errors"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file finds the host for a request about an existing branch. As with Router, nil means this host.

// route is Router.Route.
func (m *member) route(ctx context.Context, ref string, wakes bool) (to *Peer, err error) {
	ref = strings.TrimSpace(ref)
	if m.core.Runner.HasMachine(ref) {
		return nil, nil
	}
	// The branch may change hands during an attempt.
	for range maxHops {
		if to, err = m.routeOnce(ctx, ref, wakes); !errors.Is(err, catalog.ErrNotOwner) {
			break
		}
	}
	return to, err
}

func (m *member) routeOnce(ctx context.Context, ref string, wakes bool) (*Peer, error) {
	row, err := m.core.Repo.FindBranch(ctx, ref)
	if err != nil {
		// The request's handler reports this.
		return nil, nil
	}
	if row.Owner != 0 && row.Owner != m.rows.Epoch() {
		owner, err := m.host.peers.withLease(ctx, row.Owner)
		if owner == nil && err == nil {
			// The owner has just left.
			return nil, catalog.ErrNotOwner
		}
		return owner, err
	}
	if row.State == api.StateReleased {
		return nil, nil
	}
	if row.Owner == 0 && m.host.engine.Admission.Draining() {
		// A draining host adopts a branch only if no other host can, in its region or in any.
		if to, err := m.place(ctx, "", need{Region: row.Region}, need{}); to != nil || err != nil {
			return to, err
		}
	}
	b, err := m.core.Runner.Own(ctx, row.ID)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	if !wakes || b.Row().State != api.StateHibernated {
		return nil, nil
	}
	return m.routeWake(ctx, b)
}

// routeWake gives a hibernated branch of this host's to another host, if only that host can run it.
func (m *member) routeWake(ctx context.Context, b runner.Owned) (*Peer, error) {
	row := b.Row()
	head, err := m.rows.Head(ctx, row)
	if err != nil {
		// The wake reports this.
		return nil, nil
	}
	n := needOf(head.Machine, row.Region, 1)
	if _, err := m.offer(n); err == nil {
		return nil, nil
	}
	best, found, err := m.choose(ctx, n, "")
	if err != nil || !found {
		return nil, err
	}
	to := m.host.peers.of(best.host)
	if to == nil || best.rank() == rankUnavailable {
		return nil, nil
	}
	// If the other host refuses too, the branch moves only if it does not belong here at all.
	if best.refusal != nil && m.host.engine.Admission.CheckPlace(row.Region) == nil {
		return nil, nil
	}
	err = b.HandOver(ctx, m.host.uploader.uploadAll)
	if errors.Is(err, runner.ErrInUse) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return to, nil
}
