package runner

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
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
	ChangeStateHere(ctx context.Context, id string, verb branch.Verb) (api.Branch, error)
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

// ownerOf returns the host that owns a branch, which may be this Runner itself.
func (r *Runner) ownerOf(ctx context.Context, id string) (Owner, error) {
	owner, err := r.cfg.Ownership.OwnerOf(ctx, id)
	if owner == nil && err == nil {
		return r, nil
	}
	return owner, err
}
