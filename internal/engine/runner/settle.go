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
// VM is of no more use. Only actions call it.
func (a *actor) settleAll(ctx context.Context) (failures error) {
	for !a.report.HeadReplaced {
		c, found := a.machine.Link().FirstEnded()
		if !found {
			break
		}
		err := newSettlement(a, c).run(ctx)
		if err != nil && a.machine.Err() != nil {
			// The VM is lost, and its recovery decides what becomes of the command.
			return err
		}
		failures = errors.Join(failures, err)
		a.machine.Link().Forget(c.ID)
		a.presence.touch()
	}
	return failures
}

// settlement turns the end of one command into its result and its commit. It runs in an action.
type settlement struct {
	actor   *actor
	command guestlink.Command
	exec    catalog.Exec   // The command's row, as it is to be written.
	step    catalog.Commit // What the command's commit is for.
}

// newSettlement collects what the VM knows of a command that has ended.
func newSettlement(a *actor, c guestlink.Command) *settlement {
	exec, _ := a.record.Command(c.ID)
	exec.Invocation = c.Invocation
	exec.LastSeq = a.log.Head()
	exec.PID = pidOf(&c)
	connections := a.machine.Network().TakeTally(c.ID)
	if c.Outcome != nil {
		exec.Outcome = *c.Outcome
		exec.EndedAt = c.EndedAt
		exec.Refused = a.machine.Network().Refusals(c.StartedAt)
	}
	step := catalog.Commit{Kind: api.KindExec, CommitDetail: catalog.CommitDetail{Metadata: c.Metadata, Connections: connections}}
	if c.Traced {
		step.Trace = c.Handle
	}
	return &settlement{actor: a, command: c, exec: exec, step: step}
}

// run records the command's end. While the VM lives, the command's callers always get a result: only a
// rollback reads the catalog, and a failed read only cancels that rollback.
func (s *settlement) run(ctx context.Context) (err error) {
	if s.command.Refusal != nil {
		s.fail(ctx, s.command.Refusal)
		return nil
	}
	if s.exec.UndoTo != "" && *s.command.Outcome.ExitCode != 0 {
		err = s.rollBack(ctx)
	} else {
		err = s.commit(ctx, nil)
	}
	if err != nil && s.actor.machine.Err() == nil {
		s.fail(ctx, fault.Explain(fmt.Errorf("the command ended, but was not committed: %w", err)))
	}
	return err
}

// commit makes the command's commit. amend is as in commitOptions.
func (s *settlement) commit(ctx context.Context, amend func(*catalog.Update)) error {
	return s.actor.committer.commit(ctx, s.step, commitOptions{endOf: &s.exec, amend: amend})
}

// fail reports the end of a command that has no commit.
func (s *settlement) fail(ctx context.Context, why *api.Error) {
	a := s.actor
	s.exec.State = api.ExecFailed
	s.exec.Error = why
	a.record.WriteOrPostpone(ctx, a.view().stateToStore, a.record.Row(), s.exec)
}
