package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file rolls back a failed command, and has the checks that KeepWinner also uses. Both append a
// commit whose machine does not come from the branch's VM, which is allowed only if no other caller's
// work is undone. The functions here run only in actions.

var errHeadMoved = api.Errorf(api.CodeHeadMoved, "another caller has used the branch meanwhile")

// rollBack records the end of a command that failed, and in the same write a commit with the machine
// from before the command. If it cannot go back, it keeps all work, and the exec says why.
func (s *settlement) rollBack(ctx context.Context) error {
	a, exec, baseline := s.actor, &s.exec, s.command.Baseline
	keepAll := func(cause error) error {
		exec.Error = fault.Explain(fmt.Errorf("the command failed, and was not undone: %w", cause))
		if errors.Is(cause, errHeadMoved) {
			before := api.RefVia(a.id, exec.UndoTo)
			exec.Error.Hint = fmt.Sprintf("All work is kept. `ramet restore %s` opens the machine from before the command.", before)
		}
		return s.commit(ctx, nil)
	}
	if baseline == nil {
		// An earlier release started the command, so other callers' work cannot be detected.
		return keepAll(errHeadMoved)
	}
	before, held, err := a.repo.Open(ctx, exec.UndoTo)
	if err != nil {
		return keepAll(err)
	}
	defer held.Release()
	startedSince, err := a.commandsMissingFrom(ctx, before)
	if err != nil {
		return keepAll(err)
	}
	// The failed command is itself among those.
	if len(startedSince) > 1 {
		return keepAll(errHeadMoved)
	}
	thaw, err := a.freezeIfUnused(ctx, before.ID, *baseline)
	if err != nil {
		return keepAll(err)
	}
	// The commit of a machine with a GPU needs the link, to sync the disk.
	if a.record.Head().Shape.GPU {
		thaw()
	}

	s.step.RolledBack = true
	err = s.commit(ctx, func(u *catalog.Update) {
		u.Execs[0].RolledBack = true
		a.record.AppendCommit(u, rollbackTo(before, *u.Commit))
	})
	if err != nil {
		thaw()
		return err
	}
	a.report.HeadReplaced = true
	return nil
}

// rollbackTo returns the commit that follows tip, and has the machine of the earlier commit before.
func rollbackTo(before, tip catalog.Commit) catalog.Commit {
	undo := catalog.Commit{Kind: api.KindRollback, OutputSeq: tip.OutputSeq}
	undo.Machine = before.Machine
	undo.Interrupted = before.Interrupted
	undo.AfterSeq = tip.OutputSeq
	undo.Undoes = tip.Depth - before.Depth
	undo.Message = "undoes the last commit"
	if undo.Undoes > 1 {
		undo.Message = fmt.Sprintf("undoes the last %d commits", undo.Undoes)
	}
	return undo
}

// commandsMissingFrom returns the branch's running commands that a commit's machine does not run. It
// fails if this host cannot start that machine.
func (a *actor) commandsMissingFrom(ctx context.Context, c catalog.Commit) ([]catalog.Exec, error) {
	if err := a.runner.cfg.Booter.CanStart(c.Machine); err != nil {
		return nil, err
	}
	link, err := a.repo.LinkAt(c)
	if err != nil {
		return nil, err
	}
	running, err := a.record.Execs(ctx, api.ExecRunning)
	return slices.DeleteFunc(running, func(e catalog.Exec) bool { return link.Find(e.ID) != nil }), err
}

// freezeIfUnused fails with errHeadMoved if any other caller may have done something on the branch
// since it had a commit and a baseline. Otherwise nothing more reaches its VM until thaw is called.
func (a *actor) freezeIfUnused(ctx context.Context, commit string, since guestlink.Baseline) (thaw func(), err error) {
	for c := a.record.Head(); c.ID != commit; {
		if c.Kind != api.KindHibernate && c.Kind != api.KindManual && c.Kind != api.KindCheckpoint {
			return nil, errHeadMoved
		}
		if c, err = a.repo.Catalog.Commit(ctx, c.Parent); err != nil {
			return nil, err
		}
	}
	if a.machine != nil {
		if thaw = a.machine.Link().FreezeIfUnusedSince(ctx, since); thaw == nil {
			return nil, errHeadMoved
		}
		return thaw, nil
	}
	link, err := a.repo.LinkAt(a.record.Head())
	if err != nil {
		return nil, err
	}
	log, err := a.record.OpenLog(ctx)
	if err != nil {
		return nil, err
	}
	// Output that was printed after the head and before a crash is work that only the log knows of.
	expectOutputAgain(&link, log, a.record.Head().OutputSeq)
	if link.UsedSince(since) {
		return nil, errHeadMoved
	}
	return func() {}, nil
}
