package history_test

import (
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
				found, err := r.History.Bisect(r.Ctx, b, api.BisectRequest{Check: api.ExecRequest{Command: c.check}, Good: c.good, Each: each})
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
		_, err := r.History.Bisect(r.Ctx, b, api.BisectRequest{Check: api.ExecRequest{Command: "test -e /f"}, Good: undone})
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
		found, err := r.History.Bisect(r.Ctx, fork, api.BisectRequest{Check: api.ExecRequest{Command: "test -e /f"}, Good: added})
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
		_, err := r.Branches.ChangeState(r.Ctx, b, branch.Resume)
		Must(t, err)
		removed, err := r.Follow(b, slow)
		Must(t, err)
		found, err := r.History.Bisect(r.Ctx, b, api.BisectRequest{Check: api.ExecRequest{Command: "test -e /f"}, Good: added})
		Must(t, err)
		Equal(t, "the first bad commit", found.FirstBad.ID, removed.CommitID)
		Equal(t, "the last good one", found.LastGood.ID, added)
	})
}
