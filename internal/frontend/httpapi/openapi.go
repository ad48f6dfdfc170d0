package httpapi

import (
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"
)

// describe returns the OpenAPI file. It is made from routes of its own, since it
// changes schemas that a server validates with.
func describe() *huma.OpenAPI {
	spec := register(Config{}).api.OpenAPI()
	for _, op := range operations(spec) {
		allowEmpty(op)
		if describeKey(op); forOperator(op.Path) {
			op.Description, op.Security = "Only for the operator: on the Unix socket, and without a key.", []map[string][]string{}
		}
	}
	found := spec.Components.Schemas.Map()["Bisection"].Properties // huma takes no pointer to a struct for nullable
	found["first_bad"], found["last_good"] = orNull(found["first_bad"]), orNull(found["last_good"])
	requested := requestedSchemas(spec)
	for _, s := range spec.Components.Schemas.Map() {
		if requested[s] {
			allowNulls(s)
		} else { // so that a client made from this release's file accepts a later release's replies
			s.AdditionalProperties = nil
		}
	}
	markAbsentFields(spec.Components.Schemas)
	return spec
}

func (s *server) specRoutes() {
	for name, encode := range map[string]func(*huma.OpenAPI) ([]byte, error){"yaml": (*huma.OpenAPI).YAML, "json": (*huma.OpenAPI).MarshalJSON} {
		s.mux.HandleFunc("GET /openapi."+name, func(w http.ResponseWriter, _ *http.Request) {
			text, _ := encode(describe()) // as a test does
			w.Header().Set("Content-Type", "application/"+name)
			_, _ = w.Write(text) // the client may have left
		})
	}
}

// allowEmpty says that an optional query parameter without a value is one left out.
func allowEmpty(op *huma.Operation) {
	for _, p := range op.Parameters {
		if p.In == "query" && !p.Required && (p.Schema.Type != "string" && p.Schema.Type != "array" || p.Schema.Enum != nil || p.Schema.Pattern != "" || p.Schema.Format != "") {
			p.AllowEmptyValue = true
		}
	}
}

// allowNulls says that null stands for an optional field that is left out.
func allowNulls(s *huma.Schema) {
	for name, field := range s.Properties {
		switch {
		case slices.Contains(s.Required, name):
		case field.Ref != "":
			s.Properties[name] = orNull(field)
		case field.Enum != nil:
			field.Enum = append(field.Enum, nil)
			fallthrough
		default:
			field.Nullable = true
		}
	}
}

func orNull(ref *huma.Schema) *huma.Schema {
	return &huma.Schema{Description: ref.Description, AnyOf: []*huma.Schema{{Ref: ref.Ref}, {Type: "null"}}}
}

// describeKey adds the header to an operation that changes something.
func describeKey(op *huma.Operation) {
	if op.Method == http.MethodGet || op.DefaultStatus == http.StatusSwitchingProtocols || slices.Contains(ownKeys, op.OperationID) {
		return
	}
	op.Parameters = append(op.Parameters, &huma.Param{
		Name: keyHeader, In: "header", Description: "A repeat under the same key gets the first reply, and has no effect.", Schema: &huma.Schema{Type: "string"},
	})
}

func requestedSchemas(spec *huma.OpenAPI) map[*huma.Schema]bool {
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
	return requested
}

func operations(spec *huma.OpenAPI) (ops []*huma.Operation) {
	for _, path := range spec.Paths {
		ops = append(ops, path.Get, path.Put, path.Post, path.Patch, path.Delete)
	}
	return slices.DeleteFunc(ops, func(op *huma.Operation) bool { return op == nil })
}
