package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file keeps an org's table of actors, which has one for each branch that is in use.

// newActor returns an actor with one user, for a branch that has none.
func (o *Org) newActor(row catalog.Branch, phase api.State) *actor {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.addActor(row, phase)
}

func (o *Org) addActor(row catalog.Branch, phase api.State) *actor {
	a := &actor{
		Org: o, id: row.ID, users: 1, status: status{row: row}, state: branch.New(phase, row.Active),
		commands: map[string]catalog.Exec{}, requests: map[uint64]*request{}, changed: make(chan struct{}),
	}
	o.actors[row.ID] = a
	return a
}

// actorOf returns a branch's actor, which the caller must give up with done.
// In a fleet it adopts a branch without an owner, and fails with catalog.ErrNotOwner for another host's.
func (o *Org) actorOf(ctx context.Context, id string) (*actor, error) {
	for {
		a, err := o.settledActor(ctx, id)
		if !errors.Is(err, errUnsettled) {
			return a, err
		}
		if err := cmp.Or(context.Cause(ctx), o.adoptBranch(ctx, id)); err != nil {
			return nil, err
		}
	}
}

func (o *Org) settledActor(ctx context.Context, id string) (*actor, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.moving.busy(id) {
		return nil, errUnsettled
	}
	if a := o.actors[id]; a != nil {
		a.users++
		return a, nil
	}
	// Read under the lock, the row is as the last actor left it.
	row, err := o.catalog.Branch(ctx, id)
	if errors.Is(err, catalog.ErrNotFound) {
		err = released(id)
	} else if err == nil {
		if err = o.checkOwner(row); o.moving.busy(id) { // since the row was read
			err = errUnsettled
		}
	}
	if err != nil {
		return nil, err
	}
	return o.addActor(row, row.State), nil
}

// activeActor is actorOf for a branch that has a VM. For any other it returns nil.
func (o *Org) activeActor(id string) *actor {
	o.mu.Lock()
	a := o.actors[id]
	if a != nil {
		a.users++
	}
	o.mu.Unlock()
	if a != nil && !a.alive() {
		a.done()
		return nil
	}
	return a
}

func (a *actor) done() { a.addUser(-1) }

func (a *actor) addUser(n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.users += n; a.users == 0 && a.actors[a.id] == a {
		delete(a.actors, a.id)
	}
}
