package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
)

// wireError is an alias so that failure can embed api.Error. A field named Error would hide the
// method of that name.
type wireError = api.Error

// failure is an error reply: an api.Error with its HTTP status.
type failure struct {
	wireError
	status int
}

// GetStatus implements huma.StatusError.
func (f *failure) GetStatus() int { return f.status }

// Schema makes the OpenAPI file describe a failure as the api.Error that the client gets.
func (*failure) Schema(registry huma.Registry) *huma.Schema { return schemaOf[api.Error](registry) }

// failureOf returns the reply for an operation's error, and logs the error if it is unexpected.
// If ctx has ended, its cause is reported in place of err, which is then only a symptom.
func (s *server) failureOf(ctx context.Context, operationID string, err error) *failure {
	cause := context.Cause(ctx)
	if cause == nil {
		cause = err
	}
	explained := fault.Explain(cause)
	if explained.Code == api.CodeInternal && ctx.Err() == nil {
		s.Log.Error("request failed", "operation", operationID, "error", err)
	}
	return &failure{wireError: *explained, status: statusOf(explained.Code)}
}

// write sends the failure as the whole reply.
func (f *failure) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(f.status)
	// This fails only if the client has left.
	_ = json.NewEncoder(w).Encode(f.wireError)
}

// reject is like write, for a request that was not let in. It adds the headers that go with the status.
func (f *failure) reject(w http.ResponseWriter) {
	switch f.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
		// To reuse the connection, net/http would first read the body of a request that has no key.
		w.Header().Set("Connection", "close")
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	f.write(w)
}

// huma builds the errors that it finds itself through this global variable.
func init() { huma.NewError = invalidRequest }

// invalidRequest returns the reply for a request that does not fit its operation's schema.
func invalidRequest(status int, message string, causes ...error) huma.StatusError {
	if len(causes) > 0 && causes[0] != nil {
		if detail, ok := errors.AsType[*huma.ErrorDetail](causes[0]); ok {
			message = fmt.Sprintf("%.200s: %.200s", detail.Location, detail.Message)
		} else {
			message += ": " + causes[0].Error()
		}
	}
	// huma gives 500 for a body that it cannot read, but that is the client's fault too.
	if status == http.StatusUnprocessableEntity || status == http.StatusInternalServerError {
		status = http.StatusBadRequest
	}
	hint := "GET /openapi.yaml describes every request."
	if status == http.StatusUnsupportedMediaType {
		hint = "Send the header `Content-Type: application/json`."
	}
	return &failure{
		wireError: api.Error{Code: api.CodeInvalidRequest, Message: message, Hint: hint},
		status:    status,
	}
}
