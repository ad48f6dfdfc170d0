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

// Owned is a branch that this host has owned. Once the branch has left, each method that would change it
// fails with catalog.ErrNotOwner, and none takes it back. An Owned must be closed.
type Owned struct{ actor *actor }

// Own returns a branch of this host's. Like Adopt, it takes a branch that has no owner.
func (r *Runner) Own(ctx context.Context, id string) (Owned, error) {
	a, err := r.actorOf(ctx, id)
	return Owned{a}, err
}

// Close ends the caller's use of the branch. It does not give the branch up.
func (o Owned) Close() { o.actor.done() }

// Row returns the branch's present row.
func (o Owned) Row() catalog.Branch { return o.actor.view().row }

// Drain hibernates the branch, so that it can be handed over. It fails only if the branch is left with a VM.
func (o Owned) Drain(ctx context.Context) error { return o.actor.drain(ctx) }

// HandOver leaves a hibernated branch to whichever host claims it. It fails with ErrInUse if the
// branch is not hibernated. upload must make all that this host has stored readable by the others.
// Whoever still waits for the branch here gets catalog.ErrNotOwner.
func (o Owned) HandOver(ctx context.Context, upload func(context.Context) error) error {
	a := o.actor
	return a.exclusively(context.WithoutCancel(ctx), func(ctx context.Context) error {
		if a.phase() != api.StateHibernated {
			return ErrInUse
		}
		if a.record.HasPostponed() {
			if err := a.record.Write(ctx, a.record.NewUpdate()); err != nil {
				return err
			}
		}
		if err := a.repo.Logs.CloseFile(a.id); err != nil {
			return err
		}
		if err := upload(ctx); err != nil {
			return err
		}
		return a.runner.disown(ctx, a)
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
