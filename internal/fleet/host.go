// Package fleet runs an engine as one of several hosts that share a Postgres and an S3 bucket.
//
// A living branch has one owner, and only that host has an actor for it. Host is the engine's
// Deployment, and gives each org a member, which implements the seams that the engine's parts declare.
// Router tells a front end which host is to answer a request. Below this package, lease keeps the
// host's place, peer carries calls between hosts, and jobs runs the work that any host may do.
package fleet

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Config is the services that a host of a fleet uses. The Host closes none of them.
type Config struct {
	Catalog *catalog.Catalog
	Bucket  *bucket.Bucket
	Lease   *lease.Lease
	Net     *peer.Net
	// ReportBeforeUpload has a commit reported once it is on this host's disk, and uploaded later.
	ReportBeforeUpload bool
	Log                *slog.Logger
}

// Host is this host as one of a fleet. It is safe for concurrent use.
type Host struct {
	cfg      Config
	id       string
	peers    *peers
	uploader *uploader
	mux      *http.ServeMux // Has the methods that other hosts call.
	// engine is set by Start, before any call or upkeep.
	engine *engine.Engine
	onMove atomic.Pointer[MoveFunc]

	mu      sync.Mutex
	members map[*engine.Org]*member
}

// NewHost returns the Deployment for a host that has its lease.
func NewHost(cfg Config) *Host {
	h := &Host{cfg: cfg, id: cfg.Lease.Host().ID, mux: http.NewServeMux(), members: map[*engine.Org]*member{}}
	h.peers = newPeers(cfg.Catalog, cfg.Net)
	h.uploader = &uploader{cfg: cfg, hostID: h.id, due: make(chan struct{}, 1)}
	h.serveMethods()
	return h
}

// ID returns the host's id.
func (h *Host) ID() string { return h.id }

// StoreTraffic returns what this host has sent to S3 and read from it.
func (h *Host) StoreTraffic() api.StoreTraffic { return h.cfg.Bucket.Traffic() }

// Start implements engine.Deployment.
func (h *Host) Start(_ context.Context, e *engine.Engine) { h.engine = e }

// Stop drains the host while its branches hibernate, and then uploads their last commits.
func (h *Host) Stop(ctx context.Context, hibernateAll func() error) error {
	wasDraining := h.engine.Admission.Draining()
	// If the other hosts cannot be told, their requests are refused here, and they choose again.
	_ = h.setDraining(ctx, true)
	err := hibernateAll()
	if err == nil {
		err = h.uploader.uploadAll(ctx)
	}
	if err != nil {
		// If they cannot be told this now, the next renewal of the lease tells them.
		_ = h.setDraining(ctx, wasDraining)
	}
	return err
}

// OpenOrg implements engine.Deployment.
func (h *Host) OpenOrg(rows *catalog.Org) (engine.Backing, error) {
	return newMember(h, rows).backing(), nil
}

// memberOf returns the member of an org that the caller is in.
func (h *Host) memberOf(o *engine.Org) *member {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.members[o]
}

// memberOfCall returns the member of the org that a call has entered.
func (h *Host) memberOfCall(ctx context.Context) *member { return h.memberOf(engine.CallerOf(ctx).Org) }

// InOrg calls do inside an org, which another host may have just made.
func (h *Host) InOrg(ctx context.Context, org string, do func(context.Context, *engine.Org) error) error {
	ctx, leave, err := h.enterOrRefresh(ctx, func() (context.Context, func(), error) { return h.engine.Gate.Enter(ctx, org) })
	if err != nil {
		return err
	}
	defer leave()
	return do(ctx, engine.CallerOf(ctx).Org)
}

// withMember is InOrg for this package's own use.
func (h *Host) withMember(ctx context.Context, org string, do func(context.Context, *member) error) error {
	return h.InOrg(ctx, org, func(ctx context.Context, o *engine.Org) error { return do(ctx, h.memberOf(o)) })
}
