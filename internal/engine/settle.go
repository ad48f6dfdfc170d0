package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// commitEnds is the action branch.CommitEnd.
func (a *actor) commitEnds(ctx context.Context) error {
	if c, found := a.machine.Link().FirstEnded(); found && c.Refusal == nil {
		if err := a.machine.Trim(ctx); err != nil { // the commit is whole without it
			a.logger.Warn("cannot drop deleted data", "branch", a.id, "error", err)
		}
	}
	return a.settleAll(ctx)
}

// settleAll records the end of each command that has ended. It stops at a rollback, after
// which the VM is of no more use.
func (a *actor) settleAll(ctx context.Context) (failures error) {
	for !a.report.HeadReplaced {
		c, found := a.machine.Link().FirstEnded()
		if !found {
			break
		}
		err := a.settle(ctx, c)
		if err != nil && a.machine.Err() != nil {
			return err // the recovery decides what becomes of the command
		}
		failures = errors.Join(failures, err)
		a.machine.Link().Forget(c.ID)
		a.touch()
	}
	return failures
}

// settle records the end of one command. It reads nothing, so while the VM lives, the command's
// callers always get a result.
func (a *actor) settle(ctx context.Context, c guestlink.Command) error {
	exec := a.commands[c.ID]
	exec.Invocation, exec.LastSeq, exec.Error, exec.PID = c.Invocation, a.log.Head(), c.Refusal, pidOf(&c)
	connections := a.machine.Network().TakeCount(c.ID)
	if c.Outcome != nil {
		exec.Outcome, exec.EndedAt, exec.Refused = *c.Outcome, c.EndedAt, a.machine.Network().Refusals(c.StartedAt)
	}
	if c.Refusal != nil {
		exec.State = api.ExecFailed
		a.note(ctx, a.now().stored, a.row, exec)
		return nil
	}
	made := catalog.Commit{Kind: api.KindExec, CommitDetail: catalog.CommitDetail{Metadata: c.Metadata, Connections: connections}}
	if c.Traced {
		made.Trace = c.Handle
	}
	var err error
	if exec.UndoTo != "" && *c.Outcome.ExitCode != 0 {
		err = a.rollBack(ctx, made, &exec, c.Baseline)
	} else {
		err = a.commit(ctx, made, &exec)
	}
	if err != nil && a.machine.Err() == nil {
		exec.State, exec.Error = api.ExecFailed, Explain(fmt.Errorf("the command ended, but was not committed: %w", err))
		a.note(ctx, a.now().stored, a.row, exec)
	}
	return err
}
