// Package cli is the ramet command line. Start with rootCommand in root.go, which lists every
// command, and then read a small one, such as commitCommand.
//
// A command reaches a running daemon only through the Go SDK. The exceptions are the commands that
// work on the home or the host itself, such as serve and doctor, which call package daemon. Results
// go to standard output, and everything else goes to standard error.
//
// Each command's help is also its reference: docs/reference/cli.md is generated from the command
// tree, so run `make generate` after changing a command, a flag or a help text.
package cli

import (
	"context"
	"io"
	"os"
	"runtime/debug"
	"slices"

	"github.com/ramet-vm/ramet/internal/daemon"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	style          palette
	// json is the value of --json.
	json bool
	// parsed is set once the command line has been accepted. An error before then is a usage error.
	parsed bool
	// backend runs the machines of `ramet serve`. If it is nil, the VMMs of this host do.
	backend *daemon.Backend
}

// Main runs a command line, given without the program's name, and returns the exit code.
func Main(args []string) int { return MainWithBackend(args, nil) }

// MainWithBackend is Main for a program whose daemon runs its machines on backend, as the
// end-to-end tests do with fake VMs. A nil backend means the VMMs of this host.
func MainWithBackend(args []string, backend *daemon.Backend) int {
	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	a.backend = backend
	return a.run(context.Background(), args)
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{stdin: stdin, stdout: stdout, stderr: stderr, style: newPalette(stdout)}
}

// run runs a command line, reports its error if it has one, and returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	ctx = ramet.WithWarnings(ctx, func(warning string) { a.warn(warning) })
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !a.parsed {
		// Parsing may have stopped before it came to --json.
		a.json = a.json || slices.Contains(beforeDoubleDash(args), "--json")
		err = usageError(cmd, err)
	}
	return a.fail(cmd, err)
}

// beforeDoubleDash returns the arguments before the first "--", or all of them if there is none.
func beforeDoubleDash(args []string) []string {
	if i := slices.Index(args, "--"); i >= 0 {
		return args[:i]
	}
	return args
}

// version returns the module version that Go stamped into this program.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}
