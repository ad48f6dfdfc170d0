package catalog

import (
	"context"
	"errors"
)

// Lock tries to take one of the org's named locks for this host, and returns the lease that holds
// the lock now. It does not wait: the caller has the lock if the result is its own Epoch. The lock
// lasts until Unlock, or until the lease ends. After an error the result is zero.
// Lock fails with ErrOrgRemoved once the org is deleted.
func (o *Org) Lock(ctx context.Context, name string) (Epoch, error) {
	// The update changes nothing. It is there to return the owner of a row that already exists.
	const query = `INSERT INTO locks AS old (org, name, owner) VALUES ($1, $2, $3)
		ON CONFLICT (org, name) DO UPDATE SET owner = old.owner RETURNING owner`
	var holder Epoch
	err := o.writeShared(ctx, func(q querier) error {
		_, err := o.reread(q)
		if err != nil {
			return err
		}
		holder, err = queryOne(q, scanValue[Epoch], query, o.ID, name, o.Epoch())
		return err
	})
	if err != nil {
		return 0, err
	}
	return holder, nil
}

// Unlock frees a named lock if this host holds it, and otherwise does nothing.
func (o *Org) Unlock(ctx context.Context, name string) error {
	_, err := o.reader(ctx).exec(`DELETE FROM locks WHERE org = $1 AND name = $2 AND owner = $3`, o.ID, name, o.Epoch())
	return o.explain(err)
}

// Holder returns the lease that holds a named lock, or zero if the lock is free.
func (o *Org) Holder(ctx context.Context, name string) (Epoch, error) {
	holder, err := queryOne(o.reader(ctx), scanValue[Epoch], `SELECT owner FROM locks WHERE org = $1 AND name = $2`, o.ID, name)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	return holder, err
}
