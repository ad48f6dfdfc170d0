package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// newSmallHost returns a host on a small disk of its own. The function leave fills that disk until
// only so many bytes are free. With a negative number it frees all that it has filled.
func newSmallHost(t *testing.T, program string, env ...string) (h *host, leave func(bytes int64)) {
	heavy(t)
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1g"); errors.Is(err, syscall.EPERM) {
		t.Skip("only root can make a small disk")
	} else {
		check(t, err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	filler := must(os.Create(filepath.Join(dir, "filler")))
	t.Cleanup(func() { check(t, filler.Close()) })
	return newHostIn(t, dir, program, env...), func(bytes int64) {
		var disk syscall.Statfs_t
		check(t, syscall.Statfs(dir, &disk))
		if bytes < 0 {
			check(t, filler.Truncate(0))
		} else if more := int64(disk.Bavail)*disk.Bsize - bytes; more > 0 {
			check(t, syscall.Fallocate(int(filler.Fd()), 0, must(filler.Stat()).Size(), more))
		}
	}
}

func TestAFullDiskFailsTheCommitAndLosesNothing(t *testing.T) {
	onlyInTestAll(t, slow)
	h, leave := newSmallHost(t, raced, "RAMET_MIN_FREE_DISK=80M")
	b := h.ok("spawn")
	h.sh(b, "true")
	head := h.show(b).Head
	vmm := h.vmms()[0]

	// That is enough for the command to start, but not for its pages.
	leave(82 << 20)
	h.refused(api.CodeDiskFull, "not committed", "exec", b, "--",
		"head -c 4M /dev/urandom | tee /f /dev/shm/f | md5sum >/sum; sync")
	leave(0)
	h.refused(api.CodeDiskFull, "no space", "hibernate", b)
	equal(t, "the head stays", h.show(b).Head, head)
	equal(t, "the VM lives", fmt.Sprint(h.show(b).State, h.vmms()), fmt.Sprint(api.StateRunning, []int{vmm}))

	leave(-1)
	commit := h.ok("commit", b)
	h.crash()
	const verify = "echo 3 >/proc/sys/vm/drop_caches; cmp /f /dev/shm/f && md5sum </f | cmp /sum && echo whole"
	equal(t, "the earlier writes", h.sh(h.ok("fork", commit), verify), "whole")
}

func TestAFullDiskRefusesWorkEarlyAndCanBeFreed(t *testing.T) {
	onlyInTestAll(t, slow)
	h, leave := newSmallHost(t, plain)
	kept := h.ok("spawn")
	gone := h.ok("spawn")
	// The pages of both branches go into one pack.
	h.sh(kept, "head -c 8M /dev/urandom >/dev/shm/f; md5sum /dev/shm/f >/sum")
	h.sh(gone, "head -c 8M /dev/urandom >/dev/shm/f")
	leave(200 << 20)
	for _, args := range [][]string{{"exec", kept, "--", "touch /ran"}, {"files", "mkdir", kept + ":/ran"}, {"spawn"}, {"fork", kept}} {
		h.refused(api.CodeDiskFull, "new work needs", args[0], args[1:]...)
	}
	equal(t, "VMs", len(h.vmms()), 2)
	h.ok("sleep", kept)

	leave(0)
	h.crash()
	leave(0)
	h.ok("release", gone)
	leave(0)
	equal(t, "freed", asJSON[api.Collected](h, "gc").FreedBytes > 8<<20, true)
	leave(-1)
	equal(t, "the other", h.sh(kept, "md5sum --quiet -c /sum && test ! -e /ran && echo whole"), "whole")
}

func TestLowMemoryRefusesACommandAndTheVMLives(t *testing.T) {
	heavy(t)
	h := newFakeHost(t, "RAMET_MIN_FREE_MEMORY=1000T")
	b := h.ok("spawn")
	h.refused(api.CodeInsufficientMemory, "a new command needs", "exec", b, "--", "true")
	equal(t, "state", h.show(b).State, api.StateRunning)
	equal(t, "VMs", h.countVMs(), 1)
	h.ok("sleep", b)
}

func TestAHostShortOfMemoryWouldKillAVMMFirst(t *testing.T) {
	heavy(t)
	h := newHost(t, noSpares)
	h.ok("spawn")
	equal(t, "its oom_score_adj", string(must(os.ReadFile(vmmAt(h.vmms()[0])+"/oom_score_adj"))), "800\n")
}

func TestAnOutputFloodPutsOnlyItsBranchToSleep(t *testing.T) {
	onlyInTestAll(t, slow)
	h, leave := newSmallHost(t, plain)
	loud := h.ok("spawn")
	other := h.ok("spawn")
	good := h.step(loud, "head -c 8M /dev/urandom >/dev/shm/f")
	leave(256<<20 + 200<<20)
	flood := h.command("exec", loud, "--", "while cat /dev/shm/f; do :; done")
	flood.Stdout = io.Discard
	wait := h.begin(flood)
	equal(t, "the other, meanwhile", h.sh(other, "echo ok"), "ok")
	r := wait()
	equal(t, fmt.Sprint(r), r.code == 125 && strings.Contains(r.stderr, string(api.CodeDiskFull)), true)
	equal(t, "state", h.show(loud).State, api.StateHibernated)
	equal(t, "the other, after it", h.sh(other, "echo ok"), "ok")
	equal(t, "a restore", h.sh(h.ok("restore", good), "echo ok"), "ok")
	h.ok("release", loud)
	equal(t, "freed", asJSON[api.Collected](h, "gc").FreedBytes > 64<<20, true)
}

func TestAForkBombAndAFullGuestDiskHurtOnlyTheirBranch(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	other := h.ok("spawn")
	good := h.step(b, "echo good >/f")
	r := h.ramet("exec", b, "--", "fallocate -l 1T /all; for n in 1 2 3; do cat /dev/zero >/rest$n; done")
	has(t, r.stderr, "No space left")
	equal(t, "a command on the full disk", h.sh(b, "cat /f"), "good")
	h.ok("exec", b, "--detach", "--", `b() { (($1 == 7)) && echo swarming >&2; b $(($1 + 1)) | b $(($1 + 1)); }; b 0`)
	h.awaitOutput(b, "swarming")
	equal(t, "the other", h.sh(other, "echo ok"), "ok")
	equal(t, "a restore", h.sh(h.ok("restore", good, "--hibernate", b), "cat /f; ls /all 2>/dev/null || echo room"),
		"good\nroom")
	h.ok("kill", b, "-s", "KILL")
	equal(t, "after the bomb", h.sh(b, "cat /f"), "good")
	h.ok("release", b)
	equal(t, "VMs", len(h.vmms()), 2)
}
