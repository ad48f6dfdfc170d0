package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ramet-vm/ramet/api"
)

// The helpers here look at a daemon's processes from outside, and kill them.

const (
	// noSpares is the setting for a test that needs every VMM to be a machine's from its start.
	noSpares = "RAMET_SPARES=0"
	// withSpares is the setting for a test of spares, the VMMs that a daemon starts ahead of need.
	withSpares = "RAMET_SPARES=1"
)

// pid returns the daemon's process id. It starts a daemon if none runs.
func (h *host) pid() int { return asJSON[api.Status](h, "status").PID }

// countVMs returns how many VMs live, real or fake.
func (h *host) countVMs() int {
	if h.program == fake {
		return h.countFakeVMs()
	}
	return len(h.vmms())
}

// vmms returns the process ids of the real VMMs that have a guest.
func (h *host) vmms() []int {
	if h.program == fake {
		h.Fatal("Fake VMs have no processes. Use countVMs.")
	}
	return slices.DeleteFunc(childrenOf(h, h.pid()), h.isSpare)
}

// isSpare reports whether a VMM waits for a guest. That is also true of a machine's VMM that is
// still starting, unless the host has no spares.
func (h *host) isSpare(pid int) bool {
	if slices.Contains(h.env, noSpares) {
		return false
	}
	maps, _ := os.ReadFile(vmmAt(pid) + "/maps")
	if bytes.Contains(maps, []byte("/memory-")) {
		return false
	}
	_, err := os.Lstat(vmmAt(pid) + "/cwd/late")
	startedAhead := err == nil
	return startedAhead || !bytes.Contains(maps, []byte("/memory\n"))
}

// awaitSpares returns the process ids of the spares, once there are n and they have stopped using the CPU.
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

// vmmAt returns the folder in /proc of the VMM that the daemon started as pid.
// Under Firecracker's jailer, pid is the jailer and the VMM is its child.
func vmmAt(pid int) string {
	for _, list := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		if child, _ := os.ReadFile(list); len(child) > 0 {
			return "/proc/" + strings.TrimSpace(string(child))
		}
	}
	return fmt.Sprint("/proc/", pid)
}

// childrenOf returns the process ids of a daemon's children, except the helper that prefetches pages.
func childrenOf(t testing.TB, daemon int) (pids []int) {
	t.Helper()
	procs, err := procfs.AllProcs()
	check(t, err)
	for _, p := range procs {
		if stat, err := p.Stat(); err != nil || stat.PPID != daemon {
			continue
		}
		if args, _ := p.CmdLine(); !slices.Contains(args, "ramet-prefetch") {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// crash kills the daemon, waits until its VMs have died with it, and starts another daemon.
func (h *host) crash() {
	h.Helper()
	daemon := h.pid()
	pids := append(childrenOf(h, daemon), daemon)
	check(h, syscall.Kill(daemon, syscall.SIGKILL))
	h.startAfter(pids)
}

// signalAll signals the VMMs and the daemon, as a host's shutdown does.
// It starts another daemon once they have ended.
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

// startAfter waits until the given processes have ended, and starts a daemon.
func (h *host) startAfter(pids []int) {
	h.Helper()
	for _, pid := range pids {
		eventually(h, "the daemon and its VMMs end", func() bool { return hasEnded(pid) })
	}
	h.client.Close()
	h.start()
}

// hasEnded reports whether a process is gone, or is a zombie whose threads have all exited.
func hasEnded(pid int) bool {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return true
	}
	stat, err := p.Stat()
	return err != nil || stat.State == "Z" && stat.NumThreads == 1
}
