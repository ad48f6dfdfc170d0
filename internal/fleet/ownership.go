package fleet

import (
	"context"
	"encoding/json"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// ownership is an org's runner.Ownership. A branch's row names the lease of its owner, so a host's
// branches have no owner once its lease has ended.
type ownership struct{ member *member }

func (o ownership) HostID() string { return o.member.host.id }

func (o ownership) Claim(ctx context.Context, row catalog.Branch) (mustAdopt bool, err error) {
	rows := o.member.rows
	switch {
	case row.State == api.StateReleased:
		return false, nil
	case row.Owner == 0:
		return true, rows.Claim(ctx, row.ID)
	case row.Owner != rows.Epoch():
		return false, catalog.ErrNotOwner
	}
	// A branch of this host's without an actor has no VM. If its row says otherwise, its adoption failed halfway.
	return row.State != api.StateHibernated, nil
}

func (o ownership) OwnerOf(ctx context.Context, id string) (runner.Owner, error) {
	owner, err := o.member.route(ctx, id, false)
	if owner == nil {
		return nil, err
	}
	return remoteOwner{peer: owner, org: o.member.rows.ID}, nil
}

func (o ownership) Watch(ctx context.Context, _ *runner.Runner, from api.Subscription) (runner.Watch, error) {
	b, err := o.member.org.Branches.Get(ctx, from.Branch)
	if err != nil {
		return nil, err
	}
	from.Branch = b.ID
	return &roamingWatch{member: o.member, at: from}, nil
}

// remoteOwner is a runner.Owner.
type remoteOwner struct {
	peer *Peer
	org  string
}

func (r remoteOwner) ChangeStateHere(ctx context.Context, id string, verb branch.Verb) (api.Branch, error) {
	return call(ctx, r.peer, changeStateMethod, forOrg[stateChange]{Org: r.org, Body: stateChange{Branch: id, Verb: verb}})
}

func (r remoteOwner) CatchUpHere(ctx context.Context, id string) error {
	_, err := call(ctx, r.peer, catchUpMethod, forOrg[string]{Org: r.org, Body: id})
	return err
}

// MoveFunc is called with its note when a branch that has one comes to this host, and with a nil note
// when any branch leaves.
type MoveFunc func(org, branch string, note json.RawMessage)

// moveReporter is the runner.Observer that calls the host's MoveFunc.
type moveReporter struct{ member *member }

func (r moveReporter) BranchArrived(row catalog.Branch) {
	if row.Note != nil {
		r.report(row.ID, row.Note)
	}
}

func (moveReporter) BranchChanged(catalog.Branch) {}

func (r moveReporter) BranchLeft(id string) { r.report(id, nil) }

func (r moveReporter) report(id string, note json.RawMessage) {
	if moved := r.member.host.onMove.Load(); moved != nil {
		(*moved)(r.member.rows.ID, id, note)
	}
}
