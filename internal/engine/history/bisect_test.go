package history

import (
	"context"
	"math/bits"
	"sync/atomic"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func TestBisectNamesACommitOnlyAfterItSawAPassBeforeIt(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		empty := step(r, b, "true")
		added := step(r, b, "echo 1 > /f")
		removed := step(r, b, "rm /f")
		undone := failedStep(r, b, "echo 1 > /f")
		step(r, b, "true")
		step(r, b, "echo 1 > /late")

		for name, c := range map[string]struct {
			check, good string
			want        api.Verdict
			firstBad    string
		}{
			"a misspelt check":              {"tset -e /f", "", api.VerdictNoPass, ""},
			"a misspelt check, with good":   {"tset -e /f", added, api.VerdictNoPass, ""},
			"a good that fails":             {"test -e /never", empty, api.VerdictNoPass, ""},
			"a pass only in what is undone": {"test -e /f", removed, api.VerdictNoPass, ""},
			"the step right after good":     {"test -e /f", added, api.VerdictFound, removed},
			"a pass only at the end":        {"test -e /late", "", api.VerdictPasses, ""},
			"a check that always passes":    {"true", "", api.VerdictPasses, ""},
		} {
			for _, each := range []bool{false, true} {
				found, err := Bisect(r.Ctx, r.Org, b, api.BisectRequest{Check: api.ExecRequest{Command: c.check}, Good: c.good, Each: each})
				Must(t, err)
				var firstBad string
				if found.FirstBad != nil {
					firstBad = found.FirstBad.ID
				}
				if firstBad != c.firstBad || found.Verdict != c.want || (found.LastGood == nil) != (c.want == api.VerdictNoPass) {
					t.Errorf("%s, each: %t: got %q, naming %q after %v; want %q, naming %q", name, each, found.Verdict, firstBad, found.LastGood != nil, c.want, c.firstBad)
				}
			}
		}
		_, err := Bisect(r.Ctx, r.Org, b, api.BisectRequest{Check: api.ExecRequest{Command: "test -e /f"}, Good: undone})
		Equal(t, "a good commit that was undone", api.CodeOf(err), api.CodeInvalidRequest)
	})
}

func TestBisectTriesARolledBackCommandInItsFork(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		added := step(r, b, "echo 1 > /f")
		removed := failedStep(r, b, "rm /f")
		fork := r.ForkOf(removed)
		step(r, fork, "true")
		found, err := Bisect(r.Ctx, r.Org, fork, api.BisectRequest{Check: api.ExecRequest{Command: "test -e /f"}, Good: added})
		Must(t, err)
		Equal(t, "the first bad commit", found.FirstBad.ID, removed)
	})
}

func TestBisectBlamesACommandAndNotASleepInItsMiddle(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		added := step(r, b, "echo 1 > /f")
		slow := r.Start(b, api.ExecRequest{Command: "rm /f; sleep 5"})
		hibernate(r, b)
		_, err := r.Move(r.Ctx, b, branch.Resume)
		Must(t, err)
		removed, err := r.Follow(b, slow)
		Must(t, err)
		found, err := Bisect(r.Ctx, r.Org, b, api.BisectRequest{Check: api.ExecRequest{Command: "test -e /f"}, Good: added})
		Must(t, err)
		Equal(t, "the first bad commit", found.FirstBad.ID, removed.CommitID)
		Equal(t, "the last good one", found.LastGood.ID, added)
	})
}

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
