// Package e2b serves E2B's protocol, so that its SDKs drive Ramet unchanged. A sandbox
// is a branch with a note. docs/e2b.md says what is served.
package e2b

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

const (
	// envdVersion switches features on in the SDKs. All that this one has are served.
	envdVersion = "0.6.4"
	envdPort    = 49983
	keyPrefix   = "e2b_"
	// maxBodyBytes holds the 16 MiB that docs/e2b.md states, in base64.
	maxBodyBytes = 22 << 20
)

// Server is both of E2B's servers: its REST API, and the daemon in each sandbox.
type Server struct {
	engine     *engine.Engine
	log        *slog.Logger
	life       context.Context
	rest, envd *http.ServeMux
	workers    sync.WaitGroup

	mu        sync.Mutex
	sandboxes map[string]*sandbox // those that have not ended
}

// New takes up the sandboxes of an earlier daemon. They time out until ctx ends.
func New(ctx context.Context, e *engine.Engine, log *slog.Logger) *Server {
	s := &Server{engine: e, log: log, life: ctx, rest: http.NewServeMux(), envd: http.NewServeMux(), sandboxes: map[string]*sandbox{}}
	s.createRoutes()
	s.lifecycleRoutes()
	s.listRoutes()
	s.snapshotRoutes()
	s.processRoutes()
	s.fileRoutes()
	s.watchRoutes()
	s.envd.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	for _, mux := range []*http.ServeMux{s.rest, s.envd} {
		mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
			s.refuse(w, r, unserved(r.Method+" "+r.URL.Path))
		})
	}
	if e.InFleet() {
		s.joinFleet()
		return s // a host that joins owns nothing
	}
	for _, org := range e.Orgs() {
		if err := s.recover(org.ID); err != nil {
			log.Error("cannot read the E2B sandboxes", "org", org.ID, "error", err)
		}
	}
	return s
}

// Wait returns once nothing runs. The context of New must have ended.
func (s *Server) Wait() { s.workers.Wait() }

// Key writes an API key as the SDKs insist on.
func Key(secret string) string { return keyPrefix + hex.EncodeToString([]byte(secret)) }

func secretOf(r *http.Request) string {
	key := strings.TrimSpace(r.Header.Get("X-API-Key"))
	if secret, err := hex.DecodeString(strings.TrimPrefix(key, keyPrefix)); err == nil {
		return string(secret)
	}
	return key
}

func org(ctx context.Context) *engine.Org { return engine.CallerOf(ctx).Org }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, port := addressee(r)
	owner, err := s.ownerOf(r, id)
	switch {
	case err != nil:
	case owner != nil:
		err = owner.Forward(w, r, engine.FrontE2B)
	case port != envdPort:
		err = s.serveGuestPort(w, r, id, port)
	case id != "" || r.URL.Path == "/files":
		err = s.serveSandbox(w, r, id)
	case r.URL.Path == "/health":
		w.WriteHeader(http.StatusNoContent)
	default:
		err = s.serveREST(w, r)
	}
	if err != nil {
		w.Header().Set("Connection", "close") // so that a stranger's body is not read
		s.refuse(w, r, err)
	}
}

func (s *Server) serveREST(w http.ResponseWriter, r *http.Request) error {
	ctx, leave, err := s.engine.Authenticate(r.Context(), secretOf(r))
	if api.CodeOf(err) == api.CodeUnauthorized {
		return api.Errorf(api.CodeUnauthorized, "the API key is missing, unknown or revoked").WithHint("`ramet e2b env` prints one.")
	} else if err != nil {
		return err
	}
	defer leave()
	if access := engine.CallerOf(ctx).Key.Access; access != api.AccessFull && (access != api.AccessReadOnly || r.Method != http.MethodGet) {
		return api.Errorf(api.CodeForbidden, "the key's access is %s", access).WithHint("Use a full key.")
	}
	defer cutOffWith(ctx, w)()
	to, unlock, err := hostFor(ctx, r)
	if to != nil {
		return to.Forward(w, r.WithContext(ctx), engine.FrontE2B)
	} else if err != nil {
		return err
	}
	defer unlock()
	s.rest.ServeHTTP(w, r.WithContext(ctx))
	return nil
}

// cutOffWith frees a handler that is stuck on its client, a moment after ctx ends.
func cutOffWith(ctx context.Context, w http.ResponseWriter) (stop func()) {
	cut := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		defer close(cut)
		conn, last := http.NewResponseController(w), time.Now().Add(time.Second)
		_, _ = conn.SetReadDeadline(last), conn.SetWriteDeadline(last) // they fail only on one that is closed
	})
	return func() {
		if !spare() {
			<-cut
		}
	}
}

// call is a REST request, and what a handler may change of its reply.
type call struct {
	*http.Request
	header http.Header
	status int
}

// route adds one that takes and gives JSON.
func route[In any](s *Server, status int, handle func(context.Context, *call, In) (any, error), patterns ...string) {
	serve := func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out any
		c, started := &call{r, w.Header(), status}, time.Now()
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, api.MaxStdinChunk)).Decode(&in)
		if err == nil || errors.Is(err, io.EOF) {
			out, err = handle(r.Context(), c, in)
		} else {
			err = invalid("cannot read the request: %v", err)
		}
		if err != nil {
			c.status = s.refuse(w, r, err)
		} else {
			reply(w, c.status, out)
		}
		caller, took := engine.CallerOf(r.Context()), time.Since(started)
		caller.Org.CountRequest("e2b", c.status, took)
		s.log.Info("request", "org", caller.Org.ID(), "key", caller.Key.ID, "operation", "e2b "+r.Pattern, "sandbox", r.PathValue("id")[:min(len(r.PathValue("id")), 64)],
			"status", c.status, "ms", float64(took.Microseconds())/1000, "from", r.RemoteAddr)
	}
	for _, pattern := range patterns {
		s.rest.HandleFunc(pattern, serve)
	}
}

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	if w.WriteHeader(status); status != http.StatusNoContent {
		_ = json.NewEncoder(w).Encode(value) // the client may have left
	}
}

// refuse returns the status that it gave.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) int {
	f := s.explain(r.Context(), err)
	reply(w, f.Code, f)
	return f.Code
}

func (s *Server) explain(ctx context.Context, err error) *failure {
	f := explain(cmp.Or(context.Cause(ctx), err), sandboxOf(ctx) != nil)
	if f.Code == http.StatusInternalServerError && ctx.Err() == nil {
		s.log.Error("request failed", "operation", "e2b", "error", err)
	}
	return f
}
