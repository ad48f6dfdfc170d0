package catalog

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// deleteUnreachable removes the commits of branch $2 that no living branch or tag
// reaches, and from which no other branch's grow.
const deleteUnreachable = `WITH RECURSIVE live (commit_id) AS (
	SELECT head FROM branches WHERE org = $1 AND state <> 'released'
	UNION SELECT commit_id FROM tags WHERE org = $1
	UNION SELECT parent FROM live JOIN commits ON id = commit_id WHERE parent IS NOT NULL
) DELETE FROM commits WHERE org = $1 AND id NOT IN (SELECT commit_id FROM live) AND branch = $2 AND depth >= (
	SELECT COALESCE(MAX(child.depth), 0) FROM commits AS own JOIN commits AS child ON child.parent = own.id
	WHERE own.branch = $2 AND child.branch <> $2
)`

// deleteEmpty removes a released branch that has no commit left.
const deleteEmpty = `DELETE FROM branches WHERE org = $1 AND id = $2 AND state = 'released'
	AND NOT EXISTS (SELECT 1 FROM commits WHERE commits.branch = branches.id) `

// collectBatch is how many rows a collection changes before other writers get a turn.
const collectBatch = 256

// Collect removes the rows that no living branch or tag reaches, but those of branches
// that were released less than grace ago. It also expires the commits that no branch keeps.
func (o *Org) Collect(ctx context.Context, grace time.Duration) (got api.Collected, err error) {
	outline, err := o.Outline(ctx)
	if err != nil {
		return got, err
	}
	v, err := outline.judge(time.Now(), grace)
	if err == nil {
		got.Commits, err = inBatches(ctx, o, v.remove, o.removeCommit)
	}
	if err == nil {
		got.Expired, err = inBatches(ctx, o, v.expire, o.expireCommit)
	}
	if err == nil {
		got.Branches, err = inBatches(ctx, o, v.branches, o.removeBranch)
	}
	return got, err
}

// inBatches adds up what apply returns. That is told which commits a living branch or
// a tag names by now, since they may have been forked after the outline was read.
func inBatches[T any](ctx context.Context, o *Org, items []T, apply func(t tx, item T, named map[string]bool) (int, error)) (total int, err error) {
	for batch := range slices.Chunk(items, collectBatch) {
		var count int
		if err := o.write(ctx, func(t tx) error {
			ids, err := list(t, scanValue[string], `SELECT head FROM branches WHERE org = $1 AND state <> 'released' UNION SELECT commit_id FROM tags WHERE org = $1`, o.ID)
			named := map[string]bool{}
			for _, id := range ids {
				named[id] = true
			}
			count = 0
			for i := 0; i < len(batch) && err == nil; i++ {
				var n int
				n, err = apply(t, batch[i], named)
				count += n
			}
			return err
		}); err != nil {
			return total, err
		}
		total += count
	}
	return total, nil
}

func (o *Org) removeCommit(t tx, n *Node, named map[string]bool) (int, error) {
	if named[n.ID] {
		return 0, nil
	}
	return t.exec(`DELETE FROM commits WHERE org = $1 AND id = $2 AND NOT EXISTS (SELECT 1 FROM commits AS child WHERE child.parent = $2)`, o.ID, n.ID)
}

// expireCommit also replaces a detail that is damaged.
func (o *Org) expireCommit(t tx, n *Node, named map[string]bool) (int, error) {
	found, err := list(t, func(rows *sql.Rows) (Commit, error) {
		c, err := o.scanCommit(rows)
		if errors.Is(err, seal.ErrDamaged) {
			c.AfterSeq, err = c.OutputSeq, nil
		}
		return c, err
	}, selectCommits+`WHERE org = $1 AND id = $2`, o.ID, n.ID)
	if len(found) == 0 || named[n.ID] {
		return 0, err
	}
	c := found[0]
	c.SetVolumes([CommitVolumes]store.Volume{})
	c.Expired = true
	return t.exec(`UPDATE commits SET detail = $3 WHERE org = $1 AND id = $2`, o.ID, c.ID, o.boxCommit(c))
}

func (o *Org) removeBranch(t tx, id string, _ map[string]bool) (int, error) {
	if _, err := t.exec(`DELETE FROM execs WHERE org = $1 AND branch = $2`, o.ID, id); err != nil {
		return 0, err
	}
	return t.exec(deleteEmpty, o.ID, id)
}

// Discard is Collect for one released branch, of which nothing is to remain.
func (o *Org) Discard(ctx context.Context, branch string) error {
	return o.write(ctx, func(t tx) error {
		if _, err := t.exec(deleteUnreachable, o.ID, branch); err != nil {
			return err
		}
		_, err := t.exec(deleteEmpty, o.ID, branch)
		return err
	})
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
	// The branches come before the commits, since a recovery point can become a commit meanwhile.
	branches, err := o.Branches(ctx, false)
	if err != nil {
		return nil, err
	}
	for _, b := range branches {
		if b.Recovery != nil {
			volumes = append(volumes, b.Recovery.Volumes()...)
		}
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
