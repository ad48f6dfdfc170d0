// Package e2e tests the installed programs on real VMs, as a user runs them.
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
	"testing"
)

var (
	binDir = flag.String("bin", "", "a folder with ramet and ramet-guest, to use instead of building them")
	soak   = flag.Bool("soak", false, "run the long tests, and the others at their full sizes")

	scratch string
	// plain is ramet as `make build` makes it. raced has the race detector too,
	// unless -bin is given.
	plain, raced string
	// seed is a home whose image is stored and booted, of which each test gets a copy.
	seed string
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	err := prepare()
	code := 1
	if err == nil {
		code = m.Run()
	}
	if err = errors.Join(err, os.RemoveAll(scratch)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func prepare() (err error) {
	if err := os.Unsetenv("RAMET_URL"); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "ramet-e2e-"); err != nil {
		return err
	}
	plain, raced, seed = filepath.Join(*binDir, "ramet"), filepath.Join(*binDir, "ramet"), filepath.Join(scratch, "seed")
	if *binDir == "" {
		plain, raced = filepath.Join(scratch, "ramet"), filepath.Join(scratch, "ramet-raced")
		if err := errors.Join(
			setUp("CGO_ENABLED=0", "go", "build", "-trimpath", "-o", scratch+"/", "../cmd/..."),
			setUp("CGO_ENABLED=1", "go", "build", "-race", "-o", raced, "../cmd/ramet"),
		); err != nil {
			return err
		}
	}
	// The lab brings a home that already holds the image, which is slow to store in there.
	if start := filepath.Join(*binDir, "seed"); *binDir != "" {
		if err := os.CopyFS(seed, os.DirFS(start)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, args := range [][]string{{"spawn", "--name", "seed"}, {"release", "seed"}, {"gc"}, {"stop"}} {
		if err := setUp("RAMET_HOME="+seed, plain, args...); err != nil {
			return err // the daemon ends once its home is deleted
		}
	}
	return os.RemoveAll(filepath.Join(seed, "reserve")) // each daemon makes its own
}

func setUp(variable, program string, args ...string) error {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Env = append(os.Environ(), variable)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
