package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has how a branch comes to a host, and leaves it.

// errUnsettled means that a branch has no owner, or is changing hands.
var errUnsettled = errors.New("the branch is to be adopted first")

// checkOwner says whether a branch without an actor may have one here.
func (o *Org) checkOwner(row catalog.Branch) error {
	switch {
	case o.fleet == nil || row.State == api.StateReleased:
		return nil
	case row.Owner != 0 && row.Owner != o.catalog.Epoch():
		return catalog.ErrNotOwner
	case row.Owner == 0 || row.State != api.StateHibernated:
		return errUnsettled
	}
	return nil
}

// adoptSome takes a few of the branches without an owner, as every host does, so that they spread.
func (e *Engine) adoptSome(ctx context.Context) error {
	const batch = 256
	if e.Draining() {
		return nil
	}
	unowned, err := e.cfg.Catalog.Unowned(ctx, batch)
	for _, b := range shuffled(unowned) {
		failure := e.inOrg(ctx, b.Org, func(ctx context.Context, o *Org) error { return o.adoptBranch(ctx, b.ID) })
		if e.Draining() || ctx.Err() != nil {
			break
		} else if !errors.Is(failure, catalog.ErrNotOwner) && api.CodeOf(failure) != api.CodeNotFound {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// adoptBranch makes this host the owner of a branch that has none, and recovers it as after a crash.
func (o *Org) adoptBranch(ctx context.Context, id string) error {
	ctx = context.WithoutCancel(ctx)
	leave := o.moving.enter(id)
	row, siblings, err := o.claim(ctx, id)
	leave()
	for _, other := range siblings {
		if _, failure := o.moveAnywhere(ctx, other, branch.Release); failure != nil && api.CodeOf(failure) != api.CodeNotFound {
			o.logger.Warn("cannot release a branch of a call that was cut short", "branch", other, "error", failure)
		}
	}
	if err == nil && row.ID != "" {
		o.logger.Info("adopted", "branch", id)
	}
	return err
}

// claim returns the row if it is new to this host. Of a branch that was still being
// made, it also returns the others of the same call.
func (o *Org) claim(ctx context.Context, id string) (row catalog.Branch, siblings []string, err error) {
	o.mu.Lock()
	known := o.actors[id] != nil
	o.mu.Unlock()
	if row, err = o.catalog.Branch(ctx, id); err == nil && !known {
		err = o.checkOwner(row)
	}
	if !errors.Is(err, errUnsettled) {
		return catalog.Branch{}, nil, ignoreMissing(err)
	}
	if row.Owner == 0 {
		if err := o.catalog.Claim(ctx, id); err != nil {
			return catalog.Branch{}, nil, err
		}
	}
	if row, err = o.catalog.Branch(ctx, id); err != nil {
		return row, nil, err
	}
	o.logs.Forget(func(branch string) bool { return branch == id })
	unreported, err := o.undoCreations(ctx, []catalog.Branch{row})
	if err != nil {
		return row, nil, err
	}
	o.takeUp(ctx, row, unreported[id], errHostEnded)
	if row.Note != nil {
		o.tellMove(id, row.Note)
	}
	for other := range unreported {
		siblings = append(siblings, other)
	}
	return row, slices.DeleteFunc(siblings, func(other string) bool { return other == id }), nil
}

var errHostEnded = api.Errorf(api.CodeInterrupted, "the machine's host was lost, or cut off from Postgres").WithHint(recoveredHint)

func (o *Org) tellMove(id string, note json.RawMessage) {
	if moved := o.fleet.onMove.Load(); moved != nil {
		(*moved)(o.ID(), id, note)
	}
}

// evict hibernates a branch of this host's, and gives it up.
func (o *Org) evict(ctx context.Context, id string) error {
	a, err := o.actorOf(ctx, id)
	if err == nil {
		defer a.done()
		if a.phase() == api.StateCreating { // which ends by itself, one way or the other
			return pause(ctx)
		}
		if err = a.drain(ctx); err == nil {
			err = a.disown(ctx)
		}
	}
	if errors.Is(err, catalog.ErrNotOwner) || errors.Is(err, errInUse) || api.CodeOf(err) == api.CodeBranchReleased {
		return nil
	} else if err != nil {
		return fmt.Errorf("drain %s: %w", id, err)
	}
	return nil
}

// disown leaves a branch without a VM to any host, or fails with errInUse. Whoever
// still has its actor is told that it has moved.
func (a *actor) disown(ctx context.Context) error {
	return a.ask(context.WithoutCancel(ctx), branch.Configure, &task{serve: func(ctx context.Context) (err error) {
		if a.phase() != api.StateHibernated {
			return errInUse
		}
		if a.unsavedRow {
			err = a.save(ctx, catalog.Update{Branch: a.row})
		}
		if err == nil {
			err = a.logs.Rest(a.id)
		}
		if err == nil {
			err = a.upload(ctx)
		}
		if err != nil {
			return err
		}
		defer a.moving.enter(a.id)()
		if err := a.catalog.Disown(ctx, a.id); err != nil {
			return err
		}
		a.gone.Store(true)
		a.mu.Lock()
		delete(a.actors, a.id)
		a.mu.Unlock()
		a.keepPorts(catalog.Branch{ID: a.id})
		a.scheduleExpiry(catalog.Branch{ID: a.id})
		a.tellMove(a.id, nil)
		return nil
	}})
}

// checkHere fails once the branch has left this host.
func (a *actor) checkHere() error {
	if a.gone.Load() {
		return catalog.ErrNotOwner
	}
	return nil
}

type move struct {
	Branch string      `json:"branch"`
	Verb   branch.Verb `json:"verb"`
}

const moveMethod orgMethod[move, api.Branch] = "move"

// moveAnywhere is Move for a branch that may be another host's, and a verb that does not wake it.
func (o *Org) moveAnywhere(ctx context.Context, id string, verb branch.Verb) (api.Branch, error) {
	owner, err := o.Route(ctx, id, false)
	if err != nil {
		return api.Branch{}, err
	} else if owner != nil {
		return call(ctx, owner, moveMethod, forOrg[move]{o.ID(), move{id, verb}})
	}
	return o.Move(ctx, id, verb)
}
