package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// host is a home that belongs to one test, and the daemon of that home. Its methods run the
// command line against the daemon, and client calls it through the Go SDK.
//
// Each constructor makes the test parallel, so a test calls only one. At the end of the test the
// daemon is stopped, and its log is printed if the test failed.
type host struct {
	*testing.T
	home    string
	program string   // the ramet that runs the daemon: plain, raced or fake
	env     []string // variables for each command, and so for the daemon that a command starts
	client  *ramet.Client
}

// newFakeHost starts a daemon on fake VMs, which need no VMM and no image, and take milliseconds.
// Use it unless the test is about what a guest or a VMM does.
func newFakeHost(t *testing.T, env ...string) *host { return newHostIn(t, t.TempDir(), fake, env...) }

// newHost starts a daemon on real VMs. Under `go test -race` the daemon has the race detector too.
func newHost(t *testing.T, env ...string) *host { return newHostIn(t, t.TempDir(), raced, env...) }

// newFastHost is newHost for a test that moves too much data for the race detector.
func newFastHost(t *testing.T, env ...string) *host {
	t.Helper()
	skipPointlessRepeat(t)
	return newHostIn(t, t.TempDir(), plain, env...)
}

// newHostIn has program run a daemon whose home is in dir. For real VMs the home is a copy of seed.
func newHostIn(t *testing.T, dir, program string, env ...string) *host {
	t.Helper()
	t.Parallel()
	// In the lab, spares would take the only core.
	if testing.Short() && !slices.Contains(env, withSpares) {
		env = append(env, noSpares)
	}
	h := &host{T: t, home: filepath.Join(dir, "home"), program: program, env: env}
	if program != fake {
		check(t, prepareSeed())
		check(t, os.CopyFS(h.home, os.DirFS(seed)))
	}
	h.connect()
	h.start()
	return h
}

// another returns a host with the same settings and a second home, which is empty.
// Its daemon starts at the first command.
func (h *host) another() *host {
	other := &host{T: h.T, home: h.TempDir(), program: h.program, env: h.env}
	other.connect()
	return other
}

// connect sets the client, and has the daemon stopped and its log checked at the end of the test.
func (h *host) connect() {
	h.client = must(ramet.NewWithConfig(ramet.Config{Home: h.home, Binary: h.cli()}))
	h.Cleanup(func() {
		if _, err := h.client.Stop(context.Background()); err != nil {
			h.Errorf("stop: %v", err)
		}
		log, _ := os.ReadFile(filepath.Join(h.home, ramet.LogName))
		if h.Failed() || bytes.Contains(log, []byte("DATA RACE")) || bytes.Contains(log, []byte("panic:")) {
			h.Errorf("the daemon's log:\n%s", log)
		}
	})
}

// cli returns the ramet that runs commands. A command that finds no daemon starts one from the same program.
func (h *host) cli() string {
	if h.program == fake {
		return fake
	}
	return plain
}

// start starts the daemon, unless one runs.
func (h *host) start() {
	h.Helper()
	cmd := h.command("status")
	cmd.Path = h.program
	if r := h.finish(cmd); r.code != 0 {
		h.Fatalf("start the daemon: %+v", r)
	}
}

// restart stops the daemon, and starts one that has env in place of the earlier variables.
func (h *host) restart(env ...string) {
	h.Helper()
	h.ok("stop")
	h.env = env
	h.start()
}

// result is what a program printed, and its exit code. The code is -1 if a signal ended the program.
type result struct {
	stdout, stderr string
	code           int
}

// command returns `ramet ARGS` for this host, not yet started. The end of the test kills it.
func (h *host) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.Context(), h.cli(), args...)
	cmd.Env = slices.Concat(os.Environ(), []string{"RAMET_HOME=" + h.home}, h.env)
	return cmd
}

// begin starts cmd, and returns a function that waits for its end. If the caller has set
// cmd.Stdout, the result's stdout is empty.
func (h *host) begin(cmd *exec.Cmd) (wait func() result) {
	h.Helper()
	var stdout, stderr strings.Builder
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr = &stderr
	check(h, cmd.Start())
	return func() result {
		if err := cmd.Wait(); !errors.As(err, new(*exec.ExitError)) {
			check(h, err)
		}
		return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

// finish runs cmd to its end, whatever its exit code.
func (h *host) finish(cmd *exec.Cmd) result { return h.begin(cmd)() }

// ramet runs `ramet ARGS` to its end, whatever its exit code.
func (h *host) ramet(args ...string) result { return h.finish(h.command(args...)) }

// feed is the method ramet with a standard input.
func (h *host) feed(stdin io.Reader, args ...string) result {
	cmd := h.command(args...)
	cmd.Stdin = stdin
	return h.finish(cmd)
}

// ok runs `ramet ARGS`, which must succeed, and returns its standard output without the last newline.
func (h *host) ok(args ...string) string {
	h.Helper()
	r := h.ramet(args...)
	if r.code != 0 {
		h.Fatalf("ramet %q: %+v", args, r)
	}
	return strings.TrimSuffix(r.stdout, "\n")
}

// sh runs a shell line in a branch's guest. Like ok, it wants success and returns the output.
func (h *host) sh(branch, line string) string {
	h.Helper()
	return h.ok("exec", branch, "--", line)
}

// asJSON runs `ramet --json COMMAND ARGS`, and decodes what it printed, whatever its exit code.
func asJSON[T any](h *host, command string, args ...string) (value T) {
	h.Helper()
	r := h.ramet(append([]string{"--json", command}, args...)...)
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		h.Fatalf("ramet %s %q: %v: %+v", command, args, err, r)
	}
	return value
}

// show returns a branch as `ramet show` has it.
func (h *host) show(branch string) api.Branch { return asJSON[api.Branch](h, "show", branch) }

// refused checks that `ramet COMMAND ARGS` fails with code, with a message that contains cause, and with a hint.
func (h *host) refused(code api.Code, cause, command string, args ...string) {
	h.Helper()
	e := asJSON[struct{ Error api.Error }](h, command, args...).Error
	if e.Code != code || !strings.Contains(e.Message, cause) || e.Hint == "" {
		h.Errorf("ramet %s %q: got %#v, want %s about %q, with a hint", command, args, e, code, cause)
	}
}

// awaitOutput returns once text is in a branch's output, which includes all that it printed earlier.
func (h *host) awaitOutput(branch, text string) {
	h.Helper()
	var seen bytes.Buffer
	found := errors.New("found")
	err := h.client.Replay(h.Context(), branch, ramet.ReplayOptions{Follow: true}, func(f api.Frame) error {
		seen.Write(f.Data)
		if bytes.Contains(seen.Bytes(), []byte(text)) {
			return found
		}
		return nil
	})
	if !errors.Is(err, found) {
		h.Fatalf("%q was never printed: %v", text, err)
	}
}
