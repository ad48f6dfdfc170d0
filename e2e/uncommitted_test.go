package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// The engine's own tests have these decisions in full, on fake VMs. Here is what depends on a VMM or a kernel.

// awaitGo is a command that has done some work, which no commit has, and waits for a line in /go.
const awaitGo = "echo kept >/dev/shm/work; mkfifo /go; echo waits; read </go; cat /dev/shm/work"

func TestAHostsShutdownLosesNothing(t *testing.T) {
	h := newFastHost(t, noSpares)
	b := h.ok("spawn")
	id := h.ok("exec", b, "--detach", "--", awaitGo)
	h.awaitOutput(b, "waits")
	h.signalAll(syscall.SIGTERM)
	equal(t, "the last commit", asJSON[api.Commit](h, "show", h.show(b).Head).Kind, api.KindHibernate)
	h.sh(b, "echo >/go")
	equal(t, "the command", h.ramet("attach", b, id), result{stdout: "waits\nkept\n"})
}

func TestACommandGoesOnFromARecoveryPoint(t *testing.T) {
	h := newFastHost(t)
	b := h.ok("spawn")
	id := h.ok("exec", b, "--detach", "--", awaitGo)
	h.awaitOutput(b, "waits")
	const points = "ramet_recovery_points_total"
	taken := h.metrics(points)[points]
	// Wait for two points, since the first may have begun before the work.
	eventually(t, "two recovery points are taken", func() bool {
		return h.metrics(points)[points] >= taken+2
	})
	equal(t, "the commits", len(asJSON[[]api.Commit](h, "log", b)), 1)
	h.crash()
	h.sh(b, "echo >/go")
	equal(t, "the command", h.ramet("attach", b, id), result{stdout: "waits\nkept\n"})
}

func TestAPoweroffKeepsTheDisk(t *testing.T) {
	h := newFastHost(t)
	b := h.ok("spawn")
	h.refused(api.CodeInterrupted, "powered off", "exec", b, "--", "echo kept >/f; poweroff -f")
	eventually(t, "it is hibernated", func() bool { return h.show(b).State == api.StateHibernated })
	equal(t, "after the boot", h.sh(b, "echo $(</f)"), "kept")
}

func TestAHungGuestIsNoticedAndItsBranchRecovers(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t, "RAMET_HANG_LIMIT=15s")
	b := h.ok("spawn")
	h.sh(b, "echo kept >/dev/shm/work; echo 0 >/proc/sys/kernel/panic")
	r := h.ramet("exec", b, "--", "echo lost >/dev/shm/work; echo c >/proc/sysrq-trigger")
	equal(t, fmt.Sprint(r), r.code == 125 && strings.Contains(r.stderr, "stopped answering"), true)
	equal(t, "the next command", h.sh(b, "cat /dev/shm/work"), "kept")
}
