package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// This file writes a branch's row, with its commits, execs and events. Only actions call it.

// retryPeriod is how often a branch tries again to write what it could not.
const retryPeriod = 5 * time.Second

// write writes an update, in the state that the state machine gives the branch now.
func (a *actor) write(ctx context.Context, u catalog.Update) error {
	return a.writeInState(ctx, a.view().stateToStore, u)
}

// writeInState is write for an action that changes the branch's state, to its branch.Do.Then. It adds
// the active time, the events, and whatever was postponed. Every write of the branch ends here.
func (a *actor) writeInState(ctx context.Context, state api.State, u catalog.Update) error {
	now := a.view()
	u.Branch.State = state
	u.Branch.Active = now.row.Active
	u.Used = tenant.UsageOf(a.row.Shape, now.unrecorded)
	u.Execs = append(slices.Collect(maps.Values(a.unsavedExecs)), u.Execs...)
	commits := u.Commits()
	if len(commits) > 0 || state == api.StateReleased {
		u.Branch.Recovery = nil
	}
	a.addEvents(&u)
	if err := a.repo.Apply(ctx, u); err != nil {
		return err
	}

	a.runner.cfg.Metrics.CountUpdate(u)
	if len(u.Events) > 0 {
		a.runner.cfg.EventsAdded()
	}
	if len(commits) > 0 {
		a.head = *commits[len(commits)-1]
	}
	if a.keptDisk != nil {
		a.keptDisk.Release()
		a.keptDisk = nil
	}
	a.trackCommands(u.Execs)

	a.mu.Lock()
	defer a.mu.Unlock()
	a.row = u.Branch
	a.unsavedRow = false
	a.unsavedExecs = nil
	a.notify()
	return nil
}

// addEvents adds to an update the events that lead to it from the last event. A branch has no events
// until it has run.
func (a *actor) addEvents(u *catalog.Update) {
	row := &u.Branch
	// A damaged row has lost the events' numbers, and nobody is told of a throwaway fork.
	if row.Damaged || row.TrialOf != "" {
		return
	}
	row.LastEvent = a.row.LastEvent
	row.Announced = a.row.Announced
	add := func(kind api.EventType, e api.Event) {
		row.LastEvent++
		e.Seq = row.LastEvent
		e.Type = kind
		e.Time = time.Now().UTC()
		e.Org = a.repo.Catalog.ID
		e.Branch = a.id
		e.Name = row.Name
		e.State = row.State
		e.CommitID = cmp.Or(e.CommitID, row.Head)
		u.Events = append(u.Events, e)
	}
	previous := cmp.Or(row.Announced, a.row.State)
	commits := u.Commits()
	if previous == api.StateCreating {
		if row.State != api.StateRunning {
			return
		}
		add(row.Origin, api.Event{})
		previous = row.State
		// A commit that the branch made while it was being created is announced only now.
		if a.head.Branch == a.id {
			commits = []*catalog.Commit{&a.head}
		}
	}
	for _, c := range commits {
		add(
			api.EventCommit,
			api.Event{CommitID: c.ID, Kind: c.Kind, OutputSeq: c.OutputSeq, ExecID: c.ExecID, ExitCode: c.Outcome.ExitCode},
		)
	}
	row.Announced = row.State
	if row.State != previous {
		add(api.EventStateChanged, api.Event{Previous: previous, Reason: row.Reason})
	}
}

// trackCommands keeps a.commands in step with changed rows.
func (a *actor) trackCommands(execs []catalog.Exec) {
	for _, e := range execs {
		if e.State == api.ExecRunning {
			a.commands[e.ID] = e
		} else {
			delete(a.commands, e.ID)
		}
	}
}

// writeOrPostpone is writeInState for a change that has happened whether or not it can be written.
func (a *actor) writeOrPostpone(ctx context.Context, state api.State, row catalog.Branch, execs ...catalog.Exec) {
	if err := a.writeInState(ctx, state, catalog.Update{Branch: row, Execs: execs}); err != nil {
		a.logger.Error("cannot record a branch", "error", err)
		a.postpone(row, execs...)
		a.flushLater()
	}
}

// writeIfStale writes the row, if it lags behind the branch.
func (a *actor) writeIfStale(ctx context.Context) {
	if state := a.view().stateToStore; a.unsavedRow || state != a.row.State {
		a.writeOrPostpone(ctx, state, a.row)
	}
}

// postpone makes a change visible to callers, and leaves it to the next write.
func (a *actor) postpone(row catalog.Branch, execs ...catalog.Exec) {
	// This is a new map, since holders of a view may be reading the old one.
	unsaved := map[string]catalog.Exec{}
	maps.Copy(unsaved, a.unsavedExecs)
	for _, e := range execs {
		unsaved[e.ID] = e
	}
	a.trackCommands(execs)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.row = row
	a.unsavedRow = true
	a.unsavedExecs = unsaved
	a.notify()
}

// flushLater has what was postponed written in a while, unless the org closes first.
func (a *actor) flushLater() {
	if a.flushDue.Swap(true) {
		return
	}
	a.retain()
	a.background(func() {
		defer a.done()
		select {
		case <-a.orgContext().Done():
		case <-time.After(retryPeriod):
			a.flushDue.Store(false)
			a.tell(branch.Flush)
		}
	})
}

// hasReadHead reports whether a.head is the commit that the row names.
func (a *actor) hasReadHead() bool { return a.head.ID == a.row.Head }

// openLog returns the branch's log. It also reads a.head, if no action has yet.
func (a *actor) openLog(ctx context.Context) (*output.Log, error) {
	if !a.hasReadHead() {
		head, err := a.repo.OpenHead(ctx, a.row)
		if err != nil {
			return nil, err
		}
		a.head = head
	}
	committed := a.head.OutputSeq
	if point := a.row.Recovery; point != nil {
		committed = max(committed, point.OutputSeq)
	}
	return a.repo.Logs.Log(a.id, committed)
}

// closeLog closes the log's file, and returns the number of its last frame. A log that cannot be
// opened gives 0, and its readers are told why. Frames that cannot be written stay in memory.
func (a *actor) closeLog(ctx context.Context) uint64 {
	log, err := a.openLog(ctx)
	if err != nil {
		return 0
	}
	_ = log.CloseFile()
	return log.Head()
}

// appendCommit adds c to an update as the branch's new head, after any commit that the update already
// has. The caller has set what c is for, its machine and its output.
func (a *actor) appendCommit(u *catalog.Update, c catalog.Commit) {
	parent := cmp.Or(u.Commit, &a.head)
	c.ID = catalog.CommitID.New()
	c.Branch = a.id
	c.Parent = parent.ID
	c.Depth = parent.Depth + 1
	c.CreatedAt = time.Now().UTC()
	if u.Commit == nil {
		u.Commit = &c
	} else {
		u.Rollback = &c
	}
	u.Branch.Head = c.ID
	u.Branch.Shape = c.Shape
}

// writeNewHead appends one commit whose machine is already stored.
func (a *actor) writeNewHead(ctx context.Context, c catalog.Commit) error {
	u := catalog.Update{Branch: a.row}
	a.appendCommit(&u, c)
	return a.write(ctx, u)
}
