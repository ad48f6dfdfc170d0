package e2e

import (
	"slices"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestAForkTakesAVMMThatWasStartedAhead(t *testing.T) {
	h := newHost(t, withSpares)
	b := h.ok("spawn")
	// This may come before the agent has answered.
	h.ok("sleep", b)
	spare := h.awaitSpares(1)[0]
	// The start of the disk is what a spare has read, as zeros.
	const look = `dd if=/dev/vda bs=4K count=1 iflag=direct status=none | od -An -j1080 -N2 -tx2 | tr -d " "; cat /f /dev/shm/f`
	h.sh(b, "echo disk >/f; echo memory >/dev/shm/f; sync")
	equal(t, "the wake took it", slices.Equal(h.vmms(), []int{spare}), true)

	spare = h.awaitSpares(1)[0]
	fork := h.ok("fork", b)
	equal(t, "the fork took the next", slices.Contains(h.vmms(), spare), true)
	equal(t, "the fork's state", h.sh(fork, "echo 3 >/proc/sys/vm/drop_caches; "+look+"; hostname"),
		"ef53\ndisk\nmemory\n"+fork)

	spare = h.awaitSpares(1)[0]
	check(t, syscall.Kill(spare, syscall.SIGKILL))
	h.awaitSpares(0)
	equal(t, "after a spare died", h.sh(h.ok("fork", fork), look), "ef53\ndisk\nmemory")
}

func TestAResumeHasItsEventOnceItHasAnswered(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	for range 20 {
		must(h.client.Suspend(t.Context(), b))
		must(h.client.Resume(t.Context(), b))
		events := must(h.client.GetEvents(t.Context(), b, ramet.Page{})).Items
		equal(t, "the last event's state", events[len(events)-1].State, api.StateRunning)
	}
	equal(t, "events: the spawn, its commit and each change",
		must(h.client.GetEvents(t.Context(), b, ramet.Page{})).HeadSeq, 42)
}
