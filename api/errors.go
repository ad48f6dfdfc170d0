package api

import (
	"errors"
	"fmt"
)

// Code names a kind of failure. Programs may rely on it; messages may change.
type Code string

// The error codes. docs/reference/api.md says when each occurs.
const (
	CodeInvalidRequest     Code = "invalid_request"
	CodeInvalidShape       Code = "invalid_shape"
	CodeInvalidCwd         Code = "invalid_cwd"
	CodeInvalidUser        Code = "invalid_user"
	CodeUnauthorized       Code = "unauthorized"
	CodeForbidden          Code = "forbidden"
	CodeQuotaExceeded      Code = "quota_exceeded"
	CodeRateLimited        Code = "rate_limited"
	CodeOrgNotEmpty        Code = "org_not_empty"
	CodeNotFound           Code = "not_found"
	CodeAmbiguousRef       Code = "ambiguous_ref"
	CodeBranchReleased     Code = "branch_released"
	CodeBranchHibernated   Code = "branch_hibernated"
	CodeCommitExpired      Code = "commit_expired"
	CodeNameTaken          Code = "name_taken"
	CodeKeyConflict        Code = "key_conflict"
	CodeKeyNotSaved        Code = "key_not_saved"
	CodeExecEnded          Code = "exec_ended"
	CodeHeadMoved          Code = "head_moved"
	CodeVolumeChanged      Code = "volume_changed"
	CodeInterrupted        Code = "interrupted"
	CodeIncompatibleCommit Code = "incompatible_commit"
	CodeDataLoss           Code = "data_loss"
	CodeInsufficientMemory Code = "insufficient_memory"
	CodeInsufficientCPU    Code = "insufficient_cpu"
	CodeInsufficientGPU    Code = "insufficient_gpu"
	CodeNoDesktop          Code = "no_desktop"
	CodeFileFailed         Code = "file_failed"
	CodePortUnavailable    Code = "port_unavailable"
	CodeImageUnavailable   Code = "image_unavailable"
	CodeServiceFailed      Code = "service_failed"
	CodeDiskFull           Code = "disk_full"
	CodeMissingTool        Code = "missing_tool"
	CodeHostUnsupported    Code = "host_unsupported"
	CodeImageBuildFailed   Code = "image_build_failed"
	CodeBuildFailed        Code = "build_failed"
	CodeVMFailed           Code = "vm_failed"
	CodeStoreDamaged       Code = "store_damaged"
	CodeStoreRefused       Code = "store_refused"
	CodeStoreUnavailable   Code = "store_unavailable"
	CodeNoHost             Code = "no_host"
	CodeAlreadyRunning     Code = "already_running"
	CodeUnavailable        Code = "unavailable"
	CodeInternal           Code = "internal"
)

// Error is a failure that a user can act on, and the body of every HTTP
// response that is not a success.
type Error struct {
	Code    Code   `json:"code" doc:"A stable name for the kind of failure. More codes may be added."`
	Message string `json:"message" doc:"The cause, in words for a person."`
	Hint    string `json:"hint,omitempty" doc:"The next step to take, if one is known."`
	Commit  string `json:"commit,omitempty" doc:"If a build failed at a step, the commit in which to look: that of a failed RUN, or else that of the step before."`
}

// Errorf returns an Error whose message is formatted as by fmt.Sprintf.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithHint returns a copy of e that names the next step.
func (e *Error) WithHint(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint = fmt.Sprintf(format, args...)
	return &hinted
}

func (e *Error) Error() string { return e.Message }

// CodeOf returns the code of the Error in err's chain, or "" if it has none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
