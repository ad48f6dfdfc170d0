package engine

import (
	"context"
	"errors"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func branchView(b catalog.Branch) api.Branch {
	return api.Branch{
		ID: b.ID, SandboxID: b.Sandbox, Name: b.Name, State: b.State, Reason: b.Reason, Head: b.Head, Base: b.Base,
		Image: b.Image.Name, Shape: b.Shape, Env: overlay(b.Env), Labels: overlay(b.Labels),
		Network: b.Network, Ports: append([]api.Port{}, b.Ports...), IdleMS: b.Idle.Milliseconds(), ExpiresAt: b.ExpiresAt,
		KeepLast: b.KeepLast, KeepMS: b.KeepFor.Milliseconds(), Throwaway: b.TrialOf != "", Region: b.Region, Host: b.Host, ActiveSeconds: b.Active.Seconds(), CreatedAt: b.CreatedAt,
	}
}

// present returns a branch's row with what only its actor knows.
func (o *Org) present(row catalog.Branch) catalog.Branch {
	o.mu.Lock()
	a := o.actors[row.ID]
	o.mu.Unlock()
	if a == nil {
		return row
	}
	now := a.now().row
	row.State, row.Active, row.Reason = now.State, now.Active, now.Reason
	return row
}

// Branch describes a branch, which may be released.
func (o *Org) Branch(ctx context.Context, ref string) (api.Branch, error) {
	a, err := o.findBranch(ctx, ref)
	if errors.Is(err, catalog.ErrNotOwner) {
		row, err := o.lookupBranch(ctx, strings.TrimSpace(ref))
		return branchView(row), orMissing(err, released(ref))
	} else if err != nil {
		return api.Branch{}, err
	}
	defer a.done()
	return branchView(a.now().row), nil
}

// Branches lists the branches that have all of labels, and are in state or, if
// that is empty, not released.
func (o *Org) Branches(ctx context.Context, state api.State, labels map[string]string) ([]api.Branch, error) {
	rows, err := o.catalog.Branches(ctx, state == api.StateReleased)
	branches := []api.Branch{}
	for _, row := range rows {
		if row = o.present(row); (state == "" || row.State == state) && hasLabels(row.Labels, labels) {
			branches = append(branches, branchView(row))
		}
	}
	return branches, err
}

// Move suspends, resumes, hibernates or releases a branch.
func (o *Org) Move(ctx context.Context, ref string, verb branch.Verb) (api.Branch, error) {
	a, err := o.findBranch(ctx, ref)
	if err != nil {
		return api.Branch{}, err
	}
	defer a.done()
	if err := a.ask(ctx, verb, nil); err != nil {
		return api.Branch{}, err
	}
	return branchView(a.now().row), nil
}
