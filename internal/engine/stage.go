package engine

import (
	"context"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// stage is a machine that commands are tried from. It must be closed.
type stage struct {
	target
	live     *machine.Commit // a branch's machine, if that has moved on from its head
	held     holds
	baseline guestlink.Baseline // what the branch's callers had done by then
}

func (s *stage) close() { s.held.release() }

// stage takes the branch as it is now. It does not wake it, and moves its head only to prepare a step.
func (a *actor) stage(ctx context.Context, mayBecomeStep bool) (*stage, error) {
	s := &stage{}
	err := a.ask(context.WithoutCancel(ctx), branch.Configure, &task{serve: func(ctx context.Context) error {
		if a.machine == nil {
			return s.takeHead(ctx, a)
		}
		s.baseline = a.machine.Link().Baseline(ctx)
		if mayBecomeStep {
			if err := a.checkpointBeforeStep(ctx); err != nil {
				return err
			}
		}
		s.commit, s.via = a.head, a.row
		if a.headIsCurrent() {
			return nil
		}
		live, err := a.copyMachine(ctx, &s.held)
		s.live = &live
		return err
	}})
	return s, err
}

// takeHead takes a branch that has no VM.
func (s *stage) takeHead(ctx context.Context, a *actor) error {
	if err := a.finishRecovery(ctx); err != nil {
		return err
	}
	if _, err := a.ownLog(ctx); err != nil {
		return err
	}
	link, err := a.linkAt(a.head)
	s.commit, s.via, s.baseline = a.head, a.row, link.Baseline()
	return err
}

// drop ends a throwaway fork, and leaves nothing of it.
func (a *actor) drop(ctx context.Context) {
	defer a.done()
	a.discard(ctx)
}

// releaseKeepingCommits ends a throwaway fork, and keeps its commits.
func (a *actor) releaseKeepingCommits(ctx context.Context) {
	defer a.done()
	if err := a.ask(context.WithoutCancel(ctx), branch.Scrap, nil); err != nil {
		a.logger.Error("cannot release a throwaway fork", "branch", a.id, "error", err)
	}
}
