package repo_test

import (
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// keepLast spawns a branch with retention, on which every read makes a checkpoint.
func keepLast(r *Rig, steps int64) string {
	b := r.NewBranch()
	_, err := r.Branches.Update(r.Ctx, b, api.Policies{KeepLast: &steps})
	Must(r.T, err)
	r.Sh(b, "(sleep 100000) &")
	return b
}

func makeCheckpoints(r *Rig, b string) {
	for range 5 {
		time.Sleep(time.Second)
		r.Cat(b, "/f")
	}
	time.Sleep(time.Second)
}

// keptKinds collects, and returns the kinds of the commits that still have their machines.
func keptKinds(r *Rig, b string) (kinds string) {
	_, err := r.Collector.Collect(r.Ctx)
	Must(r.T, err)
	commits, err := r.Commits.Log(r.Ctx, b, "")
	Must(r.T, err)
	for _, c := range commits {
		if !c.Expired {
			kinds += " " + string(c.Kind)
		}
	}
	return kinds[1:]
}

func TestCheckpointsNeitherUseUpRetentionNorPileUp(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := keepLast(r, 2)
		for _, text := range []string{"one", "two", "three"} {
			r.Sh(b, "echo "+text+" > /f")
			makeCheckpoints(r, b)
		}
		Equal(t, "what is kept", keptKinds(r, b), "exec checkpoint exec checkpoint")
		Equal(t, "before the last step", r.Cat(b+"~1", "/f"), "two")
	})
}

func TestRetentionKeepsTheMachineBeforeACommandThatStillRuns(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := keepLast(r, 2)
		r.Sh(b, "echo one > /f")
		makeCheckpoints(r, b)
		_, wait := r.Begin(b, api.ExecRequest{Command: "echo two > /f; sleep 20"})
		makeCheckpoints(r, b)
		keptKinds(r, b)
		_, err := wait()
		Must(t, err)
		Equal(t, "what is kept", keptKinds(r, b), "exec checkpoint exec")
		Equal(t, "before the command", r.Cat(b+"~1", "/f"), "one")
	})
}

func TestRetentionCountsARollbackAsOneStep(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := keepLast(r, 2)
		r.Sh(b, "echo one > /f")
		_, err := r.Do(b, api.ExecRequest{Command: "echo two > /f; exit 1", RollbackOnFailure: true})
		Must(t, err)
		keptKinds(r, b)
		Equal(t, "the failure", r.Cat(b+"^", "/f"), "two")
		Equal(t, "before it", r.Cat(b+"~1", "/f"), "one")
	})
}
