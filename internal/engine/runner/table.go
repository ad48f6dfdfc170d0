package runner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/namelock"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// actorTable has an actor for each branch that is in use: one that has a VM, work or a watcher. An
// actor counts its users, and leaves the table with the last of them.
type actorTable struct {
	// opening is held, by a branch's id, while its row is read to make an actor, and while the branch
	// comes to this host or leaves it. So a branch never has two actors.
	opening namelock.Locks

	// mu guards byID, and every actor's users. It comes after actor.mu, and no I/O is done under it.
	mu   sync.Mutex
	byID map[string]*actor
}

// add puts a new actor in the table, with the caller as its one user. From then on a stop of the daemon
// can make requests of the actor, so the caller must already have set all of its fields.
func (t *actorTable) add(a *actor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a.users = 1
	t.byID[a.id] = a
}

// use returns a branch's actor, which the caller must give up with done, or nil if it has none.
func (t *actorTable) use(id string) *actor {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.byID[id]
	if a != nil {
		a.users++
	}
	return a
}

// useAll returns every actor. The caller must give up each with done.
func (t *actorTable) useAll() []*actor {
	t.mu.Lock()
	defer t.mu.Unlock()
	actors := slices.Collect(maps.Values(t.byID))
	for _, a := range actors {
		a.users++
	}
	return actors
}

func (t *actorTable) addUsers(a *actor, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a.users += n
	if a.users == 0 && t.byID[a.id] == a {
		delete(t.byID, a.id)
	}
}

// remove takes an actor out of the table, whoever still uses it.
func (t *actorTable) remove(a *actor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, a.id)
}

// retain counts one more user of an actor that the caller already uses.
func (a *actor) retain() { a.runner.actors.addUsers(a, 1) }

// done gives up one use of the actor.
func (a *actor) done() { a.runner.actors.addUsers(a, -1) }

// actorOf returns the actor of the branch with a whole id, which the caller must give up with done.
// It adopts a branch that has no owner, and fails with catalog.ErrNotOwner for another host's.
func (r *Runner) actorOf(ctx context.Context, id string) (*actor, error) {
	for {
		a, leftovers, err := r.openActor(ctx, id)
		r.releaseLeftovers(ctx, leftovers)
		if a != nil || err != nil {
			return a, err
		}
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
	}
}

// openActor is one attempt of actorOf. If it had to adopt the branch, it returns no actor, since the
// adoption may have removed the branch. leftovers is as for adopt.
func (r *Runner) openActor(ctx context.Context, id string) (_ *actor, leftovers []string, err error) {
	unlock := r.actors.opening.Lock(id)
	defer unlock()
	if a := r.actors.use(id); a != nil {
		return a, nil, nil
	}
	// No actor exists and none can appear, so the row is as the last actor left it.
	row, err := r.repo.Catalog.Branch(ctx, id)
	if err != nil {
		return nil, nil, fault.OrMissing(err, fault.Released(id))
	}
	// An adoption is finished even if the caller leaves, since nobody else would finish it.
	ctx = context.WithoutCancel(ctx)
	mustAdopt, err := r.cfg.Ownership.Claim(ctx, row)
	if err != nil {
		return nil, nil, fault.OrMissing(err, fault.Released(id))
	}
	if mustAdopt {
		leftovers, err = r.adopt(ctx, id)
		return nil, leftovers, err
	}
	a := r.newActor(row, row.State)
	r.actors.add(a)
	return a, nil, nil
}

// runningActor is actorOf for a branch that has a VM. For any other branch it returns nil, and reads nothing.
func (r *Runner) runningActor(id string) *actor {
	a := r.actors.use(id)
	if a != nil && !a.hasLiveMachine() {
		a.done()
		return nil
	}
	return a
}

// find is actorOf for a branch's id, the start of its id, or its name. The branch may be released.
func (r *Runner) find(ctx context.Context, ref string) (*actor, error) {
	ref = strings.TrimSpace(ref)
	if a := r.runningActor(ref); a != nil {
		return a, nil
	}
	row, err := r.repo.FindBranch(ctx, ref)
	if errors.Is(err, catalog.ErrNotFound) {
		return nil, r.explainNoBranch(ctx, ref)
	}
	if err != nil {
		return nil, err
	}
	return r.actorOf(ctx, row.ID)
}

// explainNoBranch returns the error for a ref that is no branch, with a hint about what it is instead.
func (r *Runner) explainNoBranch(ctx context.Context, ref string) error {
	missing := api.Errorf(api.CodeNotFound, "no branch has the id or name %.200q", ref)
	if catalog.ExecID.Digits(ref) > 0 {
		return missing.WithHint("It names an exec. Give its branch first, as in `ramet attach BRANCH %s`.", ref)
	}
	if _, err := r.repo.Resolve(ctx, ref); err == nil {
		return missing.WithHint("It names a commit. `ramet fork %s` makes a branch of that.", ref)
	}
	return missing.WithHint("`ramet ls` lists the branches.")
}

// findLiving is find for a branch that must not be released.
func (r *Runner) findLiving(ctx context.Context, ref string) (*actor, error) {
	a, err := r.find(ctx, ref)
	if err == nil && a.phase() == api.StateReleased {
		a.done()
		return nil, fault.Released(a.id)
	}
	return a, err
}
