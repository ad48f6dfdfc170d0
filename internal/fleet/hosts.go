package fleet

import (
	"context"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/validate"
)

// This file has the operator's calls about the hosts themselves.

func errNoHost(id string) *api.Error {
	return api.Errorf(api.CodeNotFound, "no host of a fleet has the id %.200q", id).WithHint("`ramet fleet ls` lists them.")
}

// RouteToHost returns the host with an id, and fails if there is none.
func (r *Router) RouteToHost(ctx context.Context, id string) (*Peer, error) {
	trimmed := strings.TrimSpace(id)
	if !validate.IsPrintable(trimmed) {
		return nil, errNoHost(id)
	}
	h, err := r.host.cfg.Catalog.HostByID(ctx, trimmed)
	if err != nil {
		return nil, fault.OrMissing(err, errNoHost(id))
	}
	return r.host.peers.of(h), nil
}

// Hosts lists the fleet's hosts.
func (r *Router) Hosts(ctx context.Context) ([]api.Host, error) {
	rows, err := r.host.cfg.Catalog.Hosts(ctx)
	hosts := []api.Host{}
	for _, h := range rows {
		hosts = append(hosts, h.Host)
	}
	return hosts, err
}

// UpdateHost drains this host, which has the given id, or ends its drain. A drain returns once the host
// owns no branch.
func (r *Router) UpdateHost(ctx context.Context, id string, settings api.HostSettings) (api.Host, error) {
	h := r.host
	if _, err := r.RouteToHost(ctx, id); err != nil {
		return api.Host{}, err
	}
	if err := h.setDraining(ctx, settings.Draining); err != nil {
		return api.Host{}, err
	}
	if settings.Draining {
		if err := h.drain(ctx); err != nil {
			return api.Host{}, err
		}
	}
	h.describeLoad()
	return h.cfg.Lease.Host(), h.cfg.Lease.Renew(ctx)
}
