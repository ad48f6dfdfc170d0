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
	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/engine/fault"
)

// failure is an error in the form that E2B's SDKs expect. Its Code is an HTTP status.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

func fail(status int, format string, args ...any) *failure {
	return &failure{Code: status, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return fail(http.StatusBadRequest, format, args...) }

// notServed returns the error for a route or a feature that E2B has and Ramet lacks.
func notServed(what string) error {
	return fail(http.StatusNotImplemented, "Ramet does not serve %.200s. Its docs/reference/e2b.md lists what it does.", what)
}

// The SDKs recognize the words "was not found" and "port is not open", so those must not change.
var (
	// errNoSandbox is for a call of the REST API, and errNotRunning for a call into a sandbox.
	errNoSandbox  = fail(http.StatusNotFound, "The sandbox was not found")
	errNotRunning = fail(http.StatusBadGateway, "The sandbox was not found: it is paused, was killed or has timed out")
	errPortClosed = fail(http.StatusBadGateway, "The sandbox is running but port is not open")
	errPaused     = fail(http.StatusConflict, "The sandbox is paused")
)

// statuses gives Ramet's codes their status in E2B's protocol. Any other code gets 500.
var statuses = map[api.Code]int{
	api.CodeInvalidRequest:     http.StatusBadRequest,
	api.CodeInvalidShape:       http.StatusBadRequest,
	api.CodeInvalidCwd:         http.StatusBadRequest,
	api.CodeInvalidUser:        http.StatusBadRequest,
	api.CodeAmbiguousRef:       http.StatusBadRequest,
	api.CodeFileFailed:         http.StatusBadRequest,
	api.CodeImageUnavailable:   http.StatusBadRequest,
	api.CodeServiceFailed:      http.StatusBadRequest,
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

// failureOf returns the reply for a call's error, and logs the error if it is unexpected.
// If ctx has ended, its cause is reported in place of err, which is then only a symptom.
func (s *Server) failureOf(ctx context.Context, err error) *failure {
	cause := context.Cause(ctx)
	if cause == nil {
		cause = err
	}
	f := translate(cause, sandboxOf(ctx) != nil)
	if f.Code == http.StatusInternalServerError && ctx.Err() == nil {
		s.log.Error("request failed", "operation", "e2b", "error", err)
	}
	return f
}

// translate puts an error into E2B's form. inSandbox says whether the call was into a sandbox,
// as opposed to a call of the REST API.
func translate(err error, inSandbox bool) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	e := fault.Explain(err)
	switch {
	case e.Code == api.CodeBranchReleased && inSandbox:
		return errNotRunning
	case e.Code == api.CodeBranchReleased:
		return errNoSandbox
	case errors.Is(err, context.DeadlineExceeded):
		return fail(http.StatusGatewayTimeout, "the call ran into its timeout")
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, gzip.ErrChecksum):
		return fail(http.StatusBadRequest, "the upload is cut short or damaged: %v", err)
	case errors.Is(err, access.ErrGuestFull):
		return fail(http.StatusInsufficientStorage, "%s", e.Message)
	case inSandbox && (e.Code == api.CodeNotFound || e.Code == api.CodeFileFailed):
		// These hints name commands of `ramet`, which are of no use to an E2B program.
		e.Hint = ""
	}
	message := strings.TrimSpace(fmt.Sprintf("%s [%s] %s", e.Message, e.Code, e.Hint))
	return &failure{Code: cmp.Or(statuses[e.Code], http.StatusInternalServerError), Message: message}
}

// rpcError returns the error for a method of envd, or nil if err is nil.
func (s *Server) rpcError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	f := s.failureOf(ctx, err)
	return connect.NewError(cmp.Or(rpcCodes[f.Code], connect.CodeInternal), f)
}

// rpcCodes gives a failure's status its code in envd's protocol. The SDKs take CodeUnavailable to
// mean that the sandbox is dead, so a temporary 503 gets CodeAborted instead.
var rpcCodes = map[int]connect.Code{
	http.StatusBadRequest:         connect.CodeInvalidArgument,
	http.StatusUnauthorized:       connect.CodeUnauthenticated,
	http.StatusForbidden:          connect.CodePermissionDenied,
	http.StatusNotFound:           connect.CodeNotFound,
	http.StatusConflict:           connect.CodeAlreadyExists,
	http.StatusTooManyRequests:    connect.CodeResourceExhausted,
	http.StatusBadGateway:         connect.CodeUnavailable,
	http.StatusServiceUnavailable: connect.CodeAborted,
	http.StatusGatewayTimeout:     connect.CodeDeadlineExceeded,
}
