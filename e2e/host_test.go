package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// host is a home of one test's own, and its daemon.
type host struct {
	*testing.T
	home    string
	program string   // the ramet that runs the daemon
	env     []string // the daemon's, beside the test's own
	client  *ramet.Client
}

// newHost starts a daemon with the race detector.
func newHost(t *testing.T, env ...string) *host { return newHostIn(t, t.TempDir(), raced, env...) }

// newFastHost is for tests that the race detector would make too slow.
func newFastHost(t *testing.T, env ...string) *host { return newHostIn(t, t.TempDir(), plain, env...) }

func newHostIn(t *testing.T, dir, program string, env ...string) *host {
	t.Helper()
	t.Parallel()
	if testing.Short() && !slices.Contains(env, withSpares) { // in the lab they would take the only core
		env = append(env, noSpares)
	}
	h := &host{T: t, home: filepath.Join(dir, "home"), program: program, env: env}
	check(t, os.CopyFS(h.home, os.DirFS(seed)))
	var err error
	h.client, err = ramet.NewWithConfig(ramet.Config{Home: h.home, Binary: plain})
	check(t, err)
	t.Cleanup(func() {
		if _, err := h.client.Stop(context.Background()); err != nil {
			t.Errorf("stop: %v", err)
		}
		log, _ := os.ReadFile(filepath.Join(h.home, ramet.LogName))
		if t.Failed() || bytes.Contains(log, []byte("DATA RACE")) || bytes.Contains(log, []byte("panic:")) {
			t.Errorf("the daemon's log:\n%s", log)
		}
	})
	h.start()
	return h
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// eventually waits for something that gives no event. The limit is only there
// to end a test that would hang.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

func (h *host) start() {
	h.Helper()
	cmd := h.command("status")
	cmd.Path = h.program
	if r := h.finish(cmd); r.code != 0 {
		h.Fatalf("start the daemon: %+v", r)
	}
}

// restart stops the daemon, and starts one with other variables.
func (h *host) restart(env ...string) {
	h.Helper()
	h.ok("stop")
	h.env = env
	h.start()
}

func (h *host) pid() int { return asJSON[api.Status](h, "status").PID }

// noSpares is for tests that need every VMM to be a machine's, from its start.
const noSpares = "RAMET_SPARES=0"

const withSpares = "RAMET_SPARES=1"

// vmms returns the daemon's children that have a guest.
func (h *host) vmms() []int { return slices.DeleteFunc(childrenOf(h, h.pid()), h.isSpare) }

// isSpare is also true of a VMM that is still starting, unless the host has no spares.
func (h *host) isSpare(pid int) bool {
	maps, _ := os.ReadFile(vmmAt(pid) + "/maps")
	_, err := os.Lstat(vmmAt(pid) + "/cwd/late")
	return !slices.Contains(h.env, noSpares) && !bytes.Contains(maps, []byte("/memory-")) && (err == nil || !bytes.Contains(maps, []byte("/memory\n")))
}

// awaitSpares returns them once there are n, and they have come to rest.
func (h *host) awaitSpares(n int) (pids []int) {
	h.Helper()
	last := ""
	eventually(h, "VMMs are started ahead", func() bool {
		pids = slices.DeleteFunc(childrenOf(h, h.pid()), func(pid int) bool { return !h.isSpare(pid) })
		before := last
		last = fmt.Sprint(pids)
		for _, pid := range pids {
			spent, _ := os.ReadFile(vmmAt(pid) + "/schedstat")
			last += string(spent)
		}
		time.Sleep(500 * time.Millisecond)
		return len(pids) == n && last == before
	})
	return pids
}

// vmmAt returns a VMM's folder in /proc. Under Firecracker's jailer it is a child of pid.
func vmmAt(pid int) string {
	for _, list := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		if child, _ := os.ReadFile(list); len(child) > 0 {
			return "/proc/" + strings.TrimSpace(string(child))
		}
	}
	return fmt.Sprint("/proc/", pid)
}

// childrenOf leaves out the one that prefetches.
func childrenOf(t testing.TB, daemon int) (pids []int) {
	t.Helper()
	procs, err := procfs.AllProcs()
	check(t, err)
	for _, p := range procs {
		if stat, err := p.Stat(); err == nil && stat.PPID == daemon {
			if args, _ := p.CmdLine(); !slices.Contains(args, "ramet-prefetch") {
				pids = append(pids, p.PID)
			}
		}
	}
	return pids
}

