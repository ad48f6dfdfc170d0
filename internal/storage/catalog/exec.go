package catalog

import (
	"context"
	"database/sql"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Exec is a row of execs: one command on one branch. A command that goes on running in a fork
// has a row for the fork too, under the same ID.
type Exec struct {
	Branch, ID string
	// Key is the idempotency key that the command was started with. It may be empty.
	Key       string
	State     api.ExecState
	StartedAt time.Time
	ExecDetail
}

// ExecDetail is the sealed part of an Exec.
type ExecDetail struct {
	Invocation api.Invocation `json:"invocation"`
	Stdin      bool           `json:"stdin,omitempty"`
	Terminal   bool           `json:"terminal,omitempty"`
	// Digest identifies the request that came with Key, to tell a retry from another use of the key.
	Digest   []byte        `json:"digest,omitempty"`
	Outcome  api.Outcome   `json:"outcome,omitzero"`
	EndedAt  time.Time     `json:"ended_at,omitzero"`
	CommitID string        `json:"commit_id,omitempty"`
	Error    *api.Error    `json:"error,omitempty"`
	Refused  []api.Refusal `json:"refused,omitempty"`
	// UndoTo is the commit that the branch goes back to if the command fails. It is empty if the
	// caller asked for no rollback.
	UndoTo string `json:"undo_to,omitempty"`
	// PID is the command's process id in the guest. It is recorded when the command ends.
	PID        int64 `json:"pid,omitempty"`
	RolledBack bool  `json:"rolled_back,omitempty"`
	// InputPosition is how much input the command is known to have got. The command cannot go on
	// in a saved machine in which it has got less.
	InputPosition int64 `json:"input_position,omitempty"`
	// The command's output comes after the frame AfterSeq and, once it has ended, not after LastSeq.
	AfterSeq uint64 `json:"after_seq"`
	LastSeq  uint64 `json:"last_seq,omitempty"`
}

func (e Exec) purpose() string { return "execs/" + e.Branch + "/" + e.ID }

const (
	selectExecs         = `SELECT branch, id, COALESCE(idempotency_key, ''), state, started_at, detail FROM execs WHERE org = $1 `
	selectExecsOfBranch = selectExecs + `AND branch = $2 `
	selectRunningExecs  = selectExecs + `AND state = 'running'`
)

func (o *Org) scanExec(rows *sql.Rows) (Exec, error) {
	var e Exec
	var detail []byte
	if err := rows.Scan(&e.Branch, &e.ID, &e.Key, &e.State, unixNanos{&e.StartedAt}, &detail); err != nil {
		return e, err
	}
	err := o.openDetail(e.purpose(), detail, &e.ExecDetail)
	return e, err
}

// ExecsByPrefix returns the first few of a branch's execs whose ids start with prefix.
func (o *Org) ExecsByPrefix(ctx context.Context, branch, prefix string) ([]Exec, error) {
	const query = selectExecsOfBranch + `AND id BETWEEN $3 AND $4 ORDER BY id` + limitPrefixMatches
	low, high := ExecID.bounds(prefix)
	return queryAll(o.reader(ctx), o.scanExec, query, o.ID, branch, low, high)
}

// ExecByKey returns the exec that has an idempotency key on a branch, or fails with ErrNotFound.
func (o *Org) ExecByKey(ctx context.Context, branch, key string) (Exec, error) {
	return queryOne(o.reader(ctx), o.scanExec, selectExecsOfBranch+`AND idempotency_key = $3`, o.ID, branch, key)
}

// Execs returns all of a branch's execs or only the running ones, oldest first.
func (o *Org) Execs(ctx context.Context, branch string, onlyRunning bool) ([]Exec, error) {
	const query = selectExecsOfBranch + `AND (state = 'running' OR NOT $3) ORDER BY started_at, id`
	return queryAll(o.reader(ctx), o.scanExec, query, o.ID, branch, onlyRunning)
}

// putExec adds an exec, or updates its state and detail. Its key and its start never change.
func (o *Org) putExec(q querier, e Exec) error {
	return q.execOne(`INSERT INTO execs (org, branch, id, idempotency_key, state, started_at, detail)
		VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (branch, id) DO UPDATE SET state = excluded.state, detail = excluded.detail`,
		o.ID, e.Branch, e.ID, nullIfEmpty(e.Key), e.State, e.StartedAt.UnixNano(), o.sealDetail(e.purpose(), e.ExecDetail))
}

// DeleteExec deletes an exec whose command never ran, which frees its idempotency key.
func (o *Org) DeleteExec(ctx context.Context, branch, id string) error {
	return o.writeShared(ctx, func(q querier) error {
		return q.execOne(`DELETE FROM execs WHERE org = $1 AND branch = $2 AND id = $3`, o.ID, branch, id)
	})
}
