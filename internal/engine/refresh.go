package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file keeps what a host has in memory of the orgs in step with the other hosts' changes.

const refreshMethod peer.Method[none, none] = "refresh"

// broadcast has the other hosts refresh now. One that misses it does at its next heartbeat.
func (e *Engine) broadcast(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_, _ = AskOthers(ctx, e, refreshMethod, none{})
}

// EnterFresh is Enter for an org that another host may have just made.
func (e *Engine) EnterFresh(ctx context.Context, org string) (context.Context, func(), error) {
	return e.orRefresh(ctx, func() (context.Context, func(), error) { return e.Enter(ctx, org) })
}

func (e *Engine) orRefresh(ctx context.Context, enter func() (context.Context, func(), error)) (context.Context, func(), error) {
	entered, leave, err := enter()
	if err == nil {
		return entered, leave, nil
	}
	if err := e.refresh(ctx); err != nil {
		return ctx, nil, err
	}
	return enter()
}

func (e *Engine) inOrg(ctx context.Context, org string, do func(context.Context, *Org) error) error {
	ctx, leave, err := e.EnterFresh(ctx, org)
	if err != nil {
		return err
	}
	defer leave()
	return do(ctx, CallerOf(ctx).Org)
}

// refresh opens, changes and closes orgs as their rows have.
func (e *Engine) refresh(ctx context.Context) error {
	e.admin.Lock()
	defer e.admin.Unlock()
	ctx = context.WithoutCancel(ctx)
	all, err := e.cfg.Catalog.Orgs(ctx)
	if err != nil || e.closed {
		return err
	}
	for _, o := range e.everyOrg() {
		if !slices.ContainsFunc(all, func(rows *catalog.Org) bool { return rows.Key == o.catalog.Key }) {
			e.shut(o)
		}
	}
	for _, rows := range all {
		if o := e.orgs[rows.ID]; o != nil { // which changes only under admin
			err = errors.Join(err, o.follow(ctx, rows))
		} else {
			_, failure := e.open(ctx, rows)
			err = errors.Join(err, failure)
		}
	}
	return err
}

// follow is called under admin.
func (o *Org) follow(ctx context.Context, rows *catalog.Org) error {
	if err := o.shared.report(ctx, rows); err != nil || rows.Revision == o.revision {
		return err
	}
	t, err := readTerms(ctx, rows)
	if err != nil {
		return err
	}
	if t.Removed {
		o.shut(o)
		return nil
	}
	keys, err := rows.APIKeys(ctx)
	if err == nil {
		err = o.changeRules(ctx, func() error {
			o.setTerms(t)
			return nil
		})
	}
	if err != nil {
		return err
	}
	o.Engine.mu.Lock()
	defer o.Engine.mu.Unlock()
	kept := map[string]bool{}
	for _, k := range keys {
		kept[k.ID] = o.keys[[sha256.Size]byte(k.Digest)] != nil
	}
	o.expel(func(k api.Key) bool { return k.Org == o.ID() && !kept[k.ID] })
	for _, k := range keys {
		if !kept[k.ID] {
			o.admit(k)
		}
	}
	o.revision = rows.Revision
	return nil
}

// Tidy is a fleet's hourly job.
func (e *Engine) Tidy(ctx context.Context) error {
	err := e.finishRemovals(ctx)
	for _, o := range e.everyOrg() {
		err = errors.Join(err, o.forgetOld(ctx))
	}
	return err
}

// countElsewhere has the org's budget know of its machines on other hosts.
func (o *Org) countElsewhere(ctx context.Context) error {
	if o.fleet == nil {
		return nil
	}
	rows, err := o.catalog.ActiveElsewhere(ctx)
	var sum api.Resources
	for _, row := range rows {
		sum.VCPU, sum.MemoryBytes = sum.VCPU+row.Shape.VCPU, sum.MemoryBytes+row.Shape.MemoryBytes
	}
	if err == nil {
		o.capacity.spendElsewhere(&o.budget, sum)
	}
	return err
}

// updateBudget comes before a machine starts or grows.
func (o *Org) updateBudget(ctx context.Context) error {
	if q := o.terms.Load().Quotas; q.VCPU == 0 && q.MemoryBytes == 0 {
		return nil
	}
	return o.countElsewhere(ctx)
}
