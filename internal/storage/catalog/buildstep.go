package catalog

import (
	"context"
	"database/sql"
	"time"
)

// BuildStep is a row of build_steps, which is the build cache. It keeps its commit from collection.
type BuildStep struct {
	// Digest is the keyed hash of the key that the step is found by.
	Digest []byte
	Commit string
	UsedAt time.Time
}

const (
	selectBuildSteps       = `SELECT digest, commit_id, used_at FROM build_steps WHERE org = $1 `
	selectBuildStepCommits = `SELECT commit_id FROM build_steps WHERE org = $1`
)

func (o *Org) buildStepDigest(key string) []byte { return o.keyedHash("build/" + key) }

func scanBuildStep(rows *sql.Rows) (BuildStep, error) {
	var step BuildStep
	err := rows.Scan(&step.Digest, &step.Commit, unixNanos{&step.UsedAt})
	return step, err
}

// BuildStep returns the step with a key, or fails with ErrNotFound.
func (o *Org) BuildStep(ctx context.Context, key string) (BuildStep, error) {
	return queryOne(o.reader(ctx), scanBuildStep, selectBuildSteps+`AND digest = $2`, o.ID, o.buildStepDigest(key))
}

// BuildSteps returns every step, in no particular order.
func (o *Org) BuildSteps(ctx context.Context) ([]BuildStep, error) {
	return queryAll(o.reader(ctx), scanBuildStep, selectBuildSteps, o.ID)
}

// NewBuildStep is all that is written for a step that has ended.
type NewBuildStep struct {
	Key string
	// Branch is released from the start, and has Commit as its only commit.
	Branch Branch
	// Commit's pages and output must be durable.
	Commit Commit
	Used   Usage
}

// AddBuildStep adds all of a step, or nothing. The step takes the place of any other with its key. It
// fails with ErrNotFound if the commit's parent was collected.
func (o *Org) AddBuildStep(ctx context.Context, step NewBuildStep) error {
	return o.writeShared(ctx, func(q querier) error {
		if err := o.checkNotRemoved(q); err != nil {
			return err
		}
		if err := o.addBranch(q, step.Branch); err != nil {
			return err
		}
		// No host runs the branch.
		if err := q.execOne(`UPDATE branches SET owner = NULL WHERE org = $1 AND id = $2`, o.ID, step.Branch.ID); err != nil {
			return err
		}
		if err := o.addCommit(q, step.Commit); err != nil {
			return err
		}
		if err := o.addUsage(q, step.Branch, step.Used); err != nil {
			return err
		}
		return o.putBuildStep(q, step.Key, step.Commit.ID)
	})
}

// PutBuildStep adds another key for a commit. It fails with ErrNotFound if the commit was collected.
func (o *Org) PutBuildStep(ctx context.Context, key, commit string) error {
	return o.writeShared(ctx, func(q querier) error {
		if err := o.checkCommitUsable(q, commit); err != nil {
			return err
		}
		return o.putBuildStep(q, key, commit)
	})
}

func (o *Org) putBuildStep(q querier, key, commit string) error {
	return q.execOne(`INSERT INTO build_steps (org, digest, commit_id, used_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (org, digest) DO UPDATE SET commit_id = excluded.commit_id, used_at = excluded.used_at`,
		o.ID, o.buildStepDigest(key), commit, time.Now().UnixNano())
}

// TouchBuildStep notes that a step was used now. It does nothing for a step that is gone.
func (o *Org) TouchBuildStep(ctx context.Context, step BuildStep) error {
	return o.writeShared(ctx, func(q querier) error {
		_, err := q.exec(`UPDATE build_steps SET used_at = $3 WHERE org = $1 AND digest = $2`, o.ID, step.Digest, time.Now().UnixNano())
		return err
	})
}

// DeleteBuildSteps deletes the steps that have not been used or replaced since they were read. Their
// commits are left to the next collection.
func (o *Org) DeleteBuildSteps(ctx context.Context, steps []BuildStep) error {
	_, err := inBatches(ctx, o, steps, func(q querier, step BuildStep, _ map[string]bool) (int, error) {
		return q.exec(`DELETE FROM build_steps WHERE org = $1 AND digest = $2 AND used_at = $3`, o.ID, step.Digest, step.UsedAt.UnixNano())
	})
	return err
}
