package e2e

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestNoVMRunsOnceAReleaseHasAnswered(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newHost(t, noSpares)
	ctx := t.Context()
	for range scaled(10, 200) {
		b := h.ok("spawn", "--name", "reused")
		h.ok("hibernate", b)
		var racing sync.WaitGroup
		for range 3 {
			racing.Go(func() {
				if _, err := h.client.Resume(ctx, b); err != nil {
					equal(t, "resume", api.CodeOf(err), api.CodeBranchReleased)
				}
			})
		}
		// The release may come at any point of the wake.
		time.Sleep(rand.N(400 * time.Millisecond))
		_, err := h.client.Release(ctx, b)
		check(t, err)
		equal(t, "VMs", len(h.vmms()), 0)
		racing.Wait()
		equal(t, "VMs later", len(h.vmms()), 0)
	}
}

// hang starts a command, and stops the VMM that the daemon starts for it before that VMM has answered.
// The host must have no spares and no other VM.
func (h *host) hang(cmd *exec.Cmd) (wait func() result) {
	daemon := h.pid()
	commandLine := func(pid int) string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return string(text)
	}
	wait = h.begin(cmd)
	for {
		// A child has the daemon's command line until its exec. The daemon waits for that exec
		// in vfork, so stopping the child any sooner would freeze the daemon too.
		if children := childrenOf(h, daemon); len(children) > 0 && commandLine(children[0]) != commandLine(daemon) {
			check(h, syscall.Kill(children[0], syscall.SIGSTOP))
			return wait
		}
	}
}

func TestAReleaseWorksInEveryStateAndFreesTheNameAndTheQuota(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t, noSpares)
	h.ok("org", "set", "default", "--vcpu", "1")
	release := func(from api.State) {
		t.Helper()
		equal(t, "state", h.show("only").State, from)
		h.ok("release", "only")
		equal(t, "VMs and vCPUs after "+string(from), fmt.Sprint(h.vmms(), asJSON[api.Org](h, "org", "show").Used.VCPU), "[] 0")
		h.ok("spawn", "--name", "only")
	}
	booting := h.hang(h.command("spawn", "--name", "only", "--memory", "1G"))
	release(api.StateCreating)
	has(t, booting().stderr, string(api.CodeBranchReleased))
	release(api.StateRunning)
	h.ok("suspend", "only")
	release(api.StateSuspended)
	h.ok("sleep", "only")
	release(api.StateHibernated)
	h.ok("sleep", "only")
	waking := h.hang(h.command("resume", "only"))
	release(api.StateResuming)
	has(t, waking().stderr, string(api.CodeBranchReleased))

	h.ok("stop")
	eachFile(t, filepath.Join(h.home, "orgs", "default", "packs"), func(path string, data []byte) {
		if _, err := os.Stat(filepath.Join(seed, path[len(h.home):])); err != nil {
			clear(data[min(len(data), 4096):])
			check(t, os.WriteFile(path, data, 0o600))
		}
	})
	h.refused(api.CodeStoreDamaged, "", "resume", "only")
	release(api.StateHibernated)
}

func TestAForkThatACrashCutsShortIsMadeOnceByItsRetry(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	h.ok("sleep", b)
	// This is more forks than start at once.
	count := 2*runtime.GOMAXPROCS(0) + 1
	var forks []api.Branch
	var forking sync.WaitGroup
	forking.Go(func() {
		var err error
		forks, err = h.client.ForkMany(t.Context(), b, count, api.ForkOptions{})
		equal(t, "error", err, nil)
	})
	eventually(t, "one runs", func() bool {
		running, _ := h.client.ListBranches(t.Context(), ramet.Filter{State: api.StateRunning})
		return len(running) > 0
	})
	h.crash()
	forking.Wait()
	equal(t, "forks and branches", fmt.Sprint(len(forks), len(asJSON[[]api.Branch](h, "ls"))), fmt.Sprint(count, count+1))
}

// metrics returns the whole-numbered series whose names match a pattern.
func (h *host) metrics(names string) map[string]int {
	reply := httptest.NewRecorder()
	h.toSocket().ServeHTTP(reply, httptest.NewRequestWithContext(h.Context(), http.MethodGet, "/metrics", nil))
	values := map[string]int{}
	for _, series := range regexp.MustCompile(`(?m)^(`+names+`)\S* (\d+)`).FindAllStringSubmatch(reply.Body.String(), -1) {
		values[series[1]], _ = strconv.Atoi(series[2])
	}
	return values
}

// resources counts what the daemon holds.
func (h *host) resources() map[string]int {
	h.client.Close()
	counts := h.metrics("go_goroutines|process_open_fds|ramet_used_vcpus")
	mounts, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", h.pid()))
	check(h, err)
	counts["processes"] = len(childrenOf(h, h.pid()))
	counts["mounts"] = bytes.Count(mounts, []byte(h.home))
	eachFile(h.T, h.home, func(string, []byte) { counts["files"]++ })
	return counts
}

func TestCyclesWithFailuresLeaveNothingBehind(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	ctx := t.Context()
	daemon := h.pid()
	cycle := func(fault func(cancel func())) {
		call, cancel := context.WithCancel(ctx)
		var user sync.WaitGroup
		user.Go(func() {
			// The fault may fail any of these calls.
			b, _ := h.client.Spawn(call, api.SpawnRequest{})
			_, _ = h.client.Commit(call, b, api.CommitRequest{})
			_, _ = h.client.ForkMany(call, b, 2, api.ForkOptions{})
		})
		fault(cancel)
		user.Wait()
		cancel()
		for branches := asJSON[[]api.Branch](h, "ls"); len(branches) > 0; branches = asJSON[[]api.Branch](h, "ls") {
			// A branch whose release fails is listed again.
			_, _ = h.client.Release(ctx, branches[0])
		}
	}
	cycle(func(func()) {})
	h.ok("gc")
	h.awaitSpares(2)
	baseline := h.resources()
	for i := range scaled(9, 300) {
		cycle(func(cancel func()) {
			time.Sleep(rand.N(1000 * time.Millisecond))
			switch vmms := childrenOf(t, daemon); {
			case i%3 == 0:
				cancel()
			case i%3 == 1 && len(vmms) > 0:
				// The VMM may have ended already.
				_ = syscall.Kill(vmms[rand.N(len(vmms))], syscall.SIGKILL)
			default:
				for _, b := range slices.Backward(asJSON[[]api.Branch](h, "ls")) {
					// The branch's creation may have failed.
					_, _ = h.client.Release(ctx, b)
				}
			}
		})
	}
	// The catalog's pool opens up to 8 connections as it needs them, with two files each.
	baseline["process_open_fds"] += 2 * 7
	var now map[string]int
	defer func() { t.Logf("at most %v, and at the end %v", baseline, now) }()
	eventually(t, "all is back at the baseline", func() bool {
		// A call that went on without its caller may still make a branch.
		for _, b := range asJSON[[]api.Branch](h, "ls") {
			h.ok("release", b.ID)
		}
		h.ok("gc")
		now = h.resources()
		return len(now) == 6 && !slices.ContainsFunc(slices.Collect(maps.Keys(now)), func(what string) bool {
			return now[what] > baseline[what]
		})
	})
}
