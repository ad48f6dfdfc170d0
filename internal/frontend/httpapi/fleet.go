package httpapi

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/relay"
)

// dispatch is the middleware that forwards a request if another host of the fleet should answer it.
func (s *server) dispatch(hc huma.Context, next func(huma.Context)) {
	if !s.Engine.InFleet() {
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
		peer, releaseKey, err = org(ctx).RouteKey(ctx, r.Header.Get(idempotencyHeader))
		if releaseKey != nil {
			defer releaseKey()
		}
		if err != nil {
			return err
		}
	}

	if peer != nil {
		return peer.Forward(w, r, engine.FrontCaller)
	}
	serve(hc)
	return nil
}

// hostFor returns the host that a placement chooses for a request, or nil if that is this host.
// param returns the request's path parameters by name.
func (s *server) hostFor(r *http.Request, where placement, param func(string) string) (*engine.Peer, error) {
	ctx := r.Context()
	switch where {
	case ownerOrHere, ownerWithoutWaking:
		if branch := param("branch"); branch != "" {
			wakes := where == ownerOrHere
			return org(ctx).Route(ctx, branch, wakes)
		}
	case ownerOfRef:
		return org(ctx).RouteRef(ctx, param("ref"))
	case hostForRefCopy:
		return org(ctx).PlaceFork(ctx, api.ForkRequest{Ref: param("ref")})
	case hostForSpawn:
		return org(ctx).PlaceSpawn(ctx, relay.Peek[api.SpawnRequest](r, maxBodyBytes))
	case hostForFork:
		return org(ctx).PlaceFork(ctx, relay.Peek[api.ForkRequest](r, maxBodyBytes))
	case hostInPath:
		return s.Engine.RouteToHost(ctx, param("host"))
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
	issuer, err := s.Engine.PeerAt(r.Context(), epoch)
	if err == nil && issuer == nil {
		return false
	}
	if err == nil {
		err = issuer.Forward(w, r, engine.FrontAPI)
	}
	if err != nil {
		s.failureOf(r.Context(), otherOperation, err).write(w)
	}
	return true
}
