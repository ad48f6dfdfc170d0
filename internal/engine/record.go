package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// This file writes a branch's row, with its commits, execs and events. Only actions call it.

// retryPeriod is how often a branch tries again to write what it could not.
const retryPeriod = 5 * time.Second

// save writes u in the state that the state machine gives the branch now.
func (a *actor) save(ctx context.Context, u catalog.Update) error {
	u.Branch.State = a.now().stored
	return a.write(ctx, u)
}

// write writes u with the present active time, and with whatever was postponed. The state in
// u is branch.State.Stored, or else branch.Do.Then. A write is never cancelled, since what it
// records has happened.
func (a *actor) write(ctx context.Context, u catalog.Update) error {
	now := a.now()
	u.Branch.Active, u.Used = now.row.Active, usageOf(a.row.Shape, now.unmetered)
	u.Execs = append(slices.Collect(maps.Values(a.unsavedExecs)), u.Execs...)
	commits := u.Commits()
	if len(commits) > 0 || u.Branch.State == api.StateReleased {
		u.Branch.Recovery = nil
	}
	a.announce(&u)
	defer a.markLocal(commits)()
	if err := a.catalog.Apply(context.WithoutCancel(ctx), u); err != nil {
		return err
	}
	a.metrics.countUpdate(u)
	if len(u.Events) > 0 {
		a.Webhooks.Poke()
	}
	if len(commits) > 0 {
		a.head = *commits[len(commits)-1]
	}
	if a.keptDisk != nil {
		a.keptDisk.Release()
		a.keptDisk = nil
	}
	a.trackCommands(u.Execs)

	a.lock.Lock()
	defer a.lock.Unlock()
	a.row, a.unsavedRow, a.unsavedExecs = u.Branch, false, nil
	a.notify()
	return nil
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

// note is write for what has happened whether or not it can be written.
func (a *actor) note(ctx context.Context, state api.State, row catalog.Branch, execs ...catalog.Exec) {
	u := catalog.Update{Branch: row, Execs: execs}
	u.Branch.State = state
	if err := a.write(ctx, u); err != nil {
		a.logger.Error("cannot record a branch", "branch", a.id, "error", err)
		a.postpone(row, execs...)
		a.flushLater()
	}
}

// record writes the row, if it lags behind the branch.
func (a *actor) record(ctx context.Context) {
	if state := a.now().stored; a.unsavedRow || state != a.row.State {
		a.note(ctx, state, a.row)
	}
}

// postpone makes a change visible, and leaves it to the next write.
func (a *actor) postpone(row catalog.Branch, execs ...catalog.Exec) {
	unsaved := map[string]catalog.Exec{} // a new map, since others may be reading the old
	maps.Copy(unsaved, a.unsavedExecs)
	for _, e := range execs {
		unsaved[e.ID] = e
	}
	a.trackCommands(execs)
	a.lock.Lock()
	defer a.lock.Unlock()
	a.row, a.unsavedRow, a.unsavedExecs = row, true, unsaved
	a.notify()
}

// flushLater has what was postponed written in a while, unless the org closes first.
func (a *actor) flushLater() {
	if a.flushDue.Swap(true) {
		return
	}
	a.addUser(1)
	a.workers.Go(func() {
		defer a.done()
		select {
		case <-a.life.Done():
		case <-time.After(retryPeriod):
			a.flushDue.Store(false)
			a.tell(branch.Flush)
		}
	})
}

// ownLog returns the branch's log, and reads its head.
func (a *actor) ownLog(ctx context.Context) (*output.Log, error) {
	if a.head.ID != a.row.Head {
		head, err := a.catalog.Head(ctx, a.row)
		if err != nil {
			return nil, fmt.Errorf("read head: %w", err)
		}
		if err := a.awaitUpload(ctx, head); err != nil {
			return nil, err
		}
		a.head = head
	}
	committed := a.head.OutputSeq
	if point := a.row.Recovery; point != nil {
		committed = max(committed, point.OutputSeq)
	}
	return a.logs.Log(a.id, committed)
}

// restLog closes the log's file, and returns its last frame.
func (a *actor) restLog(ctx context.Context) uint64 {
	log, err := a.ownLog(ctx)
	if err != nil {
		return 0 // whoever reads it will be told
	}
	_ = log.Rest() // frames that it cannot write stay in memory
	return log.Head()
}

// appendCommit adds c to u as the branch's new head, after any commit that u already has. The
// caller has set what c is for, its machine and its output.
func (a *actor) appendCommit(u *catalog.Update, c catalog.Commit) {
	parent := cmp.Or(u.Commit, &a.head)
	c.ID, c.Branch, c.Parent, c.Depth, c.CreatedAt = catalog.CommitID.New(), a.id, parent.ID, parent.Depth+1, time.Now().UTC()
	if u.Commit == nil {
		u.Commit = &c
	} else {
		u.Second = &c
	}
	u.Branch.Head, u.Branch.Shape = c.ID, c.Shape
}