// crash kills the daemon, waits until its VMs have died with it, and starts another.
func (h *host) crash() {
	h.Helper()
	pids := append(childrenOf(h, h.pid()), h.pid())
	check(h, syscall.Kill(pids[len(pids)-1], syscall.SIGKILL))
	h.startAfter(pids)
}

// signalAll signals the VMMs and the daemon, as a host's shutdown does, and starts another daemon once they have ended.
func (h *host) signalAll(signal syscall.Signal) {
	h.Helper()
	var pids []int
	for _, child := range childrenOf(h, h.pid()) {
		pids = append(pids, child, must(strconv.Atoi(filepath.Base(vmmAt(child)))))
	}
	pids = append(slices.Compact(pids), h.pid())
	for _, pid := range pids {
		check(h, syscall.Kill(pid, signal))
	}
	h.startAfter(pids)
}

func (h *host) startAfter(pids []int) {
	h.Helper()
	for _, pid := range pids {
		eventually(h, "the daemon and its VMMs end", func() bool {
			p, err := procfs.NewProc(pid)
			if err != nil {
				return true
			}
			stat, err := p.Stat()
			return err != nil || stat.State == "Z" && stat.NumThreads == 1
		})
	}
	h.client.Close()
	h.start()
}

type result struct {
	stdout, stderr string
	code           int
}

func (h *host) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.Context(), plain, args...)
	cmd.Env = append(append(os.Environ(), "RAMET_HOME="+h.home), h.env...)
	return cmd
}

// begin starts cmd, and returns what waits for it.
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

func (h *host) finish(cmd *exec.Cmd) result { return h.begin(cmd)() }

func (h *host) ramet(args ...string) result { return h.finish(h.command(args...)) }

func (h *host) feed(stdin io.Reader, args ...string) result {
	cmd := h.command(args...)
	cmd.Stdin = stdin
	return h.finish(cmd)
}

// ok returns what a command that must succeed printed, without the last newline.
func (h *host) ok(args ...string) string {
	h.Helper()
	r := h.ramet(args...)
	if r.code != 0 {
		h.Fatalf("ramet %q: %+v", args, r)
	}
	return strings.TrimSuffix(r.stdout, "\n")
}

func (h *host) sh(branch, line string) string {
	h.Helper()
	return h.ok("exec", branch, "--", line)
}

// asJSON returns a command's JSON, whatever its exit code.
func asJSON[T any](h *host, command string, args ...string) (value T) {
	h.Helper()
	r := h.ramet(append([]string{"--json", command}, args...)...)
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		h.Fatalf("ramet %s %q: %v: %+v", command, args, err, r)
	}
	return value
}

func (h *host) show(branch string) api.Branch { return asJSON[api.Branch](h, "show", branch) }

// refused checks that a command fails with a code, a cause that has the given
// words, and a next step.
func (h *host) refused(code api.Code, cause, command string, args ...string) {
	h.Helper()
	e := asJSON[struct{ Error api.Error }](h, command, args...).Error
	if e.Code != code || !strings.Contains(e.Message, cause) || e.Hint == "" {
		h.Errorf("ramet %s %q: got %#v, want %s about %q, with a hint", command, args, e, code, cause)
	}
}

// awaitOutput returns once a branch has printed text.
func (h *host) awaitOutput(branch, text string) {
	h.Helper()
	var seen bytes.Buffer
	found := errors.New("found")
	err := h.client.Replay(h.Context(), branch, ramet.ReplayOptions{Follow: true}, func(f api.Frame) error {
		if seen.Write(f.Data); bytes.Contains(seen.Bytes(), []byte(text)) {
			return found
		}
		return nil
	})
	if !errors.Is(err, found) {
		h.Fatalf("%q was never printed: %v", text, err)
	}
}

// heavy marks a test that the lab is too slow for.
func heavy(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("not a light test")
	}
}

// long marks a test that `make test` has no time for.
func long(t *testing.T) {
	t.Helper()
	if !*soak {
		t.Skip("only in the soak")
	}
}

// scaled returns the size for `make test`, or that for `make soak`.
func scaled(quick, full int) int {
	if *soak {
		return full
	}
	return quick
}
