package fleet

import (
	"context"
	"net/http"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Router tells front ends which host is to answer a request. SingleHost has the same methods.
//
// Each method that returns a *Peer returns nil for this host. That is also the answer for a request that
// is wrong, such as one for a branch that does not exist, so that the request's own handler says what is
// wrong with it. Unless a method says otherwise, its context is that of a call that has entered an org.
type Router struct{ host *Host }

// Router returns the host's Router.
func (h *Host) Router() *Router { return &Router{host: h} }

// HasPeers reports true, since there may be other hosts.
func (*Router) HasPeers() bool { return true }

// Route returns the owner of a branch, which this host becomes if there is none. If the request wakes
// the branch and this host cannot run it, the branch goes to a host that can.
func (r *Router) Route(ctx context.Context, ref string, wakes bool) (*Peer, error) {
	return r.host.memberOfCall(ctx).route(ctx, ref, wakes)
}

// RouteRef is Route for a ref that may be no branch, and a request that wakes none.
func (r *Router) RouteRef(ctx context.Context, ref string) (*Peer, error) {
	m := r.host.memberOfCall(ctx)
	if t, err := m.core.Repo.Resolve(ctx, ref); err == nil && t.IsBranch {
		return m.route(ctx, t.Via.ID, false)
	}
	return nil, nil
}

// RouteByID is Route for a request that has not entered an org yet, and that may wake the branch.
func (r *Router) RouteByID(ctx context.Context, id string) (to *Peer, err error) {
	if !catalog.BranchID.IsValid(id) {
		return nil, nil
	}
	org, err := r.host.cfg.Catalog.OrgOf(ctx, id)
	if err != nil {
		return nil, fault.IgnoreMissing(err)
	}
	err = r.host.withMember(ctx, org, func(ctx context.Context, m *member) (err error) {
		to, err = m.route(ctx, id, true)
		return err
	})
	return to, err
}

// keyLock, followed by an idempotency key, names the lock of the host that runs a call with that key.
const keyLock = "key/"

// RouteKey returns the host that is running a call with an idempotency key, so that a repeat joins that
// call. If there is none, it keeps the key for this host until release is called.
func (r *Router) RouteKey(ctx context.Context, key string) (_ *Peer, release func(), err error) {
	if key == "" || validate.IdempotencyKey(key) != nil {
		return nil, func() {}, nil
	}
	m := r.host.memberOfCall(ctx)
	for {
		unlock, holder, err := m.locks.acquire(ctx, keyLock+key)
		if unlock != nil || err != nil {
			return nil, unlock, err
		}
		// If the holder has just left, its lock is free at the next attempt.
		if p, err := r.host.peers.withLease(ctx, holder); p != nil || err != nil {
			return p, nil, err
		}
	}
}

// PlaceSpawn returns the host for a spawn.
func (r *Router) PlaceSpawn(ctx context.Context, req api.SpawnRequest) (*Peer, error) {
	if journeyOf(ctx).placed {
		return nil, nil
	}
	return r.host.memberOfCall(ctx).placeSpawn(ctx, req)
}

// PlaceFork returns the host for forks, or for any other machine that starts from a commit.
func (r *Router) PlaceFork(ctx context.Context, req api.ForkRequest) (*Peer, error) {
	if journeyOf(ctx).placed {
		return nil, nil
	}
	return r.host.memberOfCall(ctx).placeFork(ctx, req)
}

// PlaceRestore returns the host for a restore.
func (r *Router) PlaceRestore(ctx context.Context, req api.RestoreRequest) (*Peer, error) {
	if journeyOf(ctx).placed {
		return nil, nil
	}
	return r.host.memberOfCall(ctx).placeRestore(ctx, req)
}

// Epoch returns the number of this host's lease, by which PeerAt finds it on other hosts.
func (r *Router) Epoch() int64 { return int64(r.host.cfg.Catalog.Epoch()) }

// PeerAt returns the host that has a lease, or nil if the lease has ended. It needs no org.
func (r *Router) PeerAt(ctx context.Context, epoch int64) (*Peer, error) {
	return r.host.peers.withLease(ctx, catalog.Epoch(epoch))
}

// Others returns every other host. It needs no org.
func (r *Router) Others(ctx context.Context) ([]*Peer, error) { return r.host.peers.others(ctx) }

// PeerMux returns the mux on which a front end can serve calls of its own to the other hosts.
func (r *Router) PeerMux() *http.ServeMux { return r.host.mux }

// OnMove sets the function that is told when branches come to this host and leave it.
func (r *Router) OnMove(moved MoveFunc) { r.host.onMove.Store(&moved) }
