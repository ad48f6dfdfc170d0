package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/relay"
)

// Router says which host is to answer a request. fleet.Router documents each method, and
// fleet.SingleHost is the Router of a host by itself.
type Router interface {
	HasPeers() bool
	Route(ctx context.Context, ref string, wakes bool) (*fleet.Peer, error)
	RouteRef(ctx context.Context, ref string) (*fleet.Peer, error)
	RouteKey(ctx context.Context, key string) (_ *fleet.Peer, release func(), err error)
	RouteToHost(ctx context.Context, id string) (*fleet.Peer, error)
	PlaceSpawn(context.Context, api.SpawnRequest) (*fleet.Peer, error)
	PlaceFork(context.Context, api.ForkRequest) (*fleet.Peer, error)
	PlaceRestore(context.Context, api.RestoreRequest) (*fleet.Peer, error)
	EnterForwarded(*http.Request) (_ context.Context, leave func(), err error)

	Epoch() int64
	PeerAt(ctx context.Context, epoch int64) (*fleet.Peer, error)

	Hosts(context.Context) ([]api.Host, error)
	UpdateHost(ctx context.Context, id string, settings api.HostSettings) (api.Host, error)
}

// dispatch is the middleware that forwards a request if another host of the fleet should answer it.
func (s *server) dispatch(hc huma.Context, next func(huma.Context)) {
	if !s.Router.HasPeers() {
		next(hc)
		return
	}
	if err := s.serveOrForward(hc, next); err != nil {
		r, w := humago.Unwrap(hc)
		s.failureOf(r.Context(), hc.Operation().OperationID, err).write(w)
	}
}

func (s *server) serveOrForward(hc huma.Context, serve func(huma.Context)) error {
	r, w := humago.Unwrap(hc)
	ctx := r.Context()
	rules := s.endpoints[patternOf(hc.Operation())].policy
	peer, err := s.hostFor(r, rules.placement, hc.Param)
	if err != nil {
		return err
	}

	// Every repeat of a call on a branch reaches the branch's owner. A repeat of any other call
	// could land anywhere, so the hosts must agree on which of them runs its idempotency key.
	usesKey := r.Method != http.MethodGet && rules.idempotency != ignoresKey
	if peer == nil && usesKey && hc.Param("branch") == "" {
		var releaseKey func()
		peer, releaseKey, err = s.Router.RouteKey(ctx, r.Header.Get(idempotencyHeader))
		if releaseKey != nil {
			defer releaseKey()
		}
		if err != nil {
			return err
		}
	}

	if peer != nil {
		return peer.Forward(w, r, fleet.FrontCaller)
	}
	serve(hc)
	return nil
}

// hostFor returns the host that a placement chooses for a request, or nil if that is this host.
// param returns the request's path parameters by name.
func (s *server) hostFor(r *http.Request, where placement, param func(string) string) (*fleet.Peer, error) {
	ctx := r.Context()
	switch where {
	case ownerThatCanWake, ownerWithoutWaking:
		if branch := param("branch"); branch != "" {
			wakes := where == ownerThatCanWake
			return s.Router.Route(ctx, branch, wakes)
		}
	case ownerOfRef:
		return s.Router.RouteRef(ctx, param("ref"))
	case hostForRefCopy:
		return s.Router.PlaceFork(ctx, api.ForkRequest{Ref: param("ref")})
	case hostForSpawn:
		return s.Router.PlaceSpawn(ctx, relay.Peek[api.SpawnRequest](r, maxBodyBytes))
	case hostWithRoom:
		return s.Router.PlaceSpawn(ctx, api.SpawnRequest{})
	case hostForFork:
		return s.Router.PlaceFork(ctx, relay.Peek[api.ForkRequest](r, maxBodyBytes))
	case hostForRestore:
		return s.Router.PlaceRestore(ctx, relay.Peek[api.RestoreRequest](r, maxBodyBytes))
	case hostInPath:
		return s.Router.RouteToHost(ctx, param("host"))
	}
	return nil, nil
}

// forwardToIssuer forwards a request whose ticket or token came from another host, because only
// that host knows it. It reports whether the request has been answered.
func (s *server) forwardToIssuer(w http.ResponseWriter, r *http.Request) bool {
	secret := bearer(r)
	if !isToken(secret) && !strings.HasPrefix(secret, ticketPrefix) {
		return false
	}
	// The secret ends with the epoch of its issuer's lease. If no live peer has that epoch, or it
	// is no number, the request stays here, where an unknown secret is refused.
	epoch, _ := strconv.ParseInt(secret[strings.LastIndex(secret, "_")+1:], 10, 64)
	issuer, err := s.Router.PeerAt(r.Context(), epoch)
	if err == nil && issuer == nil {
		return false
	}
	if err == nil {
		err = issuer.Forward(w, r, fleet.FrontAPI)
	}
	if err != nil {
		s.failureOf(r.Context(), otherOperation, err).write(w)
	}
	return true
}
