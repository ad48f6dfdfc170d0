package httpapi

import (
	"bytes"
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "rewrite api/openapi.yaml")

func TestOpenAPIFileIsCurrent(t *testing.T) {
	const path = "../../../api/openapi.yaml"
	got, err := describe().YAML()
	must(t, err)
	if *update {
		must(t, os.WriteFile(path, got, 0o644))
	}
	want, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Error("api/openapi.yaml is stale. Run `make generate` and read the diff.")
	}
}

func TestEveryOperationIsDescribed(t *testing.T) {
	for _, op := range operations(describe()) {
		if op.OperationID == "" || op.Summary == "" {
			t.Errorf("%s %s needs an id and a summary", op.Method, op.Path)
		}
		if failure := op.Responses["default"]; failure == nil || failure.Content["application/json"].Schema.Ref != "#/components/schemas/Error" {
			t.Errorf("%s does not describe its errors", op.OperationID)
		}
		for _, param := range op.Parameters {
			if param.Description == "" {
				t.Errorf("%s does not describe its parameter %s", op.OperationID, param.Name)
			}
		}
	}
}
