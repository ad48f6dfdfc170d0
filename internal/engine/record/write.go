package record

import (
	"context"
	"maps"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// NewUpdate returns an update that leaves the row as it is, for the caller to add its changes to.
func (r *Record) NewUpdate() catalog.Update { return catalog.Update{Branch: r.row} }

// Write writes an update, in the state that the branch has now.
func (r *Record) Write(ctx context.Context, u catalog.Update) error {
	state, _ := r.cfg.Present()
	return r.WriteInState(ctx, state, u)
}

// WriteInState writes an update in one transaction, with the given state in its row. It adds the active
// time, the events, and the execs that were postponed. A commit or a release drops the recovery point.
// If the write fails, the Record is unchanged.
func (r *Record) WriteInState(ctx context.Context, state api.State, u catalog.Update) error {
	_, active := r.cfg.Present()
	u.Branch.State = state
	u.Branch.Active = active
	u.Used = tenant.UsageOf(r.row.Shape, active-r.row.Active)
	u.Execs = append(slices.Collect(maps.Values(r.postponedExecs)), u.Execs...)
	commits := u.Commits()
	if len(commits) > 0 || state == api.StateReleased {
		u.Branch.Recovery = nil
	}
	r.addEvents(&u)
	if err := r.repo.Apply(ctx, u); err != nil {
		return err
	}

	r.cfg.Written(u)
	if len(commits) > 0 {
		r.head = *commits[len(commits)-1]
	}
	if r.held != nil {
		r.held.Release()
		r.held = nil
	}
	r.trackCommands(u.Execs)

	r.mu.Lock()
	r.row = u.Branch
	r.hasPostponed = false
	r.postponedExecs = nil
	r.mu.Unlock()
	r.cfg.Changed()
	return nil
}

// WriteOrPostpone is WriteInState for a change that has happened whether or not it can be written.
func (r *Record) WriteOrPostpone(ctx context.Context, state api.State, row catalog.Branch, execs ...catalog.Exec) {
	if err := r.WriteInState(ctx, state, catalog.Update{Branch: row, Execs: execs}); err != nil {
		r.cfg.Log.Error("cannot record a branch", "error", err)
		r.Postpone(row, execs...)
		r.cfg.RetryLater()
	}
}

// WriteIfStale writes the row, if the catalog lags behind the branch.
func (r *Record) WriteIfStale(ctx context.Context) {
	if state, _ := r.cfg.Present(); r.hasPostponed || state != r.row.State {
		r.WriteOrPostpone(ctx, state, r.row)
	}
}

// Postpone makes a change visible to readers, and leaves it to the next write.
func (r *Record) Postpone(row catalog.Branch, execs ...catalog.Exec) {
	postponed := map[string]catalog.Exec{}
	maps.Copy(postponed, r.postponedExecs)
	for _, e := range execs {
		postponed[e.ID] = e
	}
	r.trackCommands(execs)

	r.mu.Lock()
	r.row = row
	r.hasPostponed = true
	r.postponedExecs = postponed
	r.mu.Unlock()
	r.cfg.Changed()
}

// HoldUntilWritten takes over a hold on pages that the row is about to name, and releases it after the
// next write.
func (r *Record) HoldUntilWritten(pages *store.Hold) { r.held = pages }

// HoldsPages reports whether a hold from HoldUntilWritten still waits for that write.
func (r *Record) HoldsPages() bool { return r.held != nil }
