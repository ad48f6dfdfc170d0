package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// statuses gives each code its HTTP status.
var statuses = map[api.Code]int{
	api.CodeInvalidRequest:     http.StatusBadRequest,
	api.CodeInvalidShape:       http.StatusBadRequest,
	api.CodeInvalidCwd:         http.StatusBadRequest,
	api.CodeInvalidUser:        http.StatusBadRequest,
	api.CodeAmbiguousRef:       http.StatusBadRequest,
	api.CodeUnauthorized:       http.StatusUnauthorized,
	api.CodeForbidden:          http.StatusForbidden,
	api.CodeQuotaExceeded:      http.StatusForbidden,
	api.CodeRateLimited:        http.StatusTooManyRequests,
	api.CodeOrgNotEmpty:        http.StatusConflict,
	api.CodeNotFound:           http.StatusNotFound,
	api.CodeBranchReleased:     http.StatusGone,
	api.CodeBranchHibernated:   http.StatusConflict,
	api.CodeCommitExpired:      http.StatusGone,
	api.CodeNameTaken:          http.StatusConflict,
	api.CodeKeyConflict:        http.StatusConflict,
	api.CodeHeadMoved:          http.StatusConflict,
	api.CodeExecEnded:          http.StatusConflict,
	api.CodeInterrupted:        http.StatusConflict,
	api.CodeIncompatibleCommit: http.StatusConflict,
	api.CodeDataLoss:           http.StatusConflict,
	api.CodeAlreadyRunning:     http.StatusConflict,
	api.CodeInsufficientMemory: http.StatusServiceUnavailable,
	api.CodeInsufficientCPU:    http.StatusServiceUnavailable,
	api.CodeInsufficientGPU:    http.StatusServiceUnavailable,
	api.CodeNoDesktop:          http.StatusConflict,
	api.CodeFileFailed:         http.StatusConflict,
	api.CodePortUnavailable:    http.StatusConflict,
	api.CodeImageUnavailable:   http.StatusUnprocessableEntity,
	api.CodeMissingTool:        http.StatusServiceUnavailable,
	api.CodeHostUnsupported:    http.StatusUnprocessableEntity,
	api.CodeUnavailable:        http.StatusServiceUnavailable,
	api.CodeStoreUnavailable:   http.StatusServiceUnavailable,
	api.CodeNoHost:             http.StatusServiceUnavailable,
	api.CodeDiskFull:           http.StatusInsufficientStorage,
	api.CodeImageBuildFailed:   http.StatusInternalServerError,
	api.CodeVMFailed:           http.StatusInternalServerError,
	api.CodeStoreDamaged:       http.StatusInternalServerError,
	api.CodeStoreRefused:       http.StatusInternalServerError,
	api.CodeInternal:           http.StatusInternalServerError,
}

// wireError lets failure embed an api.Error and still have an Error method.
type wireError = api.Error

// failure is an api.Error as a response.
type failure struct {
	wireError
	status int
}

func (f *failure) GetStatus() int { return f.status }

// Schema has the OpenAPI file describe it as the api.Error that it is sent as.
func (*failure) Schema(r huma.Registry) *huma.Schema { return schemaOf[api.Error](r) }

func (s *server) refuse(ctx context.Context, operation string, err error) *failure {
	e := engine.Explain(cmp.Or(context.Cause(ctx), err))
	if e.Code == api.CodeInternal && ctx.Err() == nil {
		s.Log.Error("request failed", "operation", operation, "error", err)
	}
	return &failure{*e, cmp.Or(statuses[e.Code], http.StatusInternalServerError)}
}

func (f *failure) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.status)
	_ = json.NewEncoder(w).Encode(f.wireError) // the client may have left
}

// huma reports a request that does not fit the schema through this variable.
func init() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		if len(causes) > 0 && causes[0] != nil {
			if detail, ok := errors.AsType[*huma.ErrorDetail](causes[0]); ok {
				message = fmt.Sprintf("%.200s: %.200s", detail.Location, detail.Message)
			} else {
				message += ": " + causes[0].Error()
			}
		}
		// A body that cannot be read is the client's fault too.
		if status == http.StatusUnprocessableEntity || status == http.StatusInternalServerError {
			status = http.StatusBadRequest
		}
		e := api.Errorf(api.CodeInvalidRequest, "%s", message).WithHint("GET /openapi.yaml describes every request.")
		if status == http.StatusUnsupportedMediaType {
			e = e.WithHint("Send the header `Content-Type: application/json`.")
		}
		return &failure{*e, status}
	}
}
