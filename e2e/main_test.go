// Package e2e tests Ramet as a user runs it: through the command line, the Go SDK and HTTP.
//
// Each test has a home and a daemon of its own, which host_test.go describes. Start reading there.
// A test of what the daemon decides calls newFakeHost, and runs on fake VMs. A test of what only
// a guest or a VMM can show calls newHost, and runs on real ones.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/internal/testenv"
)

var (
	binDir = flag.String("bin", "", "a folder with ramet and ramet-guest, to use instead of building them")
	soak   = flag.Bool("soak", false, "run the long tests, and the others at their full sizes")
)

// TestMain sets these paths.
var (
	// scratch is the folder for what all tests share. It is removed at the end.
	scratch string
	// plain is ramet as `make build` makes it.
	plain string
	// raced is ramet with the race detector under `go test -race`. Otherwise, and with -bin, it is plain.
	raced string
	// fake is ramet on fake VMs.
	fake string
	// seed is a home in which the image is stored and booted. It exists once prepareSeed has returned.
	seed string
)

func TestMain(m *testing.M) {
	if startedAsFake() {
		os.Exit(fakeMain())
	}
	if len(os.Args) == 3 && os.Args[1] == standInArgument {
		standInMain(os.Args[2])
		return
	}
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	testenv.ResetSignalsInChildren()
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if err := os.Unsetenv("RAMET_URL"); err != nil {
		return 0, err
	}
	if scratch, err = os.MkdirTemp("", "ramet-e2e-"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	seed = filepath.Join(scratch, "seed")
	if fake, err = installFake(scratch); err != nil {
		return 0, err
	}
	if err := buildPrograms(); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// buildPrograms sets plain and raced.
func buildPrograms() error {
	if *binDir != "" {
		plain = filepath.Join(*binDir, "ramet")
		raced = plain
		return nil
	}
	plain = filepath.Join(scratch, "ramet")
	raced = plain
	if err := setUp("CGO_ENABLED=0", "go", "build", "-trimpath", "-o", scratch+"/", "../cmd/..."); err != nil {
		return err
	}
	if !hasRaceDetector() {
		return nil
	}
	raced = filepath.Join(scratch, "ramet-raced")
	return setUp("CGO_ENABLED=1", "go", "build", "-race", "-o", raced, "../cmd/ramet")
}

// hasRaceDetector reports whether the tests were built with -race.
func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// prepareSeed makes the home at seed, and builds the image if the cache lacks it. It does so at its
// first call, so that a run of tests on fake VMs needs neither the image nor a VMM.
var prepareSeed = sync.OnceValue(func() error {
	// The lab brings a home that already holds the image, which is slow to store in there.
	if *binDir != "" {
		err := os.CopyFS(seed, os.DirFS(filepath.Join(*binDir, "seed")))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// A failure leaves the daemon running, but it ends once scratch, and with it its home, is removed.
	for _, args := range [][]string{{"spawn", "--name", "seed"}, {"release", "seed"}, {"gc"}, {"stop"}} {
		if err := setUp("RAMET_HOME="+seed, plain, args...); err != nil {
			return err
		}
	}
	// Each daemon makes its own reserve of disk space, which is too large to copy.
	return os.RemoveAll(filepath.Join(seed, "reserve"))
})

// setUp runs a program with one more variable, given as NAME=VALUE. An error holds what it printed.
func setUp(variable, program string, args ...string) error {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Env = append(os.Environ(), variable)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
