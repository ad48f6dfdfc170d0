package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestACommandRunningAtASleepFinishesAfterTheWake(t *testing.T) {
	h := newHost(t)
	b := h.ok("spawn")
	running := h.begin(h.command("exec", b, "--", "mkfifo /go; echo before; read word </go; echo $word; exit 3"))
	h.awaitOutput(b, "before")
	h.ok("suspend", b)
	equal(t, "suspended", h.show(b).State == api.StateSuspended && len(h.vmms()) == 1, true)
	h.ok("sleep", b)
	equal(t, "hibernated", h.show(b).State == api.StateHibernated && len(h.vmms()) == 0, true)
	told := running()
	equal(t, "the caller", fmt.Sprintf("%d %s", told.code, told.stdout), "125 before\n")
	has(t, told.stderr, string(api.CodeBranchHibernated))
	fork := h.ok("fork", b)
	id := asJSON[[]api.Exec](h, "ps", fork)[0].ID

	// This command wakes the branch.
	h.sh(b, "echo after >/go")
	equal(t, "result", h.ramet("attach", b, id), result{stdout: "before\nafter\n", code: 3})

	h.sh(fork, "echo forked >/go")
	equal(t, "in the fork", h.ramet("attach", fork, id), result{stdout: "before\nforked\n", code: 3})
}

func TestANewClientReachesADetachedCommandAfterARestart(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	id := h.ok("exec", b, "--detach", "--", `trap 'echo bye; exit 5' TERM; echo serving; sleep 4242 & wait`)
	h.awaitOutput(b, "serving")
	h.sh(b, "true")
	h.restart()
	equal(t, "a clean stop hibernates", asJSON[api.Commit](h, "show", h.show(b).Head).Kind, api.KindHibernate)
	h.ok("resume", b)
	equal(t, "listed", strings.Contains(h.ok("ps", b), id), true)
	attached := h.begin(h.command("attach", b, id))
	h.ok("kill", b)
	equal(t, "result", attached(), result{stdout: "serving\nbye\n", code: 5})
	equal(t, "still running", len(asJSON[[]api.Exec](h, "ps", b)), 0)
}

func TestCollectionKeepsWhatForksAndTagsReachAndFreesTheRest(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	stored := func() (bytes int) {
		eachFile(t, filepath.Join(h.home, "orgs"), func(_ string, data []byte) { bytes += len(data) })
		return bytes
	}
	baseline := stored()
	b := h.ok("spawn")
	sum := h.sh(b, "head -c 8M /dev/urandom | tee /f | md5sum; sync")
	h.ok("tag", b, "kept")
	h.sh(b, "head -c 8M /dev/urandom >/g")
	fork := h.ok("fork", b)
	h.sh(b, "head -c 8M /dev/urandom >/only-the-parent")

	const verify = "echo 3 >/proc/sys/vm/drop_caches; md5sum </f"
	h.ok("release", b)
	equal(t, "the parent's own pages are freed", asJSON[api.Collected](h, "gc").FreedBytes > 8<<20, true)
	equal(t, "the fork", h.sh(fork, verify), sum)
	h.ok("release", fork)
	h.ok("gc")
	h.restart()
	equal(t, "the tag's output", h.ok("replay", "kept"), sum)
	fromTag := h.ok("spawn", "--image", "kept")
	equal(t, "the tag as an image", h.sh(fromTag, verify), sum)

	h.ok("release", fromTag)
	h.ok("tag", "--delete", "kept")
	h.ok("gc")
	if left := stored() - baseline; left > 256<<10 {
		t.Errorf("%d bytes are left of 24 MiB", left)
	}
}
