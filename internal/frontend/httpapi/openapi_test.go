package httpapi

import (
	_ "embed"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
)

// This file generates api/openapi.yaml, and checks that the API is fully documented.

var update = flag.Bool("update", false, "rewrite api/openapi.yaml and docs/reference/api.md")

const repoRoot = "../../.."

//go:embed introduction.md
var introduction string

func TestOpenAPIFileIsCurrent(t *testing.T) {
	text, err := describeAPI(t).api.OpenAPI().YAML()
	must(t, err)
	checkGenerated(t, "api/openapi.yaml", string(text))
}

// checkGenerated fails if a file of the repository is stale, or rewrites it under -update.
func checkGenerated(t *testing.T, name, want string) {
	t.Helper()
	path := filepath.Join(repoRoot, name)
	if *update {
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(want), 0o644))
	}
	got, err := os.ReadFile(path)
	must(t, err)
	if string(got) != want {
		t.Errorf("%s is stale. Run `make generate` and read the diff.", name)
	}
}

func TestEveryOperationIsDescribed(t *testing.T) {
	for _, op := range describeAPI(t).operations {
		if op.OperationID == "" || op.Summary == "" || op.Description == "" {
			t.Errorf("%s needs an id, a summary and a description", patternOf(op))
		}
		failure := op.Responses["default"]
		if failure == nil || failure.Content[jsonType].Schema.Ref != "#/components/schemas/Error" {
			t.Errorf("%s does not describe its errors", op.OperationID)
		}
		for _, param := range op.Parameters {
			if param.Description == "" {
				t.Errorf("%s needs a doc tag on its parameter %s", op.OperationID, param.Name)
			}
		}
	}
}

func TestEverySchemaIsDescribed(t *testing.T) {
	for name, schema := range describeAPI(t).api.OpenAPI().Components.Schemas.Map() {
		if schema.Description == "" {
			t.Errorf("api.%s needs a doc comment", name)
		}
		for fieldName, field := range schema.Properties {
			if field.Description == "" {
				t.Errorf("api.%s needs a doc tag on its field %s", name, fieldName)
			}
		}
	}
}

