// Package e2b serves E2B's protocol, so that E2B's SDKs drive Ramet unchanged.
// docs/reference/e2b.md says which parts are served.
//
// E2B has two servers, and one Server plays both. The REST API creates, lists, pauses and kills
// sandboxes. envd, the daemon that E2B runs inside each sandbox, serves its processes and files.
// Here a sandbox is a branch with a stored record, and envd's calls become calls of the engine.
//
// Start at Server.ServeHTTP, which sorts the requests. rest.go and envd.go hold the plumbing of the
// two servers, and sandbox.go and lifecycle.go a sandbox's life.
package e2b

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/fleet"
)

const (
	// envdVersion tells the SDKs which features they may use. All features of this version are served.
	envdVersion = "0.6.4"
	// envdPort is the port at which the SDKs expect envd in a sandbox.
	envdPort = 49983
)

// Server serves both E2B's REST API and envd, for all orgs.
type Server struct {
	gate   *engine.Gate
	router Router
	log    *slog.Logger
	// life is the context of the work that outlasts a request: timeouts and watchers.
	life context.Context
	// workers counts the goroutines that do that work.
	workers sync.WaitGroup

	rest      *http.ServeMux
	envd      *http.ServeMux
	sandboxes sandboxSet
}

// New returns a server that carries on with the sandboxes of an earlier daemon.
// It enforces their timeouts until ctx ends.
func New(ctx context.Context, gate *engine.Gate, router Router, log *slog.Logger) *Server {
	s := &Server{
		gate:      gate,
		router:    router,
		log:       log,
		life:      ctx,
		rest:      http.NewServeMux(),
		envd:      http.NewServeMux(),
		sandboxes: sandboxSet{byID: map[string]*sandbox{}},
	}
	s.createRoutes()
	s.controlRoutes()
	s.listRoutes()
	s.snapshotRoutes()
	s.rest.HandleFunc("/", s.serveUnknown)

	s.processRoutes()
	s.fileRoutes()
	s.watchRoutes()
	s.envd.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	s.envd.HandleFunc("/", s.serveUnknown)

	if router.HasPeers() {
		// A host that joins a fleet owns no branch yet, so it has no sandboxes to load.
		s.joinFleet()
		return s
	}
	for _, org := range gate.Orgs() {
		if err := s.loadOrg(org.ID); err != nil {
			log.Error("cannot read the E2B sandboxes", "org", org.ID, "error", err)
		}
	}
	return s
}

// Wait returns once the server's goroutines have ended. The context given to New must have ended.
func (s *Server) Wait() { s.workers.Wait() }

// ServeHTTP passes a request to another host, a guest's port, envd or the REST API.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := s.dispatch(w, r); err != nil {
		// To reuse the connection, net/http would first read the body of a request that was refused.
		w.Header().Set("Connection", "close")
		s.replyError(w, r, err)
	}
}

func (s *Server) dispatch(w http.ResponseWriter, r *http.Request) error {
	sandboxID, port := destinationOf(r)
	owner, err := s.ownerOf(r, sandboxID)
	if err != nil {
		return err
	}
	switch {
	case owner != nil:
		return owner.Forward(w, r, fleet.FrontE2B)
	case port != envdPort:
		return s.serveGuestPort(w, r, sandboxID, port)
	case sandboxID != "" || r.URL.Path == "/files":
		return s.serveEnvd(w, r, sandboxID)
	case r.URL.Path == "/health":
		w.WriteHeader(http.StatusNoContent)
		return nil
	default:
		return s.serveREST(w, r)
	}
}

func (s *Server) serveUnknown(w http.ResponseWriter, r *http.Request) {
	s.replyError(w, r, notServed(r.Method+" "+r.URL.Path))
}

// orgParts is the parts of an org that E2B's protocol uses.
type orgParts struct {
	ID          string
	Creator     *runner.Creator
	Branches    *runner.Branches
	Execs       *runner.Execs
	Streams     *runner.Streams
	Notes       *runner.Notes
	Images      *boot.Images
	Files       *access.Files
	Tunnels     *access.Tunnels
	Commits     *repo.Commits
	Idempotency *idempotency.Keys
}

// org returns the org in which the request's caller acts.
func org(ctx context.Context) orgParts {
	o := engine.CallerOf(ctx).Org
	return orgParts{
		ID:          o.ID,
		Creator:     o.Creator,
		Branches:    o.Branches,
		Execs:       o.Execs,
		Streams:     o.Streams,
		Notes:       o.Notes,
		Images:      o.Images,
		Files:       o.Files,
		Tunnels:     o.Tunnels,
		Commits:     o.Commits,
		Idempotency: o.Idempotency,
	}
}
