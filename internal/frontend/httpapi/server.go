// Package httpapi serves Ramet's HTTP API, the web page, and the routes for monitoring.
//
// Start at branches.go, which shows how operations are declared. Each has its path, its
// documentation, its policy (policy.go) and its handler in one place. A request passes the gate
// (gate.go), which authenticates it, then the choice of a host in a fleet (fleet.go), then the
// check of its idempotency key (once.go), and then reaches its handler, which calls the engine.
// errors.go turns an error into a reply.
//
// api/openapi.yaml and docs/reference/api.md are generated from these declarations, from the types
// in package api and from introduction.md. `make generate` rewrites both.
package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/frontend/sshd"
	"github.com/ramet-vm/ramet/internal/relay"
)

// Config holds the engine, and the parts of the daemon that the API exposes.
type Config struct {
	Engine *engine.Engine
	Router Router
	// SSH serves the connections that clients tunnel through the API.
	SSH *sshd.Server
	Log *slog.Logger

	// Status returns the daemon's status, without the fields that depend on the caller's org.
	Status func() api.Status
	// Stop hibernates every branch and, if that succeeds, tells the daemon to end.
	Stop func(context.Context) error
	// Backup writes a copy of the home as a tar file.
	Backup func(context.Context, io.Writer) error
	// Rotate replaces the master key.
	Rotate func(context.Context) (api.Rotation, error)
	// E2BEnv returns the variables for E2B's SDKs. secret is the caller's key, or "" if it has none.
	E2BEnv func(r *http.Request, secret string) (map[string]string, error)

	// Page holds the web page's files. It is nil if the page was not built.
	Page fs.FS
	// PageURL returns the origin at which the operator finds the page, and may start to listen there.
	PageURL func() (string, error)
}

// Handlers holds one handler for each kind of listener. They all serve the same routes.
type Handlers struct {
	// Operator is for the Unix socket. It takes a request without a key to be the operator's.
	Operator http.Handler
	// Public is for a TCP listener, and requires a key.
	Public http.Handler
	// Peer is for requests that another host has authenticated and forwarded to fleet.FrontCaller.
	Peer http.Handler
}

// server holds the routes. Only tickets and tokens change once New has returned.
type server struct {
	Config
	mux *http.ServeMux
	api huma.API
	// operations lists the API's operations in the order in which they were added.
	operations []*huma.Operation
	// endpoints describes every route of the mux, by its pattern.
	endpoints map[string]endpoint

	// unauthorized counts the requests that had no valid key, and so belong to no org's metrics.
	unauthorized prometheus.Counter

	// A ticket is in the link that `ramet ui` opens. The page trades it, once, for a token.
	tickets passes
	tokens  passes
}

// endpoint is what the gate knows of a route.
type endpoint struct {
	// operationID is empty for a route that is not part of the API.
	operationID string
	policy      policy
}

// New returns the API's handlers.
func New(cfg Config) Handlers {
	s := newServer(cfg)
	return Handlers{
		Operator: s.gate(operatorSocket),
		Public:   s.gate(publicListener),
		Peer:     http.HandlerFunc(s.servePeer),
	}
}

func newServer(cfg Config) *server {
	s := &server{Config: cfg, mux: http.NewServeMux(), endpoints: map[string]endpoint{}}

	config := huma.DefaultConfig("Ramet", "1")
	config.RejectUnknownQueryParameters = true
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: relay.UnmarshalBody}
	config.Formats = map[string]huma.Format{jsonType: format, "json": format}
	// Turn off huma's own routes, and the hook that would add a $schema field to every reply.
	config.OpenAPIPath = ""
	config.DocsPath = ""
	config.SchemasPath = ""
	config.CreateHooks = nil
	config.OnAddOperation = append(config.OnAddOperation, func(_ *huma.OpenAPI, op *huma.Operation) {
		s.operations = append(s.operations, op)
	})
	s.api = humago.New(s.mux, config)
	s.api.UseMiddleware(s.dispatch)

	s.branchRoutes()
	s.execRoutes()
	s.outputRoutes()
	s.fileRoutes()
	s.volumeRoutes()
	s.desktopRoutes()
	s.accessRoutes()
	s.historyRoutes()
	s.questionRoutes()
	s.eventRoutes()
	s.buildRoutes()
	s.orgRoutes()
	s.tenantRoutes()
	s.storageRoutes()
	s.daemonRoutes()

	// The remaining routes are not part of the API.
	s.monitorRoutes()
	s.openAPIRoutes()
	s.pageRoutes()
	s.handle("POST /e2b/env", policy{access: readOnlyKeysToo}, s.serveE2BEnv)
	return s
}

// serveE2BEnv answers `ramet e2b env`.
func (s *server) serveE2BEnv(w http.ResponseWriter, r *http.Request) {
	env, err := s.E2BEnv(r, bearer(r))
	if err != nil {
		s.failureOf(r.Context(), r.Pattern, err).write(w)
		return
	}
	sendJSON(w, env)
}

const jsonType = "application/json"

func sendJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", jsonType)
	// This fails only if the client has left, and then there is nobody to tell.
	_ = json.NewEncoder(w).Encode(value)
}
