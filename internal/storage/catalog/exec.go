package catalog

import (
	"context"
	"database/sql"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Exec is a row of execs. A command that runs on in a fork has one there too,
// under the same id.
type Exec struct {
	Branch, ID string
	Key        string // its idempotency key, if it has one
	State      api.ExecState
	StartedAt  time.Time
	ExecDetail
}

// ExecDetail is the sealed part of an Exec.
type ExecDetail struct {
	Invocation api.Invocation `json:"invocation"`
	Stdin      bool           `json:"stdin,omitempty"`
	Terminal   bool           `json:"terminal,omitempty"`
	Digest     []byte         `json:"digest,omitempty"` // of the request that came with Key
	Outcome    api.Outcome    `json:"outcome,omitzero"`
	EndedAt    time.Time      `json:"ended_at,omitzero"`
	CommitID   string         `json:"commit_id,omitempty"`
	Error      *api.Error     `json:"error,omitempty"`
	Refused    []api.Refusal  `json:"refused,omitempty"`
	UndoTo     string         `json:"undo_to,omitempty"` // the commit that its failure goes back to
	PID        int64          `json:"pid,omitempty"`     // once it has ended
	RolledBack bool           `json:"rolled_back,omitempty"`
	// InputPosition is how much input it is known to have got. It cannot go on in a saved
	// machine in which it has got less.
	InputPosition int64 `json:"input_position,omitempty"`
	// Its output comes after AfterSeq and, once it has ended, not after LastSeq.
	AfterSeq uint64 `json:"after_seq"`
	LastSeq  uint64 `json:"last_seq,omitempty"`
}

func (e Exec) purpose() string { return "execs/" + e.Branch + "/" + e.ID }

const (
	selectAllExecs = `SELECT branch, id, COALESCE(idempotency_key, ''), state, started_at, detail FROM execs WHERE org = $1 `
	selectExecs    = selectAllExecs + `AND branch = $2 `
	selectRunning  = selectAllExecs + `AND state = 'running'`
)

func (o *Org) scanExec(rows *sql.Rows) (e Exec, err error) {
	var detail []byte
	if err := rows.Scan(&e.Branch, &e.ID, &e.Key, &e.State, nanos{&e.StartedAt}, &detail); err != nil {
		return e, err
	}
	err = o.unbox(e.purpose(), detail, &e.ExecDetail)
	return e, err
}

// ExecsByPrefix returns a few of a branch's execs whose ids start with prefix.
func (o *Org) ExecsByPrefix(ctx context.Context, branch, prefix string) ([]Exec, error) {
	low, high := ExecID.bounds(prefix)
	return list(o.read(ctx), o.scanExec, selectExecs+`AND id BETWEEN $3 AND $4 ORDER BY id`+fewMatches, o.ID, branch, low, high)
}

// ExecByKey returns the exec that has an idempotency key on a branch.
func (o *Org) ExecByKey(ctx context.Context, branch, key string) (Exec, error) {
	return first(list(o.read(ctx), o.scanExec, selectExecs+`AND idempotency_key = $3`, o.ID, branch, key))
}

// Execs returns a branch's execs, oldest first: all, or only the running ones.
func (o *Org) Execs(ctx context.Context, branch string, onlyRunning bool) ([]Exec, error) {
	return list(o.read(ctx), o.scanExec, selectExecs+`AND (state = 'running' OR NOT $3) ORDER BY started_at, id`, o.ID, branch, onlyRunning)
}

func (o *Org) putExec(t tx, e Exec) error {
	return t.execOne(`INSERT INTO execs (org, branch, id, idempotency_key, state, started_at, detail) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (branch, id) DO UPDATE SET state = excluded.state, detail = excluded.detail`,
		o.ID, e.Branch, e.ID, orNull(e.Key), e.State, e.StartedAt.UnixNano(), o.box(e.purpose(), e.ExecDetail))
}

// DeleteExec removes an exec that never ran, which frees its key.
func (o *Org) DeleteExec(ctx context.Context, branch, id string) error {
	return o.writeBeside(ctx, func(t tx) error {
		return t.execOne(`DELETE FROM execs WHERE org = $1 AND branch = $2 AND id = $3`, o.ID, branch, id)
	})
}
