package e2e

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/bench"
)

// The demo checks each of its own claims, and fails if one is false.
func TestDemo(t *testing.T) {
	h := newHost(t)
	graph := asJSON[api.Graph](h, "demo")
	equal(t, "a branch, three forks and a restore", len(graph.Branches), 5)
	equal(t, "branches left", len(asJSON[[]api.Branch](h, "ls")), 0)
	if status := asJSON[api.Status](h, "status"); status.Accelerator == api.AcceleratorEmulation {
		equal(t, "a notice of emulation", strings.Contains(h.ramet("spawn").stderr, "emulated"), true)
	}
}

func TestBenchMeasuresEverything(t *testing.T) {
	long(t)
	h := newFastHost(t)
	report := asJSON[bench.Report](h, "bench", "--depth", "3", "--rounds", "1", "--transfer", "4M", "--only",
		"starts,memory,build,throughput,sync,volumes,store", "--store", "16M", "--volume", "16M", "--sync-files", "200")
	equal(t, "has measures and targets", len(report.Measures) > 0 && len(report.Targets) > 0, true)
	for _, m := range report.Measures {
		equal(t, m.Name, m.Samples > 0 && m.P50 > 0 && m.P99 >= m.P50, true)
	}
	equal(t, "branches in the user's home", len(asJSON[[]api.Branch](h, "ls")), 0)
}
