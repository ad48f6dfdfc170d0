package httpapi

import (
	"context"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// maxBodyBytes limits every request body that is not an upload. The largest such body is a write
// to standard input.
const maxBodyBytes = api.MaxStdinChunk

// operation declares one call of the API. Pass it with its handler to route, action, upload,
// download, lines, byteStream or lending, according to the form of its request and reply.
type operation struct {
	// id names the operation in the OpenAPI file, in logs and in metrics.
	id string
	// pattern is the method and the path below /v1, as in "GET /branches/{branch}".
	pattern string
	// summary and description become the operation's entry in the reference.
	summary     string
	description string
	policy      policy
}

// section is a group of operations under one heading of the reference.
type section struct {
	server *server
	title  string
}

// section starts a group of operations. The reference lists the groups in the order of these calls.
func (s *server) section(title, description string) section {
	spec := s.api.OpenAPI()
	spec.Tags = append(spec.Tags, &huma.Tag{Name: title, Description: description})
	return section{server: s, title: title}
}

// body is a request or a reply that consists of a JSON body alone.
type body[T any] struct{ Body T }

// org returns the org in which the request's caller acts.
func org(ctx context.Context) *engine.Org { return engine.CallerOf(ctx).Org }

// route adds an operation whose reply is JSON.
//
// The tags of In's fields say which parts of the request fill them, as huma documents. A struct
// that In embeds must be exported, or huma cannot set its fields.
func route[In, Out any](sec section, op operation, handle func(context.Context, *In) (Out, error)) *huma.Operation {
	return add(sec, op, huma.Operation{}, func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := once(ctx, op, in, handle)
		return &body[Out]{out}, err
	})
}

// action adds an operation whose reply is an empty 204.
func action[In any](sec section, op operation, handle func(context.Context, *In) error) {
	withEmptyResult := func(ctx context.Context, in *In) (struct{}, error) {
		return struct{}{}, handle(ctx, in)
	}
	add(sec, op, huma.Operation{}, func(ctx context.Context, in *In) (*struct{}, error) {
		_, err := once(ctx, op, in, withEmptyResult)
		return nil, err
	})
}

// add registers an operation with huma and its policy with the gate, and returns its entry in the
// OpenAPI description. spec holds whatever huma cannot derive from In and Out.
func add[In, Out any](
	sec section, op operation, spec huma.Operation, handle func(context.Context, *In) (*Out, error),
) *huma.Operation {
	s := sec.server
	method, path, _ := strings.Cut(op.pattern, " ")
	spec.Method = method
	spec.Path = "/v1" + path
	spec.OperationID = op.id
	spec.Summary = op.summary
	spec.Description = op.description
	spec.Tags = []string{sec.title}
	spec.MaxBodyBytes = maxBodyBytes
	// A read deadline would still be set after the body was read, and would cut off a slow call.
	spec.BodyReadTimeout = -1

	huma.Register(s.api, spec, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, s.failureOf(ctx, op.id, err)
		}
		return out, nil
	})
	s.endpoints[patternOf(&spec)] = endpoint{operationID: op.id, policy: op.policy}
	return s.operations[len(s.operations)-1]
}

// handle adds a route that is not part of the API, and so not in the OpenAPI file.
// Of its policy, only access and page apply.
func (s *server) handle(pattern string, p policy, handler http.HandlerFunc) {
	s.mux.Handle(pattern, handler)
	s.endpoints[pattern] = endpoint{policy: p}
}

// patternOf returns the pattern under which the mux knows an operation.
func patternOf(op *huma.Operation) string { return op.Method + " " + op.Path }

// schemaOf returns a reference to T's schema, which it adds to the registry if need be.
func schemaOf[T any](registry huma.Registry) *huma.Schema {
	return registry.Schema(reflect.TypeFor[T](), true, "")
}
