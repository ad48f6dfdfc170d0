package runner

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has what a host needs to decide where a branch runs, and to give a branch up.

// ErrInUse says that a branch could not be put to sleep or handed over, since somebody uses it.
var ErrInUse = errors.New("the branch is in use")

// HasMachine reports whether the branch with a whole id has a VM on this host. It reads nothing.
func (r *Runner) HasMachine(id string) bool {
	a := r.runningActor(id)
	if a != nil {
		a.done()
	}
	return a != nil
}

// RowHere returns the present row of a branch of this host's. Like Adopt, it takes a branch that has no owner.
func (r *Runner) RowHere(ctx context.Context, id string) (catalog.Branch, error) {
	a, err := r.actorOf(ctx, id)
	if err != nil {
		return catalog.Branch{}, err
	}
	defer a.done()
	return a.view().row, nil
}

// Drain hibernates a branch of this host's, so that it can be handed over. It fails only if the
// branch is left with a VM.
func (r *Runner) Drain(ctx context.Context, id string) error {
	a, err := r.actorOf(ctx, id)
	if err != nil {
		return err
	}
	defer a.done()
	return a.drain(ctx)
}

// HandOver leaves a hibernated branch to whichever host claims it. It fails with ErrInUse if the
// branch is not hibernated. upload must make all that this host has stored readable by the others.
// Whoever still waits for the branch here gets catalog.ErrNotOwner.
func (r *Runner) HandOver(ctx context.Context, id string, upload func(context.Context) error) error {
	a, err := r.actorOf(ctx, id)
	if err != nil {
		return err
	}
	defer a.done()
	return a.exclusively(context.WithoutCancel(ctx), func(ctx context.Context) error {
		if a.phase() != api.StateHibernated {
			return ErrInUse
		}
		if a.unsavedRow {
			if err := a.write(ctx, catalog.Update{Branch: a.row}); err != nil {
				return err
			}
		}
		if err := r.repo.Logs.CloseFile(id); err != nil {
			return err
		}
		if err := upload(ctx); err != nil {
			return err
		}
		return r.disown(ctx, a)
	})
}

func (r *Runner) disown(ctx context.Context, a *actor) error {
	unlock := r.actors.opening.Lock(a.id)
	defer unlock()
	if err := r.repo.Catalog.Disown(ctx, a.id); err != nil {
		return err
	}
	a.hasLeft.Store(true)
	r.actors.remove(a)
	for _, o := range r.observers {
		o.BranchLeft(a.id)
	}
	return nil
}

// checkStillHere fails once the branch has left this host.
func (a *actor) checkStillHere() error {
	if a.hasLeft.Load() {
		return catalog.ErrNotOwner
	}
	return nil
}

// ForgetIdleLogs drops from memory the logs of the branches that are not in use here, since another
// host may collect them.
func (r *Runner) ForgetIdleLogs() {
	// The lock keeps a branch from coming into use while its log is dropped.
	r.actors.mu.Lock()
	defer r.actors.mu.Unlock()
	r.repo.ForgetLogs(func(id string) bool { return r.actors.byID[id] != nil })
}
