package catalog

import "context"

// lockMode says whether a write may overlap other writes of its org. It matters only on
// Postgres, because SQLite runs one write at a time.
type lockMode int

const (
	// lockExclusive is for a write that depends on what it reads, or on a row being absent.
	// No other write of the org runs meanwhile.
	lockExclusive lockMode = iota
	// lockShared is for a write that may overlap other shared writes, but no exclusive one.
	lockShared
)

// noOrg takes the place of an org's id in a write that concerns the whole catalog.
const noOrg = ""

// writeExclusive runs apply while no other write of the org runs. It fails with ErrOrgRemoved
// once the org is marked as removed.
func (o *Org) writeExclusive(ctx context.Context, apply func(querier) error) error {
	return o.write(ctx, o.ID, lockExclusive, func(q querier) error {
		if err := o.checkNotRemoved(q); err != nil {
			return err
		}
		return apply(q)
	})
}

// writeShared runs apply beside the org's other shared writes. It works in an org that is marked
// as removed too, so that the org's branches can still be released.
func (o *Org) writeShared(ctx context.Context, apply func(querier) error) error {
	return o.write(ctx, o.ID, lockShared, apply)
}

// writeAndBumpRevision is writeExclusive for a change to the org's settings or API keys. Hosts
// keep those in memory, and read them again when they see the org's revision change.
func (o *Org) writeAndBumpRevision(ctx context.Context, apply func(querier) error) error {
	return o.writeExclusive(ctx, func(q querier) error {
		if err := apply(q); err != nil {
			return err
		}
		return q.execOne(`UPDATE orgs SET revision = revision + 1 WHERE org = $1`, o.ID)
	})
}

// write runs apply in a transaction, and returns once that is durable. Either all of apply's
// changes take effect or none does. apply may be called again after its transaction was rolled
// back, so it must overwrite its results and not add to them.
//
// A write that has begun is not cancelled with ctx. An error therefore means that nothing changed,
// except on a host that lost its lease before it learned the outcome.
func (c *Catalog) write(ctx context.Context, org string, mode lockMode, apply func(querier) error) error {
	if c.postgres != nil {
		return c.writePostgres(ctx, org, mode, apply)
	}
	return c.writeSQLite(ctx, apply)
}

// pendingWrite is one call of writeSQLite.
type pendingWrite struct {
	ctx   context.Context
	apply func(querier) error

	// Catalog.writeMu guards the result.
	done bool
	err  error
}

// writeSQLite is a group commit. The caller that gets writeMu runs all the writes that are
// pending by then in one transaction, so that they share one sync.
func (c *Catalog) writeSQLite(ctx context.Context, apply func(querier) error) error {
	own := &pendingWrite{ctx: ctx, apply: apply}
	c.pendingMu.Lock()
	c.pending = append(c.pending, own)
	c.pendingMu.Unlock()

	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if own.done {
		// An earlier holder of writeMu had this write in its group.
		return own.err
	}
	c.pendingMu.Lock()
	group := c.pending
	c.pending = nil
	c.pendingMu.Unlock()

	memberFailed := c.commitGroup(ctx, group)
	if memberFailed && len(group) > 1 {
		// One write's failure must not fail the others, so each gets a transaction of its own.
		for _, w := range group {
			c.commitGroup(ctx, []*pendingWrite{w})
		}
	}
	return own.err
}

// commitGroup runs writes in one transaction, and gives each of them its result. It reports
// whether one of the writes failed, as opposed to the transaction's start or commit.
func (c *Catalog) commitGroup(ctx context.Context, group []*pendingWrite) (memberFailed bool) {
	finish := func(err error) {
		for _, w := range group {
			w.done = true
			w.err = translateError(err)
		}
	}
	if c.MakeRoom != nil {
		c.MakeRoom()
	}
	ctx = context.WithoutCancel(ctx)
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		finish(err)
		return false
	}
	for _, w := range group {
		err := context.Cause(w.ctx)
		if err == nil {
			err = w.apply(querier{ctx: ctx, catalog: c, tx: tx})
		}
		if err != nil {
			// The rollback fails if SQLite has already rolled back by itself.
			_ = tx.Rollback()
			finish(err)
			return true
		}
	}
	finish(tx.Commit())
	return false
}
