package engine

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/machine"
)

// stage is a machine that commands are tried from. It must be closed.
type stage struct {
	target
	live *machine.Commit // a branch's machine, if that has moved on from its head
	held holds
	at   time.Time
	fed  int64
}

func (s *stage) close() { s.held.release() }

// stage takes the branch as it is now. It neither wakes it nor moves its head.
func (a *actor) stage(ctx context.Context) (*stage, error) {
	s := &stage{}
	err := a.ask(context.WithoutCancel(ctx), branch.Configure, &task{serve: func(ctx context.Context) error {
		_, err := a.ownLog(ctx)
		s.fed = a.fed.Load()
		if s.commit, s.via, s.at = a.head, a.row, time.Now(); err != nil || a.unchanged() {
			return err
		}
		return a.machine.Copy(func(c machine.Commit) {
			s.live = &c
			s.held.add(a.store, c.Machine.Volumes()...)
		})
	}})
	return s, err
}

// drop ends a throwaway fork, and leaves nothing of it.
func (a *actor) drop(ctx context.Context) {
	defer a.done()
	a.discard(ctx)
}

// shelve ends one, and leaves its commits.
func (a *actor) shelve(ctx context.Context) {
	defer a.done()
	if err := a.ask(context.WithoutCancel(ctx), branch.Release, nil); err != nil {
		a.logger.Error("cannot release a throwaway fork", "branch", a.id, "error", err)
	}
}
