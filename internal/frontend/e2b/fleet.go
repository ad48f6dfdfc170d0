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
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/relay"
)

// In a fleet, a sandbox is served by the owner of its branch.

var sandboxPath = regexp.MustCompile(`^(?:/v2)?/sandboxes/([^/]+)`)

type signed struct {
	Method string     `json:"method"`
	Query  url.Values `json:"query"`
}

const signerMethod peer.Method[signed, string] = "e2b-signer"

func (s *Server) joinFleet() {
	s.engine.OnMove(s.moved)
	signerMethod.Serve(s.engine.PeerMux(), engine.Explain, func(_ context.Context, in signed) (string, error) {
		if b, err := s.signer(in.Method, in.Query); err == nil {
			return b.id, nil
		}
		return "", nil
	})
}

func (s *Server) moved(org, id string, text json.RawMessage) {
	if b := s.find(id); b != nil {
		s.forget(b)
		b.mu.Lock()
		if b.run != nil {
			b.run.end(errMoved)
		}
		b.mu.Unlock()
	}
	if text != nil {
		if err := s.takeUp(org, id, text); err != nil {
			s.log.Error("cannot read an E2B sandbox", "branch", id, "error", err)
		}
	}
}

var errMoved = api.Errorf(api.CodeUnavailable, "the sandbox has moved to another host").WithHint("Connect again.")

// ownerOf returns the other host that has the sandbox of a request, if one does.
func (s *Server) ownerOf(r *http.Request, id string) (*engine.Peer, error) {
	if !s.engine.InFleet() {
		return nil, nil
	}
	if match := sandboxPath.FindStringSubmatch(r.URL.Path); id == "" && match != nil {
		id = match[1]
	} else if query := r.URL.Query(); id == "" && r.URL.Path == "/files" && query.Has("signature") {
		if _, err := s.signer(r.Method, query); err != nil {
			ids, _ := engine.AskOthers(r.Context(), s.engine, signerMethod, signed{r.Method, query}) // or the signature is refused
			id = cmp.Or(ids...)
		}
	}
	return s.engine.RouteByID(r.Context(), id)
}

// hostFor returns the other host that is to make a sandbox. Otherwise the caller must leave.
func hostFor(ctx context.Context, r *http.Request) (_ *engine.Peer, leave func(), err error) {
	o := org(ctx)
	if !o.InFleet() || r.Method != http.MethodPost || strings.TrimPrefix(r.URL.Path, "/v2") != "/sandboxes" {
		return nil, func() {}, nil
	}
	in := relay.Peek[newSandbox](r, api.MaxStdinChunk)
	ref := tagOf(strings.TrimSpace(in.TemplateID))
	var to *engine.Peer
	if _, missing := o.Resolve(ctx, ref); missing == nil {
		to, err = o.PlaceFork(ctx, api.ForkRequest{Ref: ref})
	} else {
		to, err = o.PlaceSpawn(ctx, api.SpawnRequest{Shape: in.shape()})
	}
	if to != nil || err != nil {
		return to, nil, err
	}
	return o.RouteKey(ctx, r.Header.Get("Idempotency-Key"))
}
