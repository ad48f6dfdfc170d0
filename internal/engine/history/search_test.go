package history

import (
	"context"
	"math/bits"
	"sync/atomic"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// failingFrom returns a check that fails at the depth bad and at every later one.
func failingFrom(bad int64) probeFunc {
	return func(_ context.Context, c api.Commit) (api.Probe, error) {
		return api.Probe{Commit: c, Outcome: api.Outcome{ExitCode: new(int(min(1, max(0, c.Depth-bad+1))))}}, nil
	}
}

func TestBisectFindsEveryPlaceInLogarithmicProbes(t *testing.T) {
	commits := []api.Commit{{Depth: 0}}
	for last := int64(1); last < 70; last++ {
		commits = append(commits, api.Commit{Depth: last})
		for bad := int64(1); bad <= last+1; bad++ {
			probes, err := binarySearch(t.Context(), commits, failingFrom(bad))
			b := conclude(probes)
			if err != nil || len(probes) > bits.Len(uint(len(commits))) || b.LastGood.Depth != bad-1 ||
				(b.FirstBad == nil) != (bad > last) || b.FirstBad != nil && b.FirstBad.Depth != bad {
				t.Fatalf("from %d of %d: %+v, %v", bad, len(commits), b, err)
			}
		}
	}
}

func TestScoringGoesOnWhereOnlyOneMachineFits(t *testing.T) {
	var running atomic.Int32
	commits := []api.Commit{{Depth: 0}, {Depth: 1}, {Depth: 2}, {Depth: 3}}
	probes, err := probeEach(t.Context(), commits, func(ctx context.Context, c api.Commit) (api.Probe, error) {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			return api.Probe{}, api.Errorf(api.CodeQuotaExceeded, "no room")
		}
		return failingFrom(2)(ctx, c)
	})
	if err != nil || len(probes) != 4 || conclude(probes).FirstBad.Depth != 2 {
		t.Errorf("%+v, %v", probes, err)
	}
}
