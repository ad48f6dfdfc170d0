package e2b

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/relay"
)

const (
	keyPrefix         = "e2b_"
	idempotencyHeader = "Idempotency-Key"
	// maxRESTBodyBytes is the same as the limit of Ramet's own API.
	maxRESTBodyBytes = api.MaxStdinChunk
	// maxLoggedID is how many bytes of a sandbox's id the log keeps.
	maxLoggedID = 64
)

// Key returns an API key's secret in the form that E2B's SDKs insist on.
func Key(secret string) string { return keyPrefix + hex.EncodeToString([]byte(secret)) }

// secretOf returns the secret of a request's API key, which may or may not be in the form of Key.
func secretOf(r *http.Request) string {
	key := strings.TrimSpace(r.Header.Get("X-API-Key"))
	if secret, err := hex.DecodeString(strings.TrimPrefix(key, keyPrefix)); err == nil {
		return string(secret)
	}
	return key
}

// serveREST authenticates a request for the REST API, and serves or forwards it.
func (s *Server) serveREST(w http.ResponseWriter, r *http.Request) error {
	ctx, leave, err := s.gate.Authenticate(r.Context(), secretOf(r))
	if api.CodeOf(err) == api.CodeUnauthorized {
		return api.Errorf(api.CodeUnauthorized, "the API key is missing, unknown or revoked").
			WithHint("`ramet e2b env` prints one.")
	}
	if err != nil {
		return err
	}
	defer leave()
	access := engine.CallerOf(ctx).Key.Access
	allowed := access == api.AccessFull || (access == api.AccessReadOnly && r.Method == http.MethodGet)
	if !allowed {
		return api.Errorf(api.CodeForbidden, "the key's access is %s", access).WithHint("Use a full key.")
	}
	stop := relay.CutOffAfter(ctx, w, nil)
	defer stop()

	peer, releaseKey, err := s.hostForNewSandbox(ctx, r)
	if peer != nil {
		return peer.Forward(w, r.WithContext(ctx), fleet.FrontE2B)
	}
	if err != nil {
		return err
	}
	defer releaseKey()
	s.rest.ServeHTTP(w, r.WithContext(ctx))
	return nil
}

// call is a request for the REST API, with the parts of its reply that a handler may change.
type call struct {
	*http.Request
	replyHeader http.Header
	replyStatus int
}

// sandboxID returns the id in the call's path, or "" if its route has none.
func (c *call) sandboxID() string { return c.PathValue("id") }

// empty is a request or a reply that has no fields.
type empty struct{}

// route adds a handler that takes and returns JSON, under each of the patterns.
// A success has the given status, unless the handler changes that.
func route[In any](s *Server, status int, handle func(context.Context, *call, In) (any, error), patterns ...string) {
	decodeAndHandle := func(w http.ResponseWriter, c *call) (any, error) {
		var in In
		body, err := io.ReadAll(http.MaxBytesReader(w, c.Body, maxRESTBodyBytes))
		// Without a body, every field stays zero.
		if err == nil && len(bytes.TrimSpace(body)) > 0 {
			err = relay.UnmarshalBody(body, &in)
		}
		if err != nil {
			return nil, invalid("cannot read the request: %v", err)
		}
		return handle(c.Context(), c, in)
	}
	serve := func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		c := &call{Request: r, replyHeader: w.Header(), replyStatus: status}
		out, err := decodeAndHandle(w, c)
		if err != nil {
			c.replyStatus = s.replyError(w, r, err)
		} else {
			reply(w, c.replyStatus, out)
		}
		s.countAndLog(c, time.Since(started))
	}
	for _, pattern := range patterns {
		s.rest.HandleFunc(pattern, serve)
	}
}

func (s *Server) countAndLog(c *call, took time.Duration) {
	caller := engine.CallerOf(c.Context())
	caller.Org.Metrics.CountRequest("e2b", c.replyStatus, took)
	id := c.sandboxID()
	s.log.Info("request",
		"org", caller.Org.ID,
		"key", caller.Key.ID,
		"operation", "e2b "+c.Pattern,
		"sandbox", id[:min(len(id), maxLoggedID)],
		"status", c.replyStatus,
		"ms", float64(took.Microseconds())/1000,
		"from", c.RemoteAddr,
	)
}

// reply sends value as JSON, or no body if the status is 204.
func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if status != http.StatusNoContent {
		// This fails only if the client has left.
		_ = json.NewEncoder(w).Encode(value)
	}
}

// replyError sends an error in E2B's form, and returns the status that it sent.
func (s *Server) replyError(w http.ResponseWriter, r *http.Request, err error) int {
	f := s.failureOf(r.Context(), err)
	reply(w, f.Code, f)
	return f.Code
}
