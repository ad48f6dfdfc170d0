package runner

import (
	"context"
	"fmt"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Ownership says which host runs a branch. A living branch has one owner, and only the owner has an
// actor for it. SingleHost is the Ownership of a host that has all branches.
type Ownership interface {
	// HostID names this host in the rows of new branches.
	HostID() string
	// Claim is called before this host makes an actor for a branch. It fails with catalog.ErrNotOwner
	// if another host owns the branch. It reports true if this host now owns a branch whose last
	// owner may have been lost, and which must therefore be recovered first.
	Claim(ctx context.Context, row catalog.Branch) (mustAdopt bool, err error)
	// OwnerOf returns the other host that owns a branch, or nil if the branch is here.
	OwnerOf(ctx context.Context, id string) (Owner, error)
	// Watch starts a Watch that follows a branch wherever it runs. On this host, that is r.WatchHere.
	Watch(ctx context.Context, r *Runner, from api.Subscription) (Watch, error)
}

// Owner is another host, which does for its own branches what the Runner's methods of the same names do.
type Owner interface {
	MoveHere(ctx context.Context, id string, verb branch.Verb) (api.Branch, error)
	CatchUpHere(ctx context.Context, id string) error
}

// SingleHost is the Ownership of a host that has all branches.
type SingleHost struct{}

// HostID returns the empty string.
func (SingleHost) HostID() string { return "" }

// Claim has nothing to do, since Runner.RecoverAll has recovered every branch.
func (SingleHost) Claim(context.Context, catalog.Branch) (bool, error) { return false, nil }

// OwnerOf returns nil.
func (SingleHost) OwnerOf(context.Context, string) (Owner, error) { return nil, nil }

// Watch watches the branch here.
func (SingleHost) Watch(ctx context.Context, r *Runner, from api.Subscription) (Watch, error) {
	return r.WatchHere(ctx, from)
}

// MoveHere suspends, resumes, hibernates or releases a branch of this host's.
func (r *Runner) MoveHere(ctx context.Context, ref string, verb branch.Verb) (api.Branch, error) {
	a, err := r.find(ctx, ref)
	if err != nil {
		return api.Branch{}, err
	}
	defer a.done()
	if err := a.ask(ctx, verb, nil); err != nil {
		return api.Branch{}, err
	}
	return a.describe(), nil
}

// moveAnywhere is MoveHere for a branch that may be another host's, and a verb that does not wake it.
func (r *Runner) moveAnywhere(ctx context.Context, id string, verb branch.Verb) error {
	owner, err := r.ownerOf(ctx, id)
	if err != nil {
		return err
	}
	_, err = owner.MoveHere(ctx, id, verb)
	return err
}

// ownerOf returns the host that owns a branch, which may be this Runner itself.
func (r *Runner) ownerOf(ctx context.Context, id string) (Owner, error) {
	owner, err := r.cfg.Ownership.OwnerOf(ctx, id)
	if owner == nil && err == nil {
		return r, nil
	}
	return owner, err
}

// ResolveNow is Repo.Resolve for a caller who is to use the machine, and not only read its history.
// A branch's name means its machine as it is now, so the branch's head first catches up with that.
func (r *Runner) ResolveNow(ctx context.Context, ref string) (repo.Target, error) {
	t, err := r.repo.Resolve(ctx, ref)
	isAtHead := t.Via.State == api.StateHibernated && t.Via.Recovery == nil
	if err != nil || !t.IsBranch || isAtHead {
		return t, err
	}
	owner, err := r.ownerOf(ctx, t.Via.ID)
	if err == nil {
		err = owner.CatchUpHere(ctx, t.Via.ID)
	}
	if err != nil && api.CodeOf(err) != api.CodeBranchReleased {
		failure := fault.Explain(fmt.Errorf("commit the present state of %s: %w", t.Via.ID, err))
		return t, failure.WithHint("%s For its last commit, write %s~0.", failure.Hint, strings.TrimSpace(ref))
	}
	return r.repo.Resolve(ctx, t.Via.ID)
}

// CatchUpHere commits the uncommitted work of a branch of this host's, if it has any.
func (r *Runner) CatchUpHere(ctx context.Context, id string) error {
	a, err := r.actorOf(ctx, id)
	if err != nil {
		return err
	}
	defer a.done()
	if a.view().headIsCurrent() {
		return nil
	}
	return a.ask(ctx, branch.UpdateHead, nil)
}
