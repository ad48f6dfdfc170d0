// Package server is the HTTP API. Its routes are the source of api/openapi.yaml.
package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// Config is what the server answers from.
type Config struct {
	Org    *engine.Org
	Status func() api.Status
	// Stop hibernates every branch and, unless that fails, has the daemon end.
	Stop func(context.Context) error
	Log  *slog.Logger
}

type server struct {
	Config
	api huma.API
}

// New returns the API's handler.
func New(cfg Config) http.Handler {
	mux := http.NewServeMux()
	register(mux, cfg)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		_ = json.NewEncoder(w).Encode(api.Errorf(api.CodeNotFound, "there is no route %s %.200q", r.Method, r.URL.Path).
			WithHint("GET /openapi.yaml lists the routes. After an upgrade, run `ramet stop`."))
	})
	return mux
}

func register(mux *http.ServeMux, cfg Config) *huma.OpenAPI {
	config := huma.DefaultConfig("Ramet", "1")
	config.Info.Description = "Runs commands in microVMs, and commits the whole machine after each one. " +
		"Replies may gain fields, and errors new codes. docs/api.md is the manual."
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.RejectUnknownQueryParameters = true
	s := &server{Config: cfg, api: humago.New(mux, config)}
	s.branchRoutes()
	s.execRoutes()
	s.historyRoutes()
	s.outputRoutes()
	s.fileRoutes()
	s.accessRoutes()
	s.orgRoutes()
	s.daemonRoutes()
	openReplies(s.api.OpenAPI())
	return s.api.OpenAPI()
}

// openReplies allows unknown fields in the schemas that no request uses, so that
// a client made from this release's file accepts a later release's replies.
func openReplies(spec *huma.OpenAPI) {
	registry := spec.Components.Schemas
	requested := map[*huma.Schema]bool{}
	var mark func(*huma.Schema)
	mark = func(s *huma.Schema) {
		if s != nil && s.Ref != "" {
			s = registry.SchemaFromRef(s.Ref)
		}
		if s == nil || requested[s] {
			return
		}
		requested[s] = true
		mark(s.Items)
		for _, field := range s.Properties {
			mark(field)
		}
	}
	for _, op := range operations(spec) {
		if op.RequestBody != nil {
			for _, content := range op.RequestBody.Content {
				mark(content.Schema)
			}
		}
	}
	for _, s := range registry.Map() {
		if !requested[s] {
			s.AdditionalProperties = nil
		}
	}
}

func operations(spec *huma.OpenAPI) (ops []*huma.Operation) {
	for _, path := range spec.Paths {
		ops = append(ops, path.Get, path.Put, path.Post, path.Patch, path.Delete)
	}
	return slices.DeleteFunc(ops, func(op *huma.Operation) bool { return op == nil })
}

// body is a reply of JSON.
type body[T any] struct{ Body T }

// route adds an operation whose reply is JSON. Its pattern is a method and a path.
func route[In, Out any](s *server, pattern, id, summary string, handle func(context.Context, *In) (Out, error)) {
	add(s, operation(pattern, id, summary), func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := handle(ctx, in)
		return &body[Out]{out}, err
	})
}

// action adds an operation that replies with nothing.
func action[In any](s *server, pattern, id, summary string, handle func(context.Context, *In) error) {
	add(s, operation(pattern, id, summary), func(ctx context.Context, in *In) (*struct{}, error) { return nil, handle(ctx, in) })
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
	route(s, "GET /status", "getStatus", "Describe the daemon", func(context.Context, *struct{}) (api.Status, error) {
		return s.Status(), nil
	})
	route(s, "POST /gc", "collect", "Free what no living branch or tag reaches", func(ctx context.Context, _ *struct{}) (api.Collected, error) {
		return s.Org.GC(ctx)
	})
	action(s, "POST /stop", "stop", "Hibernate every branch and end the daemon", func(ctx context.Context, _ *struct{}) error {
		return s.Stop(ctx)
	})
}
