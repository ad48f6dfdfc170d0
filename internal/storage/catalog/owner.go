package catalog

import (
	"context"
	"database/sql"
	"errors"

	"github.com/ramet-vm/ramet/api"
)

// In a fleet, each living branch has at most one owner, which is a host's lease. Only the owner
// can change the branch, and the branch is free again when that lease ends.

// ErrNotOwner means that this host does not own the branch, or cannot become its owner.
var ErrNotOwner = api.Errorf(api.CodeUnavailable, "the branch has moved to another host").
	WithHint("A command that had started goes on there, so attach to it. Send any other request again.")

// Claim makes this host the owner of a living branch that has none, or fails with ErrNotOwner.
func (o *Org) Claim(ctx context.Context, branch string) error {
	return o.changeOwner(ctx, branch, 0, o.Epoch())
}

// Disown gives up a living branch of this host's, so that any host can claim it.
func (o *Org) Disown(ctx context.Context, branch string) error {
	return o.changeOwner(ctx, branch, o.Epoch(), 0)
}

// changeOwner fails with ErrNotOwner unless the branch is living and its owner is from.
func (o *Org) changeOwner(ctx context.Context, branch string, from, to Epoch) error {
	return o.writeShared(ctx, func(q querier) error {
		err := q.execOne(`UPDATE branches SET owner = $4
			WHERE org = $1 AND id = $2 AND COALESCE(owner, 0) = $3 AND state <> 'released'`,
			o.ID, branch, from, to.nullIfZero())
		if errors.Is(err, ErrNotFound) {
			return ErrNotOwner
		}
		return err
	})
}

// BranchRef names a branch of any org.
type BranchRef struct{ Org, ID string }

func scanBranchRef(rows *sql.Rows) (BranchRef, error) {
	var b BranchRef
	err := rows.Scan(&b.Org, &b.ID)
	return b, err
}

// Unowned returns up to limit of the living branches that have no owner, newest first.
func (c *Catalog) Unowned(ctx context.Context, limit int) ([]BranchRef, error) {
	const query = `SELECT org, id FROM branches WHERE owner IS NULL AND state <> 'released' ORDER BY created_at DESC LIMIT $1`
	return queryAll(c.reader(ctx), scanBranchRef, query, limit)
}

// Owned returns the living branches that this host owns.
func (c *Catalog) Owned(ctx context.Context) ([]BranchRef, error) {
	const query = `SELECT org, id FROM branches WHERE owner = $1 AND state <> 'released'`
	return queryAll(c.reader(ctx), scanBranchRef, query, c.Epoch())
}

// OrgOf returns the id of the org that a branch belongs to, or fails with ErrNotFound.
func (c *Catalog) OrgOf(ctx context.Context, branch string) (string, error) {
	return queryOne(c.reader(ctx), scanValue[string], `SELECT org FROM branches WHERE id = $1`, branch)
}

// ActiveElsewhere returns the org's branches that have a VM on another host, or are about to get one.
func (o *Org) ActiveElsewhere(ctx context.Context) ([]Branch, error) {
	const query = selectBranches + `AND state IN ('creating', 'running', 'suspended') AND owner <> $2`
	return queryAll(o.reader(ctx), o.scanBranch, query, o.ID, o.Epoch())
}
