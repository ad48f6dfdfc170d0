// Package httpapi is the HTTP API. Its routes are the source of api/openapi.yaml.
package httpapi

import (
	"context"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// Config is what the server answers from.
type Config struct {
	Engine *engine.Engine
	Status func() api.Status // the parts that are no org's
	// Stop hibernates every branch and, unless that fails, has the daemon end.
	Stop   func(context.Context) error
	Backup func(context.Context, io.Writer) error
	Rotate func(context.Context) (api.Rotation, error)
	// E2BEnv returns the variables for E2B's SDKs, given the caller's key if it has one.
	E2BEnv func(r *http.Request, secret string) (map[string]string, error)
	Log    *slog.Logger
	Page   fs.FS // the web page's files, or nil if it was not built
	// PageURL returns the origin at which the operator finds the page, and may start to listen there.
	PageURL func() (string, error)
}

type server struct {
	Config
	mux             *http.ServeMux
	api             huma.API
	operations      map[string]*huma.Operation // by the mux's pattern
	process         *prometheus.Registry       // the series that are no org's
	strangers       prometheus.Counter
	tickets, tokens passes
}

// Handlers are the API, for each kind of listener.
type Handlers struct {
	Operator http.Handler // a socket that only the operator can open
	Public   http.Handler // asks for a key
	Peer     http.Handler // for engine.FrontCaller
}

// New returns the API's handlers.
func New(cfg Config) Handlers {
	s := register(cfg)
	s.monitorRoutes()
	s.specRoutes()
	s.mux.HandleFunc(e2bEnvRoute, s.serveE2BEnv)
	s.pageRoutes()
	return Handlers{s.gate(true), s.gate(false), http.HandlerFunc(s.servePeer)}
}

// org returns the caller's.
func org(ctx context.Context) *engine.Org { return engine.CallerOf(ctx).Org }

func register(cfg Config) *server {
	config := huma.DefaultConfig("Ramet", "1")
	config.Info.Description = "Runs commands in microVMs, and commits the whole machine after each one. " +
		"Replies may gain fields, and errors new codes. docs/api.md is the manual."
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer", Description: "An API key. The Unix socket needs none."}}
	config.Security = []map[string][]string{{"key": {}}}
	s := &server{Config: cfg, mux: http.NewServeMux(), operations: map[string]*huma.Operation{}}
	s.api = humago.New(s.mux, config)
	s.api.UseMiddleware(s.dispatch)
	s.branchRoutes()
	s.execRoutes()
	s.historyRoutes()
	s.outputRoutes()
	s.fileRoutes()
	s.desktopRoutes()
	s.accessRoutes()
	s.orgRoutes()
	s.eventRoutes()
	s.tenantRoutes()
	s.storageRoutes()
	s.fleetRoutes()
	s.daemonRoutes()
	for _, op := range operations(s.api.OpenAPI()) {
		s.operations[op.Method+" "+op.Path] = op
	}
	return s
}

// body is a reply of JSON.
type body[T any] struct{ Body T }

// route adds an operation whose reply is JSON. Its pattern is a method and a path.
func route[In, Out any](s *server, pattern, id, summary string, handle func(context.Context, *In) (Out, error)) {
	add(s, operation(pattern, id, summary), func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := once(ctx, id, in, handle)
		return &body[Out]{out}, err
	})
}

// action adds an operation that replies with nothing.
func action[In any](s *server, pattern, id, summary string, handle func(context.Context, *In) error) {
	add(s, operation(pattern, id, summary), func(ctx context.Context, in *In) (*struct{}, error) {
		_, err := once(ctx, id, in, func(ctx context.Context, in *In) (struct{}, error) { return struct{}{}, handle(ctx, in) })
		return nil, err
	})
}

func operation(pattern, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	return huma.Operation{
		Method: method, Path: "/v1" + path, OperationID: id, Summary: summary,
		MaxBodyBytes: api.MaxStdinChunk,
		// A deadline would outlast the body, and end a slow call with it.
		BodyReadTimeout: -1,
	}
}

func add[In, Out any](s *server, op huma.Operation, handle func(context.Context, *In) (*Out, error)) {
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, s.refuse(ctx, op.OperationID, err)
		}
		return out, nil
	})
}

func (s *server) daemonRoutes() {
	route(s, "GET /status", "getStatus", "Describe the daemon", func(ctx context.Context, _ *struct{}) (api.Status, error) {
		status, o := s.Status(), org(ctx)
		if status.Org, status.Machines, status.Task = o.ID(), o.Machines(), o.Task(); engine.CallerOf(ctx).Key.ID != "" {
			status.PID, status.Home, status.URL, status.SSH, status.Store = 0, "", "", "", nil
		}
		return status, nil
	})
	action(s, "POST /stop", "stop", "Hibernate every branch and end the daemon", func(ctx context.Context, _ *struct{}) error {
		return s.Stop(ctx)
	})
}

// e2bEnvRoute is for `ramet e2b env`, and no part of the API.
const e2bEnvRoute = "POST /e2b/env"

func (s *server) serveE2BEnv(w http.ResponseWriter, r *http.Request) {
	env, err := s.E2BEnv(r, bearer(r))
	if err != nil {
		s.refuse(r.Context(), e2bEnvRoute, err).write(w)
		return
	}
	sendJSON(w, env)
}
