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

// collectBatchSize is how many rows a collection changes before other writers get a turn.
const collectBatchSize = 256

// Collect deletes the commits and branches that no living branch or tag reaches, and expires the
// commits whose machines no retention policy keeps. A branch counts as living until grace after
// its release. If a commit that is to be kept is damaged or missing, Collect changes nothing.
//
// Collect changes only rows. The caller then frees the pages and the output that no row names.
func (o *Org) Collect(ctx context.Context, grace time.Duration) (api.Collected, error) {
	var done api.Collected
	outline, err := o.Outline(ctx)
	if err != nil {
		return done, err
	}
	plan, err := outline.planCollection(time.Now(), grace)
	if err != nil {
		return done, err
	}
	done.Commits, err = inBatches(ctx, o, plan.commitsToDelete, o.deleteCommit)
	if err != nil {
		return done, err
	}
	done.Expired, err = inBatches(ctx, o, plan.commitsToExpire, o.expireCommit)
	if err != nil {
		return done, err
	}
	done.Branches, err = inBatches(ctx, o, plan.branchesToDelete, o.deleteBranch)
	return done, err
}

// collectStep collects one item, and returns the number of rows that it changed. inUse has the
// commits that are a living branch's head, have a tag or are in the build cache, as of the step's transaction.
type collectStep[T any] func(q querier, item T, inUse map[string]bool) (int, error)

// inBatches runs step on each item, with one transaction for each batch, and returns the sum of the
// counts that were committed. It reads the commits in use again for each batch, because a commit
// may have been forked or tagged since the collection was planned.
func inBatches[T any](ctx context.Context, o *Org, items []T, step collectStep[T]) (int, error) {
	total := 0
	for batch := range slices.Chunk(items, collectBatchSize) {
		var changed int
		err := o.writeExclusive(ctx, func(q querier) error {
			changed = 0
			inUse, err := o.commitsInUse(q)
			if err != nil {
				return err
			}
			for _, item := range batch {
				n, err := step(q, item, inUse)
				if err != nil {
					return err
				}
				changed += n
			}
			return nil
		})
		if err != nil {
			return total, err
		}
		total += changed
	}
	return total, nil
}

// selectCommitsInUse lists the heads of living branches and the commits of tags and of the build cache.
const selectCommitsInUse = `SELECT head FROM branches WHERE org = $1 AND state <> 'released'
	UNION SELECT commit_id FROM tags WHERE org = $1
	UNION SELECT commit_id FROM build_steps WHERE org = $1`

func (o *Org) commitsInUse(q querier) (map[string]bool, error) {
	ids, err := queryAll(q, scanValue[string], selectCommitsInUse, o.ID)
	if err != nil {
		return nil, err
	}
	inUse := make(map[string]bool, len(ids))
	for _, id := range ids {
		inUse[id] = true
	}
	return inUse, nil
}

// deleteCommit deletes a commit, unless it is in use or has a child.
func (o *Org) deleteCommit(q querier, n *Node, inUse map[string]bool) (int, error) {
	if inUse[n.ID] {
		return 0, nil
	}
	return q.exec(`DELETE FROM commits WHERE org = $1 AND id = $2
		AND NOT EXISTS (SELECT 1 FROM commits AS child WHERE child.parent = $2)`, o.ID, n.ID)
}

// expireCommit drops a commit's volumes, unless the commit is in use or is gone. It expires a
// damaged commit too, which gives that a readable detail again.
func (o *Org) expireCommit(q querier, n *Node, inUse map[string]bool) (int, error) {
	scanEvenIfDamaged := func(rows *sql.Rows) (Commit, error) {
		c, err := o.scanCommit(rows)
		if errors.Is(err, seal.ErrDamaged) {
			// It is not known where the commit's own output starts, so it is given none.
			c.AfterSeq = c.OutputSeq
			return c, nil
		}
		return c, err
	}
	c, err := queryOne(q, scanEvenIfDamaged, selectCommitByID, o.ID, n.ID)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	if err != nil || inUse[n.ID] {
		return 0, err
	}
	c.SetVolumes([CommitVolumes]store.Volume{})
	c.Expired = true
	return q.exec(`UPDATE commits SET detail = $3 WHERE org = $1 AND id = $2`, o.ID, c.ID, o.sealCommit(c))
}

// deleteEmptyBranch deletes the branch $2 if it is released, has no commit left, and gives no tag its settings.
const deleteEmptyBranch = `DELETE FROM branches WHERE org = $1 AND id = $2 AND state = 'released'
	AND NOT EXISTS (SELECT 1 FROM commits WHERE commits.branch = branches.id)
	AND NOT EXISTS (SELECT 1 FROM tags WHERE tags.org = $1 AND tags.via = branches.id)`

// deleteBranch deletes a released branch's execs, and the branch too once no commit or tag needs it.
func (o *Org) deleteBranch(q querier, id string, _ map[string]bool) (int, error) {
	if _, err := q.exec(`DELETE FROM execs WHERE org = $1 AND branch = $2`, o.ID, id); err != nil {
		return 0, err
	}
	return q.exec(deleteEmptyBranch, o.ID, id)
}

// deleteUnreachableCommits deletes the commits of the branch $2 that no living branch or tag
// reaches, and from which no commit of another branch descends.
const deleteUnreachableCommits = `WITH RECURSIVE live (commit_id) AS (
	` + selectCommitsInUse + `
	UNION SELECT parent FROM live JOIN commits ON id = commit_id WHERE parent IS NOT NULL
) DELETE FROM commits WHERE org = $1 AND id NOT IN (SELECT commit_id FROM live) AND branch = $2 AND depth >= (
	SELECT COALESCE(MAX(child.depth), 0) FROM commits AS own JOIN commits AS child ON child.parent = own.id
	WHERE own.branch = $2 AND child.branch <> $2
)`

// Discard collects one released branch at once, with no grace period. The commits that another
// branch or a tag needs stay, and so then does the branch's row.
func (o *Org) Discard(ctx context.Context, branch string) error {
	return o.writeExclusive(ctx, func(q querier) error {
		if _, err := q.exec(deleteUnreachableCommits, o.ID, branch); err != nil {
			return err
		}
		_, err := q.exec(deleteEmptyBranch, o.ID, branch)
		return err
	})
}

// Volumes returns every volume of a template, a named volume, a recovery point or a commit. They are
// the roots for a collection of the page store, so Volumes fails if one of those rows is damaged.
func (o *Org) Volumes(ctx context.Context) ([]store.Volume, error) {
	var volumes []store.Volume
	templates, err := o.Templates(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range templates {
		volumes = append(volumes, t.Volumes()...)
	}
	named, err := o.NamedVolumes(ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range named {
		volumes = append(volumes, v.Volumes()...)
	}
	// The branches are read before the commits, since a recovery point can become a commit meanwhile.
	branches, err := o.Branches(ctx, false)
	if err != nil {
		return nil, err
	}
	for _, b := range branches {
		if b.Recovery != nil {
			volumes = append(volumes, b.Recovery.Volumes()...)
		}
	}
	addVolumes := func(rows *sql.Rows) error {
		c, err := o.scanCommit(rows)
		volumes = append(volumes, c.Volumes()...)
		return err
	}
	if err := forEachRow(o.reader(ctx), addVolumes, selectCommits+`WHERE org = $1`, o.ID); err != nil {
		return nil, err
	}
	return volumes, nil
}
