package e2b

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// failure is an error in E2B's shape. Its code is an HTTP status.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

func fail(status int, format string, args ...any) *failure {
	return &failure{status, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return fail(http.StatusBadRequest, format, args...) }

func unserved(what string) error {
	return fail(http.StatusNotImplemented, "Ramet does not serve %.200s. Its docs/e2b.md lists what it does.", what)
}

// The SDKs look for "was not found" and "port is not open".
var (
	errNoSandbox = fail(http.StatusNotFound, "The sandbox was not found")
	errGone      = fail(http.StatusBadGateway, "The sandbox was not found: it is paused, was killed or has timed out")
	errPortShut  = fail(http.StatusBadGateway, "The sandbox is running but port is not open")
)

var statuses = map[api.Code]int{
	api.CodeInvalidRequest:     http.StatusBadRequest,
	api.CodeInvalidShape:       http.StatusBadRequest,
	api.CodeInvalidCwd:         http.StatusBadRequest,
	api.CodeInvalidUser:        http.StatusBadRequest,
	api.CodeAmbiguousRef:       http.StatusBadRequest,
	api.CodeFileFailed:         http.StatusBadRequest,
	api.CodeImageUnavailable:   http.StatusBadRequest,
	api.CodeIncompatibleCommit: http.StatusBadRequest,
	api.CodeDataLoss:           http.StatusBadRequest,
	api.CodeUnauthorized:       http.StatusUnauthorized,
	api.CodeForbidden:          http.StatusForbidden,
	api.CodeQuotaExceeded:      http.StatusForbidden,
	api.CodeNotFound:           http.StatusNotFound,
	api.CodeExecEnded:          http.StatusNotFound,
	api.CodeCommitExpired:      http.StatusNotFound,
	api.CodeNameTaken:          http.StatusConflict,
	api.CodeKeyConflict:        http.StatusConflict,
	api.CodeRateLimited:        http.StatusTooManyRequests,
	api.CodeBranchHibernated:   http.StatusServiceUnavailable,
	api.CodeInterrupted:        http.StatusServiceUnavailable,
	api.CodeInsufficientMemory: http.StatusServiceUnavailable,
	api.CodeInsufficientGPU:    http.StatusServiceUnavailable,
	api.CodeInsufficientCPU:    http.StatusServiceUnavailable,
	api.CodeUnavailable:        http.StatusServiceUnavailable,
	api.CodeStoreUnavailable:   http.StatusServiceUnavailable,
	api.CodeNoHost:             http.StatusServiceUnavailable,
	api.CodeMissingTool:        http.StatusServiceUnavailable,
	api.CodeDiskFull:           http.StatusInsufficientStorage,
}

// explain takes whether the call was into a sandbox.
func explain(err error, inside bool) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	e := engine.Explain(err)
	switch {
	case e.Code == api.CodeBranchReleased && inside:
		return errGone
	case e.Code == api.CodeBranchReleased:
		return errNoSandbox
	case errors.Is(err, context.DeadlineExceeded):
		return fail(http.StatusGatewayTimeout, "the call ran into its timeout")
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, gzip.ErrChecksum):
		return fail(http.StatusBadRequest, "the upload is cut short or damaged: %v", err)
	case errors.Is(err, engine.ErrGuestFull):
		return fail(http.StatusInsufficientStorage, "%s", e.Message)
	case inside && (e.Code == api.CodeNotFound || e.Code == api.CodeFileFailed): // whose hints are for the command line
		e.Hint = ""
	}
	return &failure{cmp.Or(statuses[e.Code], http.StatusInternalServerError), strings.TrimSpace(fmt.Sprintf("%s [%s] %s", e.Message, e.Code, e.Hint))}
}

var rpcCodes = map[int]connect.Code{
	http.StatusBadRequest:         connect.CodeInvalidArgument,
	http.StatusUnauthorized:       connect.CodeUnauthenticated,
	http.StatusForbidden:          connect.CodePermissionDenied,
	http.StatusNotFound:           connect.CodeNotFound,
	http.StatusConflict:           connect.CodeAlreadyExists,
	http.StatusTooManyRequests:    connect.CodeResourceExhausted,
	http.StatusBadGateway:         connect.CodeUnavailable,
	http.StatusServiceUnavailable: connect.CodeAborted, // to an SDK, unavailable is a dead sandbox
	http.StatusGatewayTimeout:     connect.CodeDeadlineExceeded,
}
