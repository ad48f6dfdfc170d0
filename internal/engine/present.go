package engine

import (
	"context"
	"fmt"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// A branch's name means its machine as it is now. So before a commit is taken by that name, this
// file has the head catch up with the machine.

// resolveNow is resolve for a caller who is to use the machine, and not only read its history.
func (o *Org) resolveNow(ctx context.Context, ref string) (target, error) {
	t, err := o.resolve(ctx, ref)
	if err != nil || !t.isBranch || t.via.State == api.StateHibernated && t.via.Recovery == nil {
		return t, err
	}
	owner, err := o.Route(ctx, t.via.ID, false)
	if owner != nil {
		_, err = call(ctx, owner, saveMethod, forOrg[string]{o.ID(), t.via.ID})
	} else if err == nil {
		_, err = o.saveBranch(ctx, t.via.ID)
	}
	if err != nil && api.CodeOf(err) != api.CodeBranchReleased {
		failure := Explain(fmt.Errorf("commit the present state of %s: %w", t.via.ID, err))
		return t, failure.WithHint("%s For its last commit, write %s~0.", failure.Hint, strings.TrimSpace(ref))
	}
	return o.resolve(ctx, t.via.ID)
}

// ResolveNow is Resolve, after a checkpoint if the ref is a branch with uncommitted work.
func (o *Org) ResolveNow(ctx context.Context, ref string) (api.Resolved, error) {
	t, err := o.resolveNow(ctx, ref)
	if err != nil {
		return api.Resolved{}, err
	}
	return o.describeTarget(ctx, t)
}

const saveMethod orgMethod[string, none] = "save"

// saveBranch has the head of a branch of this host's catch up with its machine.
func (o *Org) saveBranch(ctx context.Context, id string) (none, error) {
	a, err := o.actorOf(ctx, id)
	if err != nil {
		return none{}, err
	}
	defer a.done()
	return none{}, a.catchUpHead(ctx)
}

func (a *actor) catchUpHead(ctx context.Context) error {
	if a.now().headIsCurrent() {
		return nil
	}
	return a.ask(ctx, branch.Save, nil)
}
