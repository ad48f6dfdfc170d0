package catalog

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
)

// An org is removed in two steps. MarkRemoved closes it to new work, on every host at once.
// Delete follows when its files are gone, and frees its name. An *Org stands for one org, and
// not for a name, so it cannot change a later org that has the same name.

// ErrOrgRemoved means that the org is marked as removed, or is already deleted.
var ErrOrgRemoved = api.Errorf(api.CodeNotFound, "the org was removed").WithHint("`ramet org ls` lists the others.")

// MarkRemoved makes the org refuse new branches, tags, images, keys and settings. Without force,
// it does nothing to an org that has living branches, tags or volumes, and fails with api.CodeOrgNotEmpty.
func (o *Org) MarkRemoved(ctx context.Context, force bool) error {
	return o.writeAndBumpRevision(ctx, func(q querier) error {
		branches, err := queryOne(q, scanValue[int], `SELECT COUNT(*) FROM branches WHERE org = $1 AND state <> 'released'`, o.ID)
		if err != nil {
			return err
		}
		tags, err := queryOne(q, scanValue[int], `SELECT COUNT(*) FROM tags WHERE org = $1`, o.ID)
		if err != nil {
			return err
		}
		volumes, err := o.countUsersVolumes(q)
		if err != nil {
			return err
		}
		if !force && branches+tags+volumes > 0 {
			return api.Errorf(api.CodeOrgNotEmpty, "the org %s has branches (%d), tags (%d) or volumes (%d)", o.ID, branches, tags, volumes).
				WithHint("Remove them first, or destroy them all with --force.")
		}
		return q.execOne(`UPDATE orgs SET removed = 1 WHERE org = $1`, o.ID)
	})
}

// tablesToDelete is in an order that the foreign keys allow. The rows of the org's other tables
// are deleted with these, by cascade.
var tablesToDelete = []string{
	"locks", "webhooks", "receipts", "api_keys", "branch_usage", "settings", "templates",
	"tags", "build_steps", "commits", "branches", "orgs",
}

// Delete deletes all of the org's rows, and with them its data key. It fails with ErrOrgRemoved
// if the org is already deleted.
func (o *Org) Delete(ctx context.Context) error {
	return o.write(ctx, o.ID, lockExclusive, func(q querier) error {
		if _, err := o.reread(q); err != nil {
			return err
		}
		for _, table := range tablesToDelete {
			if _, err := q.exec(`DELETE FROM `+table+` WHERE org = $1`, o.ID); err != nil {
				return err
			}
		}
		return nil
	})
}

// reread returns the org's row as it is now, or fails with ErrOrgRemoved if the org is deleted.
// A row with another data key belongs to a later org of the same name.
func (o *Org) reread(q querier) (*Org, error) {
	current, err := o.findOrg(q, o.ID)
	if errors.Is(err, ErrNotFound) || err == nil && current.Key != o.Key {
		return nil, ErrOrgRemoved
	}
	return current, err
}

// checkNotRemoved fails with ErrOrgRemoved unless the org takes new work.
func (o *Org) checkNotRemoved(q querier) error {
	current, err := o.reread(q)
	if err != nil {
		return err
	}
	if current.Removed {
		return ErrOrgRemoved
	}
	return nil
}
