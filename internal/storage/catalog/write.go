package catalog

import "context"

// change is one call of write. Catalog.writing guards done and err.
type change struct {
	ctx   context.Context
	apply func(tx) error
	done  bool
	err   error
}

// turn says whether a write may overlap others of its org. On SQLite none does.
type turn bool

const (
	alone  turn = true  // it acts on what it reads, or on what is absent
	beside turn = false // it only needs those that are alone to wait
)

// write fails with ErrOrgRemoved once the org is marked as removed.
func (o *Org) write(ctx context.Context, apply func(tx) error) error {
	return o.Catalog.write(ctx, o.ID, alone, func(t tx) error {
		if err := o.checkLiving(t); err != nil {
			return err
		}
		return apply(t)
	})
}

func (o *Org) writeBeside(ctx context.Context, apply func(tx) error) error {
	return o.Catalog.write(ctx, o.ID, beside, apply)
}

// write applies all of a change, or nothing. Those that wait together share a
// transaction, and so a sync. apply may run twice, if another of those fails.
// Once begun it is not cancelled, so that an error always means that nothing changed,
// but for a host that loses its lease.
func (c *Catalog) write(ctx context.Context, org string, turn turn, apply func(tx) error) error {
	if c.postgres != nil {
		return c.writePostgres(ctx, org, turn, apply)
	}
	own := &change{ctx: ctx, apply: apply}
	c.waitingMu.Lock()
	c.waiting = append(c.waiting, own)
	c.waitingMu.Unlock()

	c.writing.Lock()
	defer c.writing.Unlock()
	if own.done {
		return own.err
	}
	c.waitingMu.Lock()
	group := c.waiting
	c.waiting = nil
	c.waitingMu.Unlock()
	if refused := c.transact(ctx, group); refused && len(group) > 1 {
		for i := range group {
			c.transact(ctx, group[i:i+1])
		}
	}
	return own.err
}

// transact gives each of group its result, and reports whether one of them failed by itself.
func (c *Catalog) transact(ctx context.Context, group []*change) (refused bool) {
	ctx = context.WithoutCancel(ctx)
	if c.MakeRoom != nil {
		c.MakeRoom()
	}
	t, err := c.db.BeginTx(ctx, nil)
	for i := 0; i < len(group) && err == nil; i++ {
		if err = context.Cause(group[i].ctx); err == nil {
			err = group[i].apply(tx{ctx, c, t})
		}
		if refused = err != nil; refused {
			_ = t.Rollback() // SQLite may have done so itself
		}
	}
	if err == nil {
		err = t.Commit()
	}
	for _, each := range group {
		each.done, each.err = true, plain(err)
	}
	return refused
}
