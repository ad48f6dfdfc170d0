package runner

import (
	"context"
	"fmt"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
)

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
	if a.headIsCurrent() {
		return nil
	}
	return a.ask(ctx, branch.UpdateHead, nil)
}