func TestEveryCodeHasAStatusAndAMeaning(t *testing.T) {
	source, err := os.ReadFile(filepath.Join(repoRoot, "api/errors.go"))
	must(t, err)
	var declared, described []api.Code
	for _, match := range regexp.MustCompile(`\bCode\w+\s+(?:Code\s+)?= "(.+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, api.Code(match[1]))
	}
	for _, known := range errorCodes {
		described = append(described, known.code)
	}
	slices.Sort(declared)
	slices.Sort(described)
	if !slices.Equal(declared, described) {
		t.Errorf("package api declares\n%v\nbut errorCodes has\n%v", declared, described)
	}
}

// describeAPI returns a server whose OpenAPI description is complete. That server must not serve,
// because the description's schemas are no longer those that requests should be validated with.
func describeAPI(t *testing.T) *server {
	s := newServer(Config{})
	spec := s.api.OpenAPI()
	spec.Info.Description = strings.TrimSpace(introduction)
	spec.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"key": {Type: "http", Scheme: "bearer", Description: "An API key. The Unix socket needs none."},
	}
	spec.Security = []map[string][]string{{"key": {}}}
	describeErrorCodes(spec)
	for _, op := range s.operations {
		allowEmptyParameters(op)
		describePolicy(op, s.endpoints[patternOf(op)].policy)
	}

	schemas := spec.Components.Schemas.Map()
	// huma cannot mark a pointer to a struct as nullable.
	bisection := schemas["Bisection"].Properties
	bisection["first_bad"] = orNull(bisection["first_bad"])
	bisection["last_good"] = orNull(bisection["last_good"])

	comments := typeComments(t)
	inRequests := requestSchemas(s)
	for name, schema := range schemas {
		schema.Description = comments[name]
		if inRequests[schema] {
			allowNulls(schema)
		} else {
			// A client that was generated from this file must accept the fields of later releases.
			schema.AdditionalProperties = nil
		}
	}
	markAbsentFields(spec.Components.Schemas)
	return s
}

// describeErrorCodes lists the codes in an extension. An enum would make a generated client
// refuse the codes of later releases.
func describeErrorCodes(spec *huma.OpenAPI) {
	var codes []map[string]any
	for _, known := range errorCodes {
		codes = append(codes, map[string]any{"code": known.code, "status": known.status, "description": known.meaning})
	}
	spec.Extensions = map[string]any{"x-error-codes": codes}
}

// describePolicy adds the parts of a policy that a client needs to know.
func describePolicy(op *huma.Operation, rules policy) {
	if rules.keepsReceipt(op.Method) {
		op.Parameters = append(op.Parameters, &huma.Param{
			Name:        idempotencyHeader,
			In:          "header",
			Description: "A repeat with the same key gets the first reply, and has no effect.",
			Schema:      &huma.Schema{Type: huma.TypeString},
		})
	}
	if rules.access == operatorOnly {
		op.Description += " Only the operator may call this, on the Unix socket and without a key."
		op.Security = []map[string][]string{}
	}
}

// allowEmptyParameters marks the optional query parameters whose schema would refuse an empty
// value, because the server treats such a value as absent.
func allowEmptyParameters(op *huma.Operation) {
	for _, param := range op.Parameters {
		schema := param.Schema
		isText := schema.Type == huma.TypeString || schema.Type == huma.TypeArray
		isConstrained := schema.Enum != nil || schema.Pattern != "" || schema.Format != ""
		if param.In == "query" && !param.Required && (!isText || isConstrained) {
			param.AllowEmptyValue = true
		}
	}
}

// allowNulls makes a schema's optional fields nullable, because the server treats null as absent.
func allowNulls(schema *huma.Schema) {
	for name, field := range schema.Properties {
		if slices.Contains(schema.Required, name) {
			continue
		}
		if field.Ref != "" {
			schema.Properties[name] = orNull(field)
			continue
		}
		field.Nullable = true
		if field.Enum != nil {
			field.Enum = append(field.Enum, nil)
		}
	}
}

// orNull returns the nullable form of a reference to a schema.
func orNull(ref *huma.Schema) *huma.Schema {
	return &huma.Schema{Description: ref.Description, AnyOf: []*huma.Schema{{Ref: ref.Ref}, {Type: "null"}}}
}

// requestSchemas returns the set of schemas that occur anywhere in a request's body.
func requestSchemas(s *server) map[*huma.Schema]bool {
	registry := s.api.OpenAPI().Components.Schemas
	found := map[*huma.Schema]bool{}
	var visit func(*huma.Schema)
	visit = func(schema *huma.Schema) {
		if schema != nil && schema.Ref != "" {
			schema = registry.SchemaFromRef(schema.Ref)
		}
		if schema == nil || found[schema] {
			return
		}
		found[schema] = true
		visit(schema.Items)
		for _, field := range schema.Properties {
			visit(field)
		}
	}
	for _, op := range s.operations {
		if op.RequestBody == nil {
			continue
		}
		for _, content := range op.RequestBody.Content {
			visit(content.Schema)
		}
	}
	return found
}

// typeComments returns the doc comment of each type in package api, on one line, by the type's name.
func typeComments(t *testing.T) map[string]string {
	paths, err := filepath.Glob(filepath.Join(repoRoot, "api/*.go"))
	must(t, err)
	comments := map[string]string{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		must(t, err)
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.TYPE {
				name := decl.Specs[0].(*ast.TypeSpec).Name.Name
				comments[name] = strings.Join(strings.Fields(decl.Doc.Text()), " ")
			}
		}
	}
	return comments
}

func TestDaemonServesTheOpenAPIFile(t *testing.T) {
	site := newSite(t)
	var served struct{ Paths map[string]any }
	site.getJSON("/openapi.json", &served)
	got := slices.Sorted(maps.Keys(served.Paths))
	want := slices.Sorted(maps.Keys(newServer(Config{}).api.OpenAPI().Paths))
	// Under -update, this program still embeds the file as it was before.
	if !*update && !slices.Equal(got, want) {
		t.Errorf("got the paths %v, want %v", got, want)
	}
}
