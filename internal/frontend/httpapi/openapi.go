package httpapi

import (
	"io"
	"net/http"

	"go.yaml.in/yaml/v3"

	"github.com/ramet-vm/ramet/api"
)

// openAPIRoutes serves the committed api/openapi.yaml, which openapi_test.go generates.
func (s *server) openAPIRoutes() {
	s.handle("GET /openapi.yaml", policy{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		// This fails only if the client has left.
		_, _ = io.WriteString(w, api.OpenAPI)
	})
	s.handle("GET /openapi.json", policy{}, func(w http.ResponseWriter, r *http.Request) {
		var spec any
		if err := yaml.Unmarshal([]byte(api.OpenAPI), &spec); err != nil {
			s.failureOf(r.Context(), r.Pattern, err).write(w)
			return
		}
		sendJSON(w, spec)
	})
}
