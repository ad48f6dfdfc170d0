package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/relay"
)

// In a fleet, a sandbox is served by the host that owns its branch, and moves with that branch.

// Router says which host is to answer a request. fleet.Router documents each method, and
// fleet.SingleHost is the Router of a host by itself.
type Router interface {
	HasPeers() bool
	RouteByID(ctx context.Context, id string) (*fleet.Peer, error)
	RouteKey(ctx context.Context, key string) (_ *fleet.Peer, release func(), err error)
	PlaceSpawn(context.Context, api.SpawnRequest) (*fleet.Peer, error)
	PlaceFork(context.Context, api.ForkRequest) (*fleet.Peer, error)

	OnMove(fleet.MoveFunc)
	Others(context.Context) ([]*fleet.Peer, error)
	PeerMux() *http.ServeMux
}

var errMoved = api.Errorf(api.CodeUnavailable, "the sandbox has moved to another host").WithHint("Connect again.")

// signedRequest is the part of a request that a signature covers.
type signedRequest struct {
	Method string     `json:"method"`
	Query  url.Values `json:"query"`
}

// findSignerMethod asks another host which of its sandboxes signed a request. It replies with the
// sandbox's id, or with "" if none did.
const findSignerMethod peer.Method[signedRequest, string] = "e2b-signer"

func (s *Server) joinFleet() {
	s.router.OnMove(s.branchMoved)
	findSignerMethod.Serve(s.router.PeerMux(), fault.Explain, func(_ context.Context, in signedRequest) (string, error) {
		if sb, _, err := s.signerOf(in.Method, in.Query); err == nil {
			return sb.id, nil
		}
		return "", nil
	})
}

// branchMoved is called with a branch's note when it comes to this host, and with nil when it leaves.
func (s *Server) branchMoved(orgID, id string, note json.RawMessage) {
	if sb := s.sandboxes.find(id); sb != nil {
		s.sandboxes.remove(sb)
		sb.mu.Lock()
		if sb.run != nil {
			sb.run.end(errMoved)
		}
		sb.mu.Unlock()
	}
	if note == nil {
		return
	}
	if err := s.load(orgID, id, note); err != nil {
		s.log.Error("cannot read an E2B sandbox", "branch", id, "error", err)
	}
}

// ownerOf returns the host that has the sandbox that a request is about, or nil if this host
// should answer. sandboxID is what destinationOf found, and may be empty.
func (s *Server) ownerOf(r *http.Request, sandboxID string) (*fleet.Peer, error) {
	if !s.router.HasPeers() {
		return nil, nil
	}
	if sandboxID == "" {
		sandboxID = s.sandboxInURL(r)
	}
	return s.router.RouteByID(r.Context(), sandboxID)
}

var sandboxPath = regexp.MustCompile(`^(?:/v2)?/sandboxes/([^/]+)`)

// sandboxInURL returns the id in a path of the REST API, or that of the sandbox on another host
// that signed the URL. Otherwise it returns "".
func (s *Server) sandboxInURL(r *http.Request) string {
	if match := sandboxPath.FindStringSubmatch(r.URL.Path); match != nil {
		return match[1]
	}
	if !isSigned(r) {
		return ""
	}
	signed := signedRequest{Method: r.Method, Query: r.URL.Query()}
	if _, _, err := s.signerOf(signed.Method, signed.Query); err == nil {
		return ""
	}
	// If the signer's host does not answer, the request stays here and its signature is refused.
	others, _ := s.router.Others(r.Context())
	ids, _ := fleet.CallAll(r.Context(), others, findSignerMethod, signed)
	return cmp.Or(ids...)
}

// hostForNewSandbox returns the other host that should serve a request to create a sandbox.
// If it returns neither a host nor an error, this host serves the request, of whatever kind, and
// must call releaseKey afterwards.
func (s *Server) hostForNewSandbox(ctx context.Context, r *http.Request) (host *fleet.Peer, releaseKey func(), err error) {
	createsSandbox := r.Method == http.MethodPost && strings.TrimPrefix(r.URL.Path, "/v2") == "/sandboxes"
	if !s.router.HasPeers() || !createsSandbox {
		return nil, func() {}, nil
	}
	in := relay.Peek[createRequest](r, maxRESTBodyBytes)
	ref := tagOf(in.TemplateID)
	if _, resolveErr := org(ctx).Commits.Resolve(ctx, ref); resolveErr == nil {
		host, err = s.router.PlaceFork(ctx, api.ForkRequest{Ref: ref})
	} else {
		host, err = s.router.PlaceSpawn(ctx, api.SpawnRequest{Shape: in.shape()})
	}
	if host != nil || err != nil {
		return host, nil, err
	}
	return s.router.RouteKey(ctx, r.Header.Get(idempotencyHeader))
}
