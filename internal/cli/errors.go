package cli

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
)

const (
	exitFailed = 1
	// exitRametFailed replaces exitFailed in the commands that pass on a guest's exit code, where a 1
	// would be taken for the guest's own.
	exitRametFailed = 125
)

// relaysExitCode is the key of the annotation that marks a command which uses exitRametFailed.
const relaysExitCode = "relays-exit-code"

// exitCode is an error that ends the program with that code and prints nothing.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// exitOnSignal returns the exit code that a shell gives to a process which the signal ended.
func exitOnSignal(sig syscall.Signal) exitCode {
	const signalBase = 128
	return exitCode(signalBase + int(sig))
}

// invalid returns an error with the code invalid_request.
func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

// asAPIError converts an error, and keeps its whole message. The code and the hint come from the
// api.Error in its chain. If there is none, the result has the given code and no hint.
func asAPIError(err error, code api.Code) *api.Error {
	apiErr := &api.Error{Code: code}
	if cause, ok := errors.AsType[*api.Error](err); ok {
		*apiErr = *cause
	}
	apiErr.Message = err.Error()
	return apiErr
}

// usageError gives a refused command line a code and a hint.
func usageError(cmd *cobra.Command, err error) *api.Error {
	apiErr := asAPIError(err, api.CodeInvalidRequest)
	if apiErr.Hint == "" {
		apiErr.Hint = fmt.Sprintf("Run `%s --help`.", cmd.CommandPath())
	}
	return apiErr
}

// fail reports the error that ended cmd, and returns the exit code.
func (a *app) fail(cmd *cobra.Command, err error) int {
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	a.printError(err)
	if a.json {
		// If this write fails, the error is on standard error all the same.
		_ = jsonLines(a.stdout).Encode(map[string]*api.Error{"error": asAPIError(err, api.CodeInternal)})
	}
	if _, ok := cmd.Annotations[relaysExitCode]; ok {
		return exitRametFailed
	}
	return exitFailed
}

// printError writes an error's message, code and hint to standard error.
func (a *app) printError(err error) {
	apiErr := asAPIError(err, api.CodeInternal)
	// The code ends the first line, since any further lines quote a program's output.
	summary, quoted, hasMore := strings.Cut(apiErr.Message, "\n")
	text := fmt.Sprintf("ramet: %s [%s]\n%s%s", summary, apiErr.Code, textIf(hasMore, quoted+"\n"), apiErr.Hint)
	for line := range strings.Lines(text) {
		a.note("%s", escape(strings.TrimSuffix(line, "\n")))
	}
}
