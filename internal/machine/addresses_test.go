package machine

import (
	"fmt"
	"math"
	"testing"

	"github.com/ramet-vm/ramet/internal/machine/vm"
)

func TestAGuestsAddressesStayWithinItsMemoryFile(t *testing.T) {
	const gib = 1 << 18
	memory := bootMemory{lowPages: 2 * gib, totalPages: 5 * gib}
	everything := []vm.Extent{{First: firstTrimmed, Count: 2*gib - firstTrimmed}, {First: 2 * gib, Count: 3 * gib}}
	for e, want := range map[vm.Extent]string{
		{First: 0, Count: 10}:               "[]",
		{First: 5000, Count: 10}:            "[{5000 10}]",
		{First: 2*gib - 1, Count: 10}:       fmt.Sprint([]vm.Extent{{First: 2*gib - 1, Count: 1}}),
		{First: 3 * gib, Count: 10}:         "[]",
		{First: 4 * gib, Count: 10}:         fmt.Sprint([]vm.Extent{{First: 2 * gib, Count: 10}}),
		{First: 7 * gib, Count: 10}:         "[]",
		{First: 1, Count: math.MaxInt64}:    fmt.Sprint(everything),
		{First: math.MinInt64, Count: 10}:   "[]",
		{First: 5000, Count: math.MinInt64}: "[]",
	} {
		if got := fmt.Sprint(memory.trimmableInFile(e)); got != want {
			t.Errorf("%v is at %s, want %s", e, got, want)
		}
	}
}
