package catalog

import (
	"context"
	"database/sql"

	"github.com/pressly/goose/v3"

	"github.com/ramet-vm/ramet/internal/store"
)

// deleteUnreachable removes the commits that no living branch or tag reaches.
const deleteUnreachable = `WITH RECURSIVE live (commit_id) AS (
	SELECT head FROM branches WHERE org = $1 AND state <> 'released'
	UNION SELECT commit_id FROM tags WHERE org = $1
	UNION SELECT parent FROM live JOIN commits ON id = commit_id WHERE parent IS NOT NULL
) DELETE FROM commits WHERE org = $1 AND id NOT IN (SELECT commit_id FROM live) `

// pastLastFork narrows deleteUnreachable to the commits of branch $2 from which
// no other branch's grow.
const pastLastFork = `AND branch = $2 AND depth >= (
	SELECT COALESCE(MAX(child.depth), 0) FROM commits AS own JOIN commits AS child ON child.parent = own.id
	WHERE own.branch = $2 AND child.branch <> $2
)`

// deleteEmpty removes the released branches that have no commit left.
const deleteEmpty = `DELETE FROM branches WHERE org = $1 AND state = 'released'
	AND NOT EXISTS (SELECT 1 FROM commits WHERE commits.branch = branches.id) `

// Collect removes the rows that no living branch or tag reaches.
func (o *Org) Collect(ctx context.Context) (commits, branches int, err error) {
	err = o.write(ctx, func(t tx) (err error) {
		if commits, err = t.exec(deleteUnreachable, o.ID); err != nil {
			return err
		}
		if branches, err = t.exec(deleteEmpty, o.ID); err != nil {
			return err
		}
		_, err = t.exec(`DELETE FROM execs WHERE org = $1 AND branch IN (SELECT id FROM branches WHERE org = $1 AND state = 'released')`, o.ID)
		return err
	})
	return commits, branches, err
}

// Discard is Collect for one released branch, whose creation failed.
func (o *Org) Discard(ctx context.Context, branch string) error {
	return o.write(ctx, func(t tx) error {
		if _, err := t.exec(deleteUnreachable+pastLastFork, o.ID, branch); err != nil {
			return err
		}
		_, err := t.exec(deleteEmpty+`AND id = $2`, o.ID, branch)
		return err
	})
}

// Shrink gives the space of removed rows back, where the database does not by itself.
func (c *Catalog) Shrink(ctx context.Context) error {
	if c.dialect != goose.DialectSQLite3 {
		return nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	for _, pragma := range []string{"incremental_vacuum", "wal_checkpoint(truncate)"} {
		if _, err := list(c.read(ctx), func(*sql.Rows) (any, error) { return nil, nil }, "PRAGMA "+pragma); err != nil {
			return err
		}
	}
	return nil
}

// Volumes returns every volume that a row names.
func (o *Org) Volumes(ctx context.Context) (volumes []store.Volume, err error) {
	templates, err := o.Templates(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range templates {
		volumes = append(volumes, t.Volumes()...)
	}
	_, err = list(o.read(ctx), func(rows *sql.Rows) (struct{}, error) {
		c, err := o.scanCommit(rows)
		volumes = append(volumes, c.Volumes()...)
		return struct{}{}, err
	}, selectCommits+`WHERE org = $1`, o.ID)
	return volumes, err
}

// LastCommittedSeq returns the last frame that a commit of a branch holds, or 0.
func (o *Org) LastCommittedSeq(ctx context.Context, branch string) (uint64, error) {
	return first(list(o.read(ctx), scanValue[uint64], `SELECT COALESCE(MAX(output_seq), 0) FROM commits WHERE org = $1 AND branch = $2`, o.ID, branch))
}
