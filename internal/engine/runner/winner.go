package runner

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// KeepWinner makes a commit of one of the round's forks the branch's next commit, with its output, and
// returns that new commit. It fails with api.CodeHeadMoved if that would undo another caller's work.
func (r *Round) KeepWinner(ctx context.Context, fork Throwaway, commit string) (kept api.Commit, err error) {
	a := r.branch
	err = a.exclusively(context.WithoutCancel(ctx), func(ctx context.Context) error {
		if err := r.appendWinner(ctx, fork.actor, commit); err != nil {
			return err
		}
		kept = a.repo.CommitView(a.record.Head())
		a.report.HeadReplaced = true
		if a.machine == nil {
			a.record.CloseLog(ctx)
		}
		return nil
	})
	if errors.Is(err, errHeadMoved) {
		err = errHeadMoved.WithHint("All work is kept. Fork the winner's commit, or race again.")
	}
	return kept, err
}

// appendWinner runs as an action of the round's branch.
func (r *Round) appendWinner(ctx context.Context, fork *actor, commit string) (err error) {
	a := r.branch
	if a.machine == nil {
		if err := a.finishRecovery(ctx); err != nil {
			return err
		}
	}
	log, err := a.record.OpenLog(ctx)
	if err != nil {
		return err
	}
	winner, held, err := a.repo.Open(ctx, commit)
	if err != nil {
		return err
	}
	defer held.Release()
	ended, err := r.resultsOf(ctx, fork, winner)
	if err != nil {
		return err
	}
	thaw, err := a.freezeIfUnused(ctx, r.from.Commit.ID, r.baseline)
	if err != nil {
		return err
	}
	// After a success the VM stays frozen, until the state machine replaces it.
	defer func() {
		if err != nil {
			thaw()
		}
	}()

	winner.AfterSeq = log.Head()
	if err := copyOutput(ctx, fork, winner.OutputSeq, log); err != nil {
		return err
	}
	winner.OutputSeq = log.Head()
	winner.Raced = true
	u := a.record.NewUpdate()
	a.record.AppendCommit(&u, winner)
	for _, e := range ended {
		if e.ID == winner.ExecID {
			e.AfterSeq = winner.AfterSeq
		}
		e.Branch = a.id
		e.CommitID = u.Commit.ID
		e.LastSeq = winner.OutputSeq
		u.Execs = append(u.Execs, e)
	}
	return a.record.Write(ctx, u)
}

// resultsOf returns the results that a winning commit brings to the branch. Those are the result of
// its own command, and of each command of the branch that has ended in the fork.
func (r *Round) resultsOf(ctx context.Context, fork *actor, winner catalog.Commit) ([]catalog.Exec, error) {
	own, err := fork.record.FindExec(ctx, winner.ExecID)
	if err != nil {
		return nil, err
	}
	ended, err := r.branch.commandsMissingFrom(ctx, winner)
	if err != nil {
		return nil, err
	}
	for i := range ended {
		e := &ended[i]
		inFork, err := fork.record.FindExec(ctx, e.ID)
		if err != nil && api.CodeOf(err) != api.CodeNotFound {
			return nil, err
		}
		// The command was started after the fork, or it was to be rolled back, which a fork does not do.
		if inFork.State != api.ExecDone || e.UndoTo != "" {
			return nil, errHeadMoved
		}
		e.State = inFork.State
		e.Outcome = inFork.Outcome
		e.EndedAt = inFork.EndedAt
		e.PID = inFork.PID
	}
	return append(ended, own), nil
}

// copyOutput appends to a log what a fork has printed, up to the frame last, and syncs the log.
func copyOutput(ctx context.Context, fork *actor, last uint64, to *output.Log) error {
	row := fork.view().row
	printed, err := fork.repo.OpenFrames(ctx, repo.FrameQuery{Branch: row, Committed: last, After: row.BaseSeq})
	if err != nil {
		return err
	}
	for copied := row.BaseSeq; copied < last; {
		frames, end, err := printed.Next(copied, last)
		if err != nil {
			return err
		}
		for _, frame := range frames {
			to.AppendFrame(frame)
		}
		if err := to.Sync(); err != nil {
			return err
		}
		copied = end
	}
	// Even if the fork printed nothing, the new commit names what the branch itself printed before.
	return to.Sync()
}
