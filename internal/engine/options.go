package engine

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// applyPolicies sets those that are not nil.
func applyPolicies(row *catalog.Branch, p api.Policies) (err error) {
	if p.IdleMS != nil {
		row.Idle = time.Duration(*p.IdleMS) * time.Millisecond
	}
	if p.ExpireMS != nil {
		if row.ExpiresAt = (time.Time{}); *p.ExpireMS > 0 {
			row.ExpiresAt = time.Now().UTC().Add(time.Duration(*p.ExpireMS) * time.Millisecond)
		}
	}
	if p.KeepLast != nil {
		row.KeepLast = *p.KeepLast
	}
	if p.KeepMS != nil {
		row.KeepFor = time.Duration(*p.KeepMS) * time.Millisecond
	}
	if p.Network != nil {
		row.Network = *p.Network
	}
	_, row.Network, err = network.Parse(row.Network)
	return err
}

// Update changes a branch's policies, and does not wake it.
func (o *Org) Update(ctx context.Context, ref string, p api.Policies) (api.Branch, error) {
	return o.amend(ctx, ref, func(row *catalog.Branch) error { return applyPolicies(row, p) })
}

// amend saves a change to a branch's row, and puts it into effect.
func (o *Org) amend(ctx context.Context, ref string, change func(*catalog.Branch) error) (api.Branch, error) {
	a, err := o.living(ctx, ref)
	if err != nil {
		return api.Branch{}, err
	}
	defer a.done()
	err = a.ask(context.WithoutCancel(ctx), branch.Configure, &task{serve: func(ctx context.Context) error {
		row := a.row
		err := change(&row)
		if err == nil {
			err = a.save(ctx, catalog.Update{Branch: row})
		}
		a.keepPorts(a.row)
		a.scheduleExpiry(a.row)
		a.enforce()
		return err
	}})
	return branchView(a.now().row), err
}
