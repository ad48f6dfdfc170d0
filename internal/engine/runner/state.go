package runner

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// ChangeStateHere suspends, resumes, hibernates or releases a branch of this host's.
func (r *Runner) ChangeStateHere(ctx context.Context, ref string, verb branch.Verb) (api.Branch, error) {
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

// changeStateAnywhere is ChangeStateHere for a branch that may be another host's, and a verb that
// does not wake it.
func (r *Runner) changeStateAnywhere(ctx context.Context, id string, verb branch.Verb) error {
	owner, err := r.ownerOf(ctx, id)
	if err != nil {
		return err
	}
	_, err = owner.ChangeStateHere(ctx, id, verb)
	return err
}
