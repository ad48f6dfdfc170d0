package fleet

import (
	"context"
	"encoding/hex"
	"net"
	"net/http"
	"strconv"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file passes users' requests from the host that got them to the host that is to answer.

// These are the headers of a forwarded request.
const (
	frontHeader = "Ramet-Front" // The Front that is to answer.
	keyHeader   = "Ramet-Key"   // The digest of the caller's API key, in hex. The operator has none.
	hopsHeader  = "Ramet-Hops"  // How often the request has been forwarded.
)

// Front names the handler that is to answer a forwarded request.
type Front string

const (
	// FrontCaller is the HTTP API, for a caller whom the first host has authenticated.
	FrontCaller Front = "caller"
	// FrontAPI is the HTTP API as its listener has it, so the request is authenticated anew.
	FrontAPI Front = "api"
	// FrontE2B is E2B's protocol.
	FrontE2B Front = "e2b"
)

// maxHops ends the chase after a branch that keeps moving.
const maxHops = 4

// journey is how a request has come to this host. It is zero for a request straight from a client.
type journey struct {
	hops   int
	placed bool // An earlier host has chosen this host for the request.
}

type journeyKey struct{}

func journeyOf(ctx context.Context) journey {
	j, _ := ctx.Value(journeyKey{}).(journey)
	return j
}

// PeerHandler returns the handler for all that other hosts send: their calls, and the requests that they
// forward to one of the given fronts.
func (h *Host) PeerHandler(fronts map[Front]http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		front := Front(r.Header.Get(frontHeader))
		hops, _ := strconv.Atoi(r.Header.Get(hopsHeader))
		r = r.WithContext(context.WithValue(r.Context(), journeyKey{}, journey{hops: hops, placed: front != FrontAPI}))
		// A request for a guest's port goes on to the guest's server, which must not see these.
		r.Header.Del(frontHeader)
		r.Header.Del(hopsHeader)
		handler, isForwarded := fronts[front]
		if !isForwarded {
			handler = h.mux
		}
		handler.ServeHTTP(w, r)
	})
}

// setForwardHeaders says which front a request is for, and for FrontCaller whom it is from.
func setForwardHeaders(ctx context.Context, header http.Header, front Front) {
	header.Set(frontHeader, string(front))
	header.Set(hopsHeader, strconv.Itoa(journeyOf(ctx).hops+1))
	if front != FrontCaller {
		return
	}
	from := engine.CallerOf(ctx)
	header.Del("Authorization")
	header.Del(keyHeader)
	header.Set(api.OrgHeader, from.Org.ID)
	if from.Key.ID != "" {
		header.Set(keyHeader, hex.EncodeToString(from.KeyDigest[:]))
	}
}

// EnterForwarded enters the org of a request to FrontCaller, as the caller whom the first host has
// authenticated. That host has also applied the org's limits.
func (r *Router) EnterForwarded(req *http.Request) (_ context.Context, leave func(), err error) {
	ctx, gate := req.Context(), r.host.engine.Gate
	return r.host.enterOrRefresh(ctx, func() (context.Context, func(), error) {
		text := req.Header.Get(keyHeader)
		if text == "" {
			return gate.Enter(ctx, req.Header.Get(api.OrgHeader))
		}
		// Malformed text gives a digest that no key has.
		raw, _ := hex.DecodeString(text)
		var digest tenant.KeyDigest
		copy(digest[:], raw)
		return gate.EnterWithDigest(ctx, digest)
	})
}

// Forward has the host answer a request. If it fails, nothing was written to w.
func (p *Peer) Forward(w http.ResponseWriter, r *http.Request, front Front) error {
	if journeyOf(r.Context()).hops >= maxHops {
		return catalog.ErrNotOwner
	}
	ctx, end := p.beginCall(r.Context())
	defer end()
	return p.peers.net.Forward(w, r.WithContext(ctx), p.host.Host, func(header http.Header) { setForwardHeaders(ctx, header, front) })
}

// Tunnel opens a route of the host's HTTP API that becomes a byte stream, and calls use with that stream.
func (p *Peer) Tunnel(ctx context.Context, path string, use func(net.Conn) error) error {
	ctx, end := p.beginCall(ctx)
	defer end()
	header := http.Header{}
	setForwardHeaders(ctx, header, FrontCaller)
	conn, err := p.peers.net.Tunnel(ctx, p.host.Host, path, header)
	if err != nil {
		return err
	}
	return use(conn)
}
