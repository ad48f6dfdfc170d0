package api

import _ "embed"

// OpenAPI is the text of openapi.yaml, which `make generate` writes and every daemon serves.
//
//go:embed openapi.yaml
var OpenAPI string
