package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/internal/testenv"
)

// A test says on its first lines in which runs it takes part:
//
//	mark            make test   make test-all   make soak   make lab
//	none            yes         yes             yes         yes
//	heavy           yes         yes             yes         only with HEAVY=1
//	onlyInTestAll   no          yes             yes         yes
//	long            no          no              yes         no

// slow is the reason for onlyInTestAll of a test that needs no other tools.
const slow = "is slow on real VMs"

// testAllOnly holds the names of the tests that have called onlyInTestAll.
var testAllOnly sync.Map

// onlyInTestAll marks a test that `make test` has no time or no tools for. The reason completes the
// sentence "This test ...".
func onlyInTestAll(t *testing.T, reason string) {
	t.Helper()
	testenv.OnlyInTestAll(t, reason)
	testAllOnly.Store(t.Name(), true)
}

// skipPointlessRepeat is for a test whose daemon never has the race detector. `make test-all` runs
// `make test`, and then all tests with -race, where such a test would only do the same again.
func skipPointlessRepeat(t *testing.T) {
	t.Helper()
	name, _, _ := strings.Cut(t.Name(), "/")
	if _, marked := testAllOnly.Load(name); !marked && hasRaceDetector() && !*soak {
		t.Skip("This test's daemon never has the race detector. It runs without -race, as in `make test`.")
	}
}

// heavy marks a test that the lab is too slow for. The lab runs the tests with -short.
func heavy(t *testing.T) {
	t.Helper()
	testenv.Heavy(t)
}

// long marks a test that even `make test-all` has no time for.
func long(t *testing.T) {
	t.Helper()
	if !*soak {
		t.Skip("This test is long. `make soak` runs it.")
	}
}

// scaled returns full under `make soak`, and otherwise quick.
func scaled(quick, full int) int {
	if *soak {
		return full
	}
	return quick
}
