package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
)

const (
	exitFailed = 1
	// exitRametFailed replaces exitFailed in the commands that are annotated
	// with relaysExitCode, where 1 would be taken for the guest's answer.
	exitRametFailed = 125
	relaysExitCode  = "relays-exit-code"
)

// exitCode is an error that ends the program with that code and prints nothing.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

// asAPIError keeps err's whole message. It takes the code and the hint from
// the api.Error in err's chain or, if there is none, has the given code.
func asAPIError(err error, code api.Code) *api.Error {
	e := &api.Error{Code: code, Message: err.Error()}
	if cause, ok := errors.AsType[*api.Error](err); ok {
		e.Code, e.Hint = cause.Code, cause.Hint
	}
	return e
}

// usageError gives a refused command line a code and a hint.
func usageError(cmd *cobra.Command, err error) *api.Error {
	e := asAPIError(err, api.CodeInvalidRequest)
	if e.Hint == "" {
		e.Hint = fmt.Sprintf("Run `%s --help`.", cmd.CommandPath())
	}
	return e
}

// fail reports the error that ended cmd, and returns the exit code.
func (a *app) fail(cmd *cobra.Command, err error) int {
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	e := a.complain(err)
	if a.json {
		_ = jsonLines(a.stdout).Encode(map[string]*api.Error{"error": e}) // standard error has it too
	}
	if _, ok := cmd.Annotations[relaysExitCode]; ok {
		return exitRametFailed
	}
	return exitFailed
}

// complain writes err to standard error, and returns it in its wire form.
func (a *app) complain(err error) *api.Error {
	e := asAPIError(err, api.CodeInternal)
	text := fmt.Sprintf("ramet: %s [%s]\n%s", e.Message, e.Code, e.Hint)
	for line := range strings.Lines(text) {
		a.note("%s", escape(strings.TrimSuffix(line, "\n")))
	}
	return e
}
