package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/guestlink"
)

// unchanged reports whether the head is as good as the machine. It is for actions.
func (a *actor) unchanged() bool {
	return a.machine == nil || a.visitors.Load() == 0 && a.machine.Unchanged()
}

// checkpoint returns a commit of the machine as it is now.
func (a *actor) checkpoint(ctx context.Context) (id string, err error) {
	if !a.unchanged() {
		err = a.commit(ctx, catalog.Commit{Kind: api.KindCheckpoint}, nil)
	}
	return a.row.Head, err
}

// commitFailure records a command's end, and in the same step a commit that has the
// machine of an earlier one. If it succeeds, the branch is left without a VM.
func (a *actor) commitFailure(ctx context.Context, failed catalog.Commit, exec *catalog.Exec, earlier string) error {
	back, held, err := a.holdCommit(ctx, earlier)
	if err != nil {
		exec.Error = Explain(fmt.Errorf("the command failed, and could not be undone: %w", err))
		return a.commit(ctx, failed, exec)
	}
	defer held.release()
	failed.RolledBack = true
	err = a.commitWith(ctx, failed, exec, extras{amend: func(u *catalog.Update) error {
		undo := catalog.Commit{Kind: api.KindRollback, OutputSeq: u.Commit.OutputSeq}
		undo.Machine, undo.Undoes, undo.AfterSeq, undo.Message = back.Machine, u.Commit.Depth-back.Depth, undo.OutputSeq, "undoes the last commit"
		if undo.Undoes > 1 {
			undo.Message = fmt.Sprintf("undoes the last %d commits", undo.Undoes)
		}
		u.Execs[0].RolledBack = true
		return a.leap(ctx, u, *u.Commit, undo)
	}})
	if err == nil {
		a.dropMachine()
	}
	return err
}

// leap adds to u a new head after parent, whose machine did not grow from the
// branch's present one. The commands that it lacks are interrupted.
func (a *actor) leap(ctx context.Context, u *catalog.Update, parent, c catalog.Commit) error {
	link, err := a.linkOf(c.Machine)
	if err = cmp.Or(a.canStart(c.Machine), err); err != nil {
		return err
	}
	running, err := a.execs(ctx, true)
	for _, e := range running {
		goesOn := slices.ContainsFunc(link.Commands, func(c *guestlink.Command) bool { return c.ID == e.ID })
		if !goesOn && e.ID != parent.ExecID {
			e.State, e.LastSeq = api.ExecInterrupted, c.OutputSeq
			e.Error = api.Errorf(api.CodeInterrupted, "a rollback or a race took the branch to a machine that does not run this command").WithHint("Run it again.")
			u.Execs = append(u.Execs, e)
		}
	}
	c.ID, c.Branch, c.Parent, c.Depth, c.CreatedAt = catalog.CommitID.New(), a.id, parent.ID, parent.Depth+1, time.Now().UTC()
	u.Leap, u.Branch.Head, u.Branch.Shape = &c, c.ID, c.Shape
	return err
}

// replace starts a VM from the head, in the place and the state of one that was dropped.
func (a *actor) replace(ctx context.Context, old VM) {
	suspended := a.row.State == api.StateSuspended
	if err := a.load(ctx); err != nil {
		a.logger.Warn("cannot start a machine again", "branch", a.id, "error", err)
		a.adopt(old) // so that it is buried
	} else if suspended && a.machine.Suspend() == nil {
		a.note(ctx, a.in(api.StateSuspended, ""))
	}
}
