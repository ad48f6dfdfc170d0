package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has what a rollback and a race's win share. Each appends a commit whose machine did not
// grow from the branch's VM, and may do so only if that undoes no other caller's work.

var errHeadMoved = api.Errorf(api.CodeHeadMoved, "another caller has used the branch meanwhile")

// rollBack records the end of a command that failed, and in the same write a commit with the
// machine from before the command. If it cannot go back, it keeps all, and the exec says why.
func (a *actor) rollBack(ctx context.Context, failed catalog.Commit, exec *catalog.Exec, since *guestlink.Baseline) error {
	keepAll := func(cause error) error {
		exec.Error = Explain(fmt.Errorf("the command failed, and was not undone: %w", cause))
		if errors.Is(cause, errHeadMoved) {
			exec.Error.Hint = fmt.Sprintf("All work is kept. `ramet restore %s` opens the machine from before the command.", exec.UndoTo)
		}
		return a.commit(ctx, failed, exec)
	}
	if since == nil { // an earlier release started the command, so other callers' work cannot be detected
		return keepAll(errHeadMoved)
	}
	back, held, err := a.holdCommit(ctx, exec.UndoTo)
	if err != nil {
		return keepAll(err)
	}
	defer held.release()
	missing, err := a.commandsMissingFrom(ctx, back)
	if err != nil {
		return keepAll(err)
	}
	if len(missing) > 1 { // the command itself is one
		return keepAll(errHeadMoved)
	}
	thaw, err := a.freezeIfUnused(ctx, back.ID, *since)
	if err != nil {
		return keepAll(err)
	}
	if a.head.Shape.GPU { // its commit needs the link, to sync the disk
		thaw()
	}

	failed.RolledBack = true
	err = a.commitWith(ctx, failed, exec, extras{amend: func(u *catalog.Update) error {
		u.Execs[0].RolledBack = true
		a.appendCommit(u, rollbackTo(back, *u.Commit))
		return nil
	}})
	if err != nil {
		thaw()
		return err
	}
	a.report.HeadReplaced = true
	return nil
}

// rollbackTo returns the commit that follows tip, and has the machine of back.
func rollbackTo(back, tip catalog.Commit) catalog.Commit {
	undo := catalog.Commit{Kind: api.KindRollback, OutputSeq: tip.OutputSeq}
	undo.Machine, undo.Interrupted, undo.AfterSeq = back.Machine, back.Interrupted, tip.OutputSeq
	undo.Undoes, undo.Message = tip.Depth-back.Depth, "undoes the last commit"
	if undo.Undoes > 1 {
		undo.Message = fmt.Sprintf("undoes the last %d commits", undo.Undoes)
	}
	return undo
}

// commandsMissingFrom returns the branch's running commands that a commit's machine does not
// run. It fails if this host cannot start that machine.
func (a *actor) commandsMissingFrom(ctx context.Context, c catalog.Commit) ([]catalog.Exec, error) {
	if err := a.canStart(c.Machine); err != nil {
		return nil, err
	}
	link, err := a.linkAt(c)
	if err != nil {
		return nil, err
	}
	running, err := a.execs(ctx, true)
	return slices.DeleteFunc(running, func(e catalog.Exec) bool { return link.Find(e.ID) != nil }), err
}

// freezeIfUnused fails with errHeadMoved if any other caller may have done something on the
// branch since it had a commit and a baseline. Otherwise nothing more reaches its VM until thaw.
func (a *actor) freezeIfUnused(ctx context.Context, commit string, since guestlink.Baseline) (thaw func(), err error) {
	for c := a.head; c.ID != commit; {
		if c.Kind != api.KindHibernate && c.Kind != api.KindManual && c.Kind != api.KindCheckpoint {
			return nil, errHeadMoved
		}
		if c, err = a.catalog.Commit(ctx, c.Parent); err != nil {
			return nil, err
		}
	}
	if a.machine != nil {
		if thaw = a.machine.Link().FreezeIfUnusedSince(ctx, since); thaw == nil {
			return nil, errHeadMoved
		}
		return thaw, nil
	}
	link, err := a.linkAt(a.head)
	if err != nil {
		return nil, err
	}
	log, err := a.ownLog(ctx)
	if err != nil {
		return nil, err
	}
	// Output that was printed after the head and before a crash is work that only the log knows of.
	expectOutputAgain(&link, log, a.head.OutputSeq)
	if link.UsedSince(since) {
		return nil, errHeadMoved
	}
	return func() {}, nil
}
