package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Peer is another host.
type Peer struct {
	peers *peers
	host  catalog.Host
}

// peers finds the other hosts, and keeps track of the calls to them. Each call ends with its host's
// lease, since a host that is frozen or cut off closes no connection. It is safe for concurrent use.
type peers struct {
	catalog *catalog.Catalog
	net     *peer.Net

	mu    sync.Mutex
	calls map[*peerCall]struct{}
}

type peerCall struct {
	to     catalog.Epoch
	cancel context.CancelCauseFunc
}

func newPeers(rows *catalog.Catalog, net *peer.Net) *peers {
	return &peers{catalog: rows, net: net, calls: map[*peerCall]struct{}{}}
}

// of returns nil for this host.
func (ps *peers) of(h catalog.Host) *Peer {
	if h.Epoch == ps.catalog.Epoch() {
		return nil
	}
	return &Peer{peers: ps, host: h}
}

// withLease returns the host that has a lease. It returns nil if that is this host, or if the lease has ended.
func (ps *peers) withLease(ctx context.Context, epoch catalog.Epoch) (*Peer, error) {
	if epoch == 0 || epoch == ps.catalog.Epoch() {
		return nil, nil
	}
	h, err := ps.catalog.Host(ctx, epoch)
	if err != nil {
		return nil, fault.IgnoreMissing(err)
	}
	return ps.of(h), nil
}

// others returns every host but this one.
func (ps *peers) others(ctx context.Context) ([]*Peer, error) {
	hosts, err := ps.catalog.Hosts(ctx)
	var others []*Peer
	for _, h := range hosts {
		if p := ps.of(h); p != nil {
			others = append(others, p)
		}
	}
	return others, err
}

var errHostLost = api.Errorf(api.CodeUnavailable, "the host that had the request has left the fleet").
	WithHint("Send the request again.")

// beginCall returns a context that ends if the host's lease does. The caller must call end.
func (p *Peer) beginCall(ctx context.Context) (_ context.Context, end func()) {
	ps := p.peers
	ctx, cancel := context.WithCancelCause(ctx)
	c := &peerCall{to: p.host.Epoch, cancel: cancel}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.calls[c] = struct{}{}
	return ctx, func() {
		cancel(nil)
		ps.mu.Lock()
		defer ps.mu.Unlock()
		delete(ps.calls, c)
	}
}

// endCallsToLostHosts ends the calls to hosts whose leases have ended.
func (ps *peers) endCallsToLostHosts(ctx context.Context) error {
	callsTo := map[catalog.Epoch][]*peerCall{}
	ps.mu.Lock()
	for c := range ps.calls {
		callsTo[c.to] = append(callsTo[c.to], c)
	}
	ps.mu.Unlock()
	if len(callsTo) == 0 {
		return nil
	}
	lost, err := ps.catalog.EndedLeases(ctx, slices.Collect(maps.Keys(callsTo)))
	for _, epoch := range lost {
		for _, c := range callsTo[epoch] {
			c.cancel(errHostLost)
		}
	}
	return err
}

func call[In, Out any](ctx context.Context, p *Peer, method peer.Method[In, Out], in In) (Out, error) {
	ctx, end := p.beginCall(ctx)
	defer end()
	return method.Call(ctx, p.peers.net, p.host.Host, in)
}

// CallAll calls a method on several hosts. It returns their replies in the same order, and the first
// error. A host that fails leaves a zero reply.
func CallAll[In, Out any](ctx context.Context, hosts []*Peer, method peer.Method[In, Out], in In) ([]Out, error) {
	const atOnce = 64
	replies := make([]Out, len(hosts))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, p := range hosts {
		group.Go(func() (err error) {
			replies[i], err = call(ctx, p, method, in)
			return err
		})
	}
	err := group.Wait()
	return replies, err
}

// askOthers is CallAll for every other host.
func askOthers[In, Out any](ctx context.Context, ps *peers, method peer.Method[In, Out], in In) ([]Out, error) {
	others, err := ps.others(ctx)
	if err != nil {
		return nil, err
	}
	return CallAll(ctx, others, method, in)
}
