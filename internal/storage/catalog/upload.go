package catalog

import (
	"context"
	"database/sql"
)

// This file keeps a fleet's account of S3: which commits are yet to be uploaded, and how many
// bytes each org has there.

// CommitsOnlyOn returns the commits, of any org, that a host has yet to upload. It maps the id of each
// to the id of its branch.
func (c *Catalog) CommitsOnlyOn(ctx context.Context, host string) (map[string]string, error) {
	branchOf := map[string]string{}
	add := func(rows *sql.Rows) error {
		var commit, branch string
		if err := rows.Scan(&commit, &branch); err != nil {
			return err
		}
		branchOf[commit] = branch
		return nil
	}
	err := forEachRow(c.reader(ctx), add, `SELECT id, branch FROM commits WHERE only_on = $1`, host)
	return branchOf, err
}

// NotUploaded returns the org's commits that some host has yet to upload.
func (o *Org) NotUploaded(ctx context.Context) ([]Commit, error) {
	return queryAll(o.reader(ctx), o.scanCommit, selectCommits+`WHERE org = $1 AND only_on IS NOT NULL`, o.ID)
}

// MarkUploaded records that the files of the given commits are in S3.
func (c *Catalog) MarkUploaded(ctx context.Context, commits []string) error {
	return c.write(ctx, noOrg, lockShared, func(q querier) error {
		_, err := q.exec(`UPDATE commits SET only_on = NULL WHERE id = ANY($1)`, commits)
		return err
	})
}

// AddStored adds to the count of the org's bytes in S3. bytes may be negative.
func (o *Org) AddStored(ctx context.Context, bytes int64) error {
	return o.writeShared(ctx, func(q querier) error {
		return q.execOne(`UPDATE orgs SET stored_bytes = stored_bytes + $2 WHERE org = $1`, o.ID, bytes)
	})
}

// SetStored replaces the count of the org's bytes in S3.
func (o *Org) SetStored(ctx context.Context, bytes int64) error {
	return o.writeShared(ctx, func(q querier) error {
		return q.execOne(`UPDATE orgs SET stored_bytes = $2 WHERE org = $1`, o.ID, bytes)
	})
}

// SwapBytesAfterCollection records how many bytes the org had stored after its latest collection, and returns
// the number that was recorded before.
func (o *Org) SwapBytesAfterCollection(ctx context.Context, bytes int64) (previous int64, err error) {
	err = o.writeExclusive(ctx, func(q querier) (err error) {
		previous, err = queryOne(q, scanValue[int64], `SELECT swept_bytes FROM orgs WHERE org = $1`, o.ID)
		if err != nil {
			return err
		}
		return q.execOne(`UPDATE orgs SET swept_bytes = $2 WHERE org = $1`, o.ID, bytes)
	})
	return previous, err
}
