package engine

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Fleet is what an engine has when other hosts share its catalog and its pages. docs/fleet.md
// gives the design: a living branch has one owner, and only that has an actor for it.
type Fleet struct {
	Lease  *lease.Lease
	Bucket *bucket.Bucket
	Peers  *peer.Net
	Later  bool // a commit is reported before its upload
}

// fleet is a Fleet in use.
type fleet struct {
	Fleet
	id      string
	mux     *http.ServeMux
	reached reached
	written chan struct{} // holds a token after a commit that is yet to be uploaded
	onMove  atomic.Pointer[func(org, branch string, note json.RawMessage)]
}

func (e *Engine) joinFleet(f Fleet) {
	e.fleet = &fleet{Fleet: f, id: f.Lease.Host().ID, mux: http.NewServeMux(), written: make(chan struct{}, 1)}
	e.servePeers()
}

// InFleet reports whether there may be other hosts.
func (e *Engine) InFleet() bool { return e.fleet != nil }

// HostID returns this host's, or "" outside a fleet.
func (e *Engine) HostID() string {
	if e.fleet == nil {
		return ""
	}
	return e.fleet.id
}

// PeerMux has the methods that other hosts call.
func (e *Engine) PeerMux() *http.ServeMux { return e.fleet.mux }

// OnMove has moved called when a branch with a note comes to this host, and with no note when any leaves.
func (e *Engine) OnMove(moved func(org, branch string, note json.RawMessage)) {
	if e.fleet != nil {
		e.fleet.onMove.Store(&moved)
	}
}

// Tend does a host's share of a fleet's upkeep, until ctx ends.
func (e *Engine) Tend(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	repeat := func(what string, sooner <-chan struct{}, do func(context.Context) error) {
		loops.Go(func() {
			for failing := false; ctx.Err() == nil; {
				err := do(ctx)
				if err != nil && !failing && ctx.Err() == nil {
					e.cfg.Log.Warn("cannot "+what, "error", err)
				}
				failing = err != nil
				select {
				case <-ctx.Done():
				case <-sooner:
				case <-time.After(e.fleet.Lease.Beat()):
				}
			}
		})
	}
	repeat("watch the other hosts", nil, e.watchHosts)
	repeat("take up branches", nil, e.adoptSome)
	repeat("read the orgs", nil, e.refresh)
	repeat("record uploads", e.fleet.written, e.upload)
}

func (e *Engine) watchHosts(ctx context.Context) error {
	e.fleet.Lease.Describe(func(h *api.Host) { h.Machines, h.Load = e.capacity.load() })
	lost, err := e.cfg.Catalog.EndExpired(ctx)
	for _, id := range lost {
		e.cfg.Log.Warn("a host's lease has ended", "host", id)
	}
	return errors.Join(err, e.fleet.reached.check(ctx, e.cfg.Catalog))
}

// Hosts lists a fleet's.
func (e *Engine) Hosts(ctx context.Context) ([]api.Host, error) {
	hosts := []api.Host{}
	if e.fleet == nil {
		return hosts, nil
	}
	rows, err := e.cfg.Catalog.Hosts(ctx)
	for _, h := range rows {
		hosts = append(hosts, h.Host)
	}
	return hosts, err
}

// RouteToHost returns the host with an id, or nil for this one.
func (e *Engine) RouteToHost(ctx context.Context, id string) (*Peer, error) {
	missing := api.Errorf(api.CodeNotFound, "no host of a fleet has the id %.200q", id).WithHint("`ramet fleet ls` lists them.")
	if id = strings.TrimSpace(id); e.fleet == nil || !printable(id) {
		return nil, missing
	}
	h, err := e.cfg.Catalog.HostByID(ctx, id)
	if err != nil {
		return nil, orMissing(err, missing)
	}
	return e.peerOf(h), nil
}

// Draining reports whether the host takes no branch.
func (e *Engine) Draining() bool { return e.fleet != nil && e.fleet.Lease.Host().Draining }

var errDraining = api.Errorf(api.CodeUnavailable, "the host is drained, and no other has taken the work").
	WithHint("Add a host, or run `ramet fleet undrain`.")

func (e *Engine) setDraining(ctx context.Context, draining bool) error {
	e.fleet.Lease.Describe(func(h *api.Host) { h.Draining = draining })
	return e.fleet.Lease.Renew(ctx)
}

// UpdateHost drains this host or ends that. A drain returns once the host owns no branch.
func (e *Engine) UpdateHost(ctx context.Context, id string, s api.HostSettings) (api.Host, error) {
	_, err := e.RouteToHost(ctx, id)
	if err == nil {
		err = e.setDraining(ctx, s.Draining)
	}
	for err == nil && s.Draining && e.Draining() {
		var owned []catalog.BranchRef
		if owned, err = e.cfg.Catalog.Owned(ctx); len(owned) == 0 {
			break
		}
		var group errgroup.Group
		group.SetLimit(parallel())
		for _, b := range owned {
			group.Go(func() error {
				return e.inOrg(ctx, b.Org, func(ctx context.Context, o *Org) error { return o.evict(ctx, b.ID) })
			})
		}
		err = group.Wait()
	}
	if err != nil {
		return api.Host{}, err
	}
	e.fleet.Lease.Describe(func(h *api.Host) { h.Machines, h.Load = e.capacity.load() })
	return e.fleet.Lease.Host(), e.fleet.Lease.Renew(ctx)
}

// Halt ends every VM at once, without a commit, and lets none start.
func (e *Engine) Halt() {
	e.stopping.Store(true)
	for _, o := range e.everyOrg() {
		o.killAll()
	}
}
