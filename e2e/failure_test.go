package e2e

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestEveryReportedCommitForksAfterTheDaemonIsKilled(t *testing.T) {
	heavy(t)
	h := newHost(t)
	branches := []string{h.ok("spawn"), h.ok("spawn")}
	// reported has what each commit's command printed, by the commit's id.
	reported := map[string]string{}
	for range 2 {
		var mu sync.Mutex
		var clients sync.WaitGroup
		enough := make(chan struct{})
		crashed := make(chan struct{})
		goal := len(reported) + 5
		for _, b := range branches {
			clients.Go(func() {
				for {
					r, err := h.client.Run(t.Context(), b, api.ExecRequest{Command: "echo $RANDOM >>/f; echo $(</f)"})
					if err != nil {
						equal(t, err.Error(), api.CodeOf(err), api.CodeInterrupted)
						continue
					}
					mu.Lock()
					reported[r.CommitID] = string(r.Stdout)
					if len(reported) == goal {
						close(enough)
					}
					mu.Unlock()
					select {
					case <-crashed:
						return
					default:
					}
				}
			})
		}
		<-enough
		h.crash()
		close(crashed)
		clients.Wait()
	}
	h.crash()
	for _, b := range branches {
		branch := h.show(b)
		equal(t, "hibernated, with a reason", branch.State == api.StateHibernated && branch.Reason != "", true)
	}
	for commit, printed := range reported {
		equal(t, "output", h.ok("replay", commit)+"\n", printed)
		fork := h.ok("fork", commit)
		equal(t, "file", h.sh(fork, "echo $(</f)")+"\n", printed)
		h.ok("release", fork)
	}
}

func TestAKeyRunsItsCommandOnceAcrossACrash(t *testing.T) {
	h := newFakeHost(t)
	b := h.ok("spawn")
	done := []string{"exec", b, "--key", "done", "--", "echo once >>/f; echo $RANDOM; exit 4"}
	first := h.ramet(done...)
	const hang = "echo twice >>/f; echo started; sleep 4242"
	h.ok("exec", b, "--key", "cut", "--detach", "--", hang)
	h.awaitOutput(b, "started")
	h.crash()

	equal(t, "a finished command", h.ramet(done...), first)
	equal(t, "its exit code", first.code, 4)
	h.refused(api.CodeInterrupted, "daemon ended", "exec", b, "--key", "cut", "--", hang)
	h.refused(api.CodeKeyConflict, "done", "exec", b, "--key", "done", "--", "something else")
	equal(t, "effects", h.sh(b, "cat /f"), "once")
}

func TestABranchWhoseVMEndsIsBackAtItsLastCommit(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	h.sh(b, "echo 1 >/proc/sys/kernel/sysrq; echo kept >/f")
	for cause, line := range map[string]string{
		"panicked":    "echo c >/proc/sysrq-trigger",
		"powered off": "echo o >/proc/sysrq-trigger",
		"killed":      "echo waiting",
	} {
		head := h.show(b).Head
		wait := h.begin(h.command("exec", "--json", b, "--", "echo lost >/f; sync; "+line+"; sleep 4242"))
		if cause == "killed" {
			h.awaitOutput(b, "waiting")
			check(t, syscall.Kill(h.vmms()[0], syscall.SIGKILL))
		}
		r := wait()
		equal(t, fmt.Sprint("the exit code of ", r), r.code, 125)
		has(t, r.stdout, string(api.CodeVMFailed))
		has(t, r.stderr, cause)
		eventually(t, "it is hibernated", func() bool { return h.show(b).State == api.StateHibernated })
		branch := h.show(b)
		equal(t, branch.Reason, strings.Contains(branch.Reason, cause) && branch.Head == head, true)
		equal(t, "the file", h.sh(b, "cat /f"), "kept")
	}
}

func TestBadInputIsExplainedAndChangesNothing(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn", "--name", "taken")
	gone := h.ok("spawn")
	h.ok("release", gone)
	ambiguous := ""
	for seen := map[string]bool{}; ambiguous == ""; {
		c, err := h.client.Commit(t.Context(), b, api.CommitRequest{})
		check(t, err)
		if seen[c.ID[:1]] {
			ambiguous = c.ID[:1]
		}
		seen[c.ID[:1]] = true
	}
	state := func() string {
		branches, err := h.client.ListBranches(t.Context(), ramet.Filter{})
		check(t, err)
		return fmt.Sprint(len(branches), branches[0].Head, len(asJSON[[]api.Branch](h, "ls", "--state", "released")),
			h.countVMs(), h.ok("tag"))
	}
	before := state()

	h.refused(api.CodeNotFound, "nothing", "fork", "nothing")
	h.refused(api.CodeNotFound, "nothing", "exec", "nothing", "--", "true")
	h.refused(api.CodeNotFound, "No Thing", "spawn", "--image", "No Thing")
	h.refused(api.CodeNotFound, "nothing", "restore", b, "--hibernate", "nothing")
	h.refused(api.CodeNotFound, "past the root", "fork", b+"~99")
	h.refused(api.CodeAmbiguousRef, ambiguous, "fork", ambiguous)
	h.refused(api.CodeBranchReleased, gone, "exec", gone, "--", "true")
	h.refused(api.CodeBranchReleased, gone, "resume", gone)
	h.refused(api.CodeBranchReleased, gone, "fork", gone)
	h.refused(api.CodeInvalidShape, "memory", "spawn", "--memory", "4K")
	h.refused(api.CodeInvalidShape, "vCPU", "spawn", "--vcpu", "4", "--max-vcpu", "2")
	_, err := h.client.Resize(t.Context(), b, api.ResizeRequest{MemoryBytes: math.MinInt64 + 1})
	equal(t, "a size that would overflow", api.CodeOf(err), api.CodeInvalidShape)
	h.refused(api.CodeNameTaken, "taken", "fork", b, "--name", "taken")
	h.refused(api.CodeNameTaken, "taken", "tag", b, "taken")
	var memory syscall.Sysinfo_t
	check(t, syscall.Sysinfo(&memory))
	if memory.Totalram < 48<<30 {
		h.refused(api.CodeInsufficientMemory, "this host", "spawn", "--memory", "64G")
		h.refused(api.CodeInsufficientMemory, "this host", "fork", b, "-n", "256")
	}
	equal(t, "state", state(), before)
}

func TestAMissingToolIsNamed(t *testing.T) {
	heavy(t)
	h := newHost(t)
	h.ok("doctor")
	h.ok("stop")
	h.env = []string{"PATH=" + t.TempDir()}
	h.refused(api.CodeMissingTool, "qemu-system-x86_64", "spawn")
	r := h.ramet("doctor")
	for _, word := range []string{"qemu-system-x86_64", "fusermount3", "apt-get install"} {
		equal(t, "doctor names "+word, r.code == 1 && strings.Contains(r.stdout, word), true)
	}
}
