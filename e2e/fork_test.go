package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// counter keeps a number in a process's memory alone, and `count` raises it.
const counter = `mkfifo /ask /answer
(n=0; while read </ask; do echo $((++n)) >/answer; done) >/dev/null 2>&1 &
printf '#!/bin/bash\necho >/ask; read n </answer; echo $n' >/bin/count; chmod +x /bin/count`

func TestAForkHasAllOfTheMachineAndSharesNothing(t *testing.T) {
	h := newHost(t)
	b := h.ok("spawn", "--env", "FROM=spawn", "--label", "team=a", "--name", "parent")
	h.sh(b, counter)
	// With no writeback, the file's bytes are in the guest's page cache alone.
	h.sh(b, `echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo tmpfs >/dev/shm/f; echo unsynced >/f; count`)
	// The kernel's counters lag by up to a second, unless they are refreshed.
	equal(t, "dirty pages", h.sh(b, `cat /proc/sys/vm/stat_refresh; grep -c 'Dirty: *[1-9]' /proc/meminfo`), "1")

	forks := strings.Fields(h.ok("fork", b, "-n", "2", "--label", "role=fork"))
	const look = `echo $(count) $(</dev/shm/f) $(</f) $FROM $(</etc/hostname)`
	equal(t, "first fork", h.sh(forks[0], look), "2 tmpfs unsynced spawn "+forks[0])
	h.sh(forks[0], `echo mine >/dev/shm/f; echo mine >/f; sync; count`)
	equal(t, "second fork", h.sh(forks[1], look), "2 tmpfs unsynced spawn "+forks[1])
	equal(t, "parent", h.sh(b, look), "2 tmpfs unsynced spawn "+b)
	equal(t, "first fork again", h.sh(forks[0], look), "4 mine mine spawn "+forks[0])

	fork := h.show(forks[1])
	equal(t, "labels and name", fmt.Sprint(fork.Labels, fork.Name == ""), "map[role:fork team:a] true")
	equal(t, "shares the parent's sandbox", fork.SandboxID == h.show(b).SandboxID, false)
	equal(t, "branches with the label", len(asJSON[[]api.Branch](h, "ls", "--label", "role=fork")), 2)
}

func TestARestoreGivesExactlyTheEarlierState(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	h.sh(b, counter+`; mkdir /work; head -c 1M /dev/urandom >/work/data; head -c 1M /dev/urandom >/dev/shm/data`)
	const look = `sha256sum /work/* /dev/shm/*; ls -li --full-time /work /usr/bin/git
		pgrep -x bash | head -1; cat /proc/sys/kernel/random/boot_id`
	before := h.sh(b, look)
	h.sh(b, `count; pkill -ox bash; rm /usr/bin/git /dev/shm/data; echo broken >/work/data; sync`)
	broken := h.show(b)

	restored := h.ok("restore", b+"~1", "--hibernate", b)
	equal(t, "state", h.sh(restored, look), before)
	equal(t, "counter", h.sh(restored, "count"), "1")
	equal(t, "sandbox", h.show(restored).SandboxID, broken.SandboxID)
	equal(t, "the old branch", h.show(b).State, api.StateHibernated)
	equal(t, "the old branch's file", h.sh(b, "cat /work/data"), "broken")

	log := asJSON[[]api.Commit](h, "log", restored)
	equal(t, "commits", len(log), 5)
	equal(t, "root", log[0].Kind == api.KindSpawn && log[0].Parent == nil, true)
	for i, c := range log[1:] {
		equal(t, "parent", *c.Parent, log[i].ID)
	}
	equal(t, "the graph has both lines", strings.Contains(h.ok("log", restored, "--graph"), broken.Head[:12]), true)
}

func TestUnsyncedAppendsSurviveManySleeps(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	last := scaled(10, 50)
	for round := 1; round <= last; round++ {
		h.sh(b, fmt.Sprintf("echo %d >>/disk; echo %[1]d >>/dev/shm/tmpfs", round))
		h.ok("hibernate", b)
		h.ok("resume", b)
	}
	rounds := asJSON[[]api.Commit](h, "log", b, "--kind", "exec")
	const whole = "cmp /disk /dev/shm/tmpfs && seq $(wc -l </disk) | cmp /disk && wc -l </disk"
	equal(t, "lines", h.sh(b, whole), strconv.Itoa(last))
	for _, k := range []int{1, last / 3, last - 1} {
		equal(t, "lines in a fork", h.sh(h.ok("fork", rounds[k-1].ID), whole), strconv.Itoa(k))
	}
}

func TestForksHaveTheirOwnRandomness(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	const draw = "od -An -N16 -tx8 /dev/urandom"
	h.sh(b, draw)
	var values []string
	for range 4 {
		forks := strings.Fields(h.ok("fork", b, "-n", "5"))
		for _, fork := range forks {
			values = append(values, h.sh(fork, draw))
		}
		h.ok(append([]string{"release"}, forks...)...)
	}
	slices.Sort(values)
	equal(t, "different values", len(slices.Compact(values)), 20)
}

func TestTheClockIsRightAfterAWait(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	asleep := h.ok("spawn")
	suspended := h.ok("spawn")
	h.ok("hibernate", asleep)
	h.ok("suspend", suspended)
	time.Sleep(4 * time.Second)
	for _, b := range []string{h.ok("fork", asleep), asleep, suspended} {
		before := time.Now()
		nanos, err := strconv.ParseInt(h.sh(b, "date +%s%N"), 10, 64)
		check(t, err)
		if at := time.Unix(0, nanos); at.Before(before.Add(-time.Second)) || at.After(time.Now().Add(time.Second)) {
			t.Errorf("the guest said %v in a call that began at %v", at, before)
		}
	}
}

func TestCommitsWithoutTheKernelsWriteTracking(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t, "RAMET_SLOW_COMMITS=1")
	if status := asJSON[api.Status](h, "status"); status.Driver != "qemu" {
		t.Skip("only QEMU needs the host's write tracking")
	} else if !strings.Contains(strings.Join(status.Notices, ""), "Commits are slower") {
		t.Errorf("no notice: %q", status.Notices)
	}
	b := h.ok("spawn")
	h.sh(b, counter)
	sum := h.sh(b, "head -c 3M /dev/urandom | tee /f /dev/shm/f | md5sum")
	for depth := 1; depth <= 3; depth++ {
		b = h.ok("fork", b)
		equal(t, "state", h.sh(b, "count; cmp /f /dev/shm/f && md5sum </f"), fmt.Sprintf("%d\n%s", depth, sum))
	}
}

func TestTheShapeIsWhatWasAskedFor(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn", "--vcpu", "2", "--memory", "1gb", "--disk", "30GiB")
	const look = `echo $(nproc) $(free --mega | awk '/Mem/{print int($2/1000+.5)}') \
		$(blockdev --getsize64 /dev/vda) $(df -BG --output=size / | tail -1)`
	equal(t, "in a fork", h.sh(h.ok("fork", b), look), "2 1 32212254720 30G")
}
