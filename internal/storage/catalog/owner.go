package catalog

import (
	"context"
	"database/sql"
	"errors"

	"github.com/ramet-vm/ramet/api"
)

// ErrNotOwner means that a branch is another host's.
var ErrNotOwner = api.Errorf(api.CodeUnavailable, "the branch has moved to another host").
	WithHint("A command that had started goes on there, so attach to it. Send any other request again.")

func (e Epoch) orNull() sql.NullInt64 { return sql.NullInt64{Int64: int64(e), Valid: e != 0} }

// Epoch returns this host's, which is zero outside a fleet.
func (c *Catalog) Epoch() Epoch { return Epoch(c.epoch.Load()) }

// Claim makes this host the owner of a living branch that has none, or fails with ErrNotOwner.
func (o *Org) Claim(ctx context.Context, branch string) error {
	return o.pass(ctx, branch, 0, o.Epoch())
}

// Disown leaves a branch of this host's to whichever claims it.
func (o *Org) Disown(ctx context.Context, branch string) error {
	return o.pass(ctx, branch, o.Epoch(), 0)
}

func (o *Org) pass(ctx context.Context, branch string, from, to Epoch) error {
	return o.writeBeside(ctx, func(t tx) error {
		n, err := t.exec(`UPDATE branches SET owner = $4 WHERE org = $1 AND id = $2 AND COALESCE(owner, 0) = $3 AND state <> 'released'`, o.ID, branch, from, to.orNull())
		if err == nil && n == 0 {
			return ErrNotOwner
		}
		return err
	})
}

// BranchRef names a branch of any org.
type BranchRef struct{ Org, ID string }

func scanBranchRef(rows *sql.Rows) (b BranchRef, err error) {
	err = rows.Scan(&b.Org, &b.ID)
	return b, err
}

// Unowned returns some of the living branches that have no owner, newest first.
func (c *Catalog) Unowned(ctx context.Context, limit int) ([]BranchRef, error) {
	return list(c.read(ctx), scanBranchRef, `SELECT org, id FROM branches WHERE owner IS NULL AND state <> 'released' ORDER BY created_at DESC LIMIT $1`, limit)
}

// Owned returns this host's living branches.
func (c *Catalog) Owned(ctx context.Context) ([]BranchRef, error) {
	return list(c.read(ctx), scanBranchRef, `SELECT org, id FROM branches WHERE owner = $1 AND state <> 'released'`, c.Epoch())
}

// OrgOf returns the org that has a branch.
func (c *Catalog) OrgOf(ctx context.Context, branch string) (string, error) {
	return first(list(c.read(ctx), scanValue[string], `SELECT org FROM branches WHERE id = $1`, branch))
}

// ActiveElsewhere returns the branches that have a VM on another host, or are about to.
func (o *Org) ActiveElsewhere(ctx context.Context) ([]Branch, error) {
	return list(o.read(ctx), o.scanBranch, selectBranches+`AND state IN ('creating', 'running', 'suspended') AND owner <> $2`, o.ID, o.Epoch())
}

// Lock takes a name for this host unless a host has it, and returns who has it now.
// It lasts until Unlock, or the end of the lease. After an error, the holder is zero.
// It fails with ErrOrgRemoved once the org is deleted.
func (o *Org) Lock(ctx context.Context, name string) (Epoch, error) {
	var holder Epoch
	err := o.writeBeside(ctx, func(t tx) (err error) {
		if _, err := o.reread(t); err != nil {
			return err
		}
		holder, err = first(list(t, scanValue[Epoch], `INSERT INTO locks AS old (org, name, owner) VALUES ($1, $2, $3)
			ON CONFLICT (org, name) DO UPDATE SET owner = old.owner RETURNING owner`, o.ID, name, o.Epoch()))
		return err
	})
	if err != nil {
		return 0, err
	}
	return holder, nil
}

// Unlock frees a name, if this host has it.
func (o *Org) Unlock(ctx context.Context, name string) error {
	_, err := o.read(ctx).exec(`DELETE FROM locks WHERE org = $1 AND name = $2 AND owner = $3`, o.ID, name, o.Epoch())
	return o.explain(err)
}

// Holder returns who has a name, or zero.
func (o *Org) Holder(ctx context.Context, name string) (Epoch, error) {
	holder, err := first(list(o.read(ctx), scanValue[Epoch], `SELECT owner FROM locks WHERE org = $1 AND name = $2`, o.ID, name))
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return holder, err
}

// OnlyOn returns the commits, of any org, that only a host has, and their branches.
func (c *Catalog) OnlyOn(ctx context.Context, host string) (branches map[string]string, err error) {
	branches = map[string]string{}
	_, err = list(c.read(ctx), func(rows *sql.Rows) (id string, err error) {
		var branch string
		err = rows.Scan(&id, &branch)
		branches[id] = branch
		return id, err
	}, `SELECT id, branch FROM commits WHERE only_on = $1`, host)
	return branches, err
}

// NotUploaded returns the org's commits that only one host has.
func (o *Org) NotUploaded(ctx context.Context) ([]Commit, error) {
	return list(o.read(ctx), o.scanCommit, selectCommits+`WHERE org = $1 AND only_on IS NOT NULL`, o.ID)
}

// MarkUploaded says that commits are in S3.
func (c *Catalog) MarkUploaded(ctx context.Context, commits []string) error {
	return c.write(ctx, "", beside, func(t tx) error {
		_, err := t.exec(`UPDATE commits SET only_on = NULL WHERE id = ANY($1)`, commits)
		return err
	})
}

// AddStored changes the count of the org's bytes in S3.
func (o *Org) AddStored(ctx context.Context, bytes int64) error {
	return o.writeBeside(ctx, func(t tx) error {
		return t.execOne(`UPDATE orgs SET stored_bytes = stored_bytes + $2 WHERE org = $1`, o.ID, bytes)
	})
}

// SetStored sets that count.
func (o *Org) SetStored(ctx context.Context, bytes int64) error {
	return o.writeBeside(ctx, func(t tx) error { return t.execOne(`UPDATE orgs SET stored_bytes = $2 WHERE org = $1`, o.ID, bytes) })
}

// SwapSwept replaces the count as of the last collection.
func (o *Org) SwapSwept(ctx context.Context, bytes int64) (was int64, err error) {
	err = o.write(ctx, func(t tx) (err error) {
		if was, err = first(list(t, scanValue[int64], `SELECT swept_bytes FROM orgs WHERE org = $1`, o.ID)); err != nil {
			return err
		}
		return t.execOne(`UPDATE orgs SET swept_bytes = $2 WHERE org = $1`, o.ID, bytes)
	})
	return was, err
}

// revise tells other hosts to read the org's settings and keys again.
func (o *Org) revise(ctx context.Context, apply func(tx) error) error {
	return o.write(ctx, func(t tx) error {
		if err := apply(t); err != nil {
			return err
		}
		return t.execOne(`UPDATE orgs SET revision = revision + 1 WHERE org = $1`, o.ID)
	})
}
