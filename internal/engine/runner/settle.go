package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file turns the end of a command into its result and its commit. Only actions call it.

// commitEndedCommands is the action branch.CommitEndedCommands.
func (a *actor) commitEndedCommands(ctx context.Context) error {
	if c, found := a.machine.Link().FirstEnded(); found && c.Refusal == nil {
		// Trimming only saves space, so the commit goes ahead without it.
		if err := a.machine.Trim(ctx); err != nil {
			a.logger.Warn("cannot drop deleted data", "error", err)
		}
	}
	return a.settleAll(ctx)
}

// settleAll records the end of each command that has ended. It stops at a rollback, after which the
// VM is of no more use.
func (a *actor) settleAll(ctx context.Context) (failures error) {
	for !a.report.HeadReplaced {
		c, found := a.machine.Link().FirstEnded()
		if !found {
			break
		}
		err := a.settle(ctx, c)
		if err != nil && a.machine.Err() != nil {
			// The VM is lost, and its recovery decides what becomes of the command.
			return err
		}
		failures = errors.Join(failures, err)
		a.machine.Link().Forget(c.ID)
		a.touch()
	}
	return failures
}

// settle records the end of one command. While the VM lives, the command's callers always get a
// result: only a rollback reads the catalog, and a failed read only cancels that rollback.
func (a *actor) settle(ctx context.Context, c guestlink.Command) error {
	exec := a.commands[c.ID]
	exec.Invocation = c.Invocation
	exec.LastSeq = a.log.Head()
	exec.PID = pidOf(&c)
	connections := a.machine.Network().TakeTally(c.ID)
	if c.Outcome != nil {
		exec.Outcome = *c.Outcome
		exec.EndedAt = c.EndedAt
		exec.Refused = a.machine.Network().Refusals(c.StartedAt)
	}
	if c.Refusal != nil {
		a.failExec(ctx, exec, c.Refusal)
		return nil
	}

	step := catalog.Commit{Kind: api.KindExec, CommitDetail: catalog.CommitDetail{Metadata: c.Metadata, Connections: connections}}
	if c.Traced {
		step.Trace = c.Handle
	}
	var err error
	if exec.UndoTo != "" && *c.Outcome.ExitCode != 0 {
		err = a.rollBack(ctx, step, &exec, c.Baseline)
	} else {
		err = a.commit(ctx, step, commitOptions{endOf: &exec})
	}
	if err != nil && a.machine.Err() == nil {
		a.failExec(ctx, exec, fault.Explain(fmt.Errorf("the command ended, but was not committed: %w", err)))
	}
	return err
}

// failExec reports the end of a command that has no commit.
func (a *actor) failExec(ctx context.Context, exec catalog.Exec, why *api.Error) {
	exec.State = api.ExecFailed
	exec.Error = why
	a.writeOrPostpone(ctx, a.view().stateToStore, a.row, exec)
}
