package history_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

func TestTheFirstRacerToSucceedBecomesTheHeadAndTheRestAreKilled(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		start := time.Now()
		race, err := r.History.Race(r.Ctx, b, api.RaceRequest{Commands: []api.ExecRequest{
			Line("echo failed > /f; exit 3"), Line("sleep 1; echo won | tee /f"), Line("echo slow > /f; sleep 3600"),
		}})
		Must(t, err)
		Equal(t, "the race waited for its slowest", time.Since(start) > time.Minute, false)
		Equal(t, "the winner", *race.Winner, 1)
		Equal(t, "what it printed", race.Trials[1].Stdout, "won\n")
		Equal(t, "the first's exit code", *race.Trials[0].Commit.ExitCode, 3)
		Equal(t, "the last was cancelled", race.Trials[2].Cancelled, true)
		Equal(t, "the head", r.Show(b).Head, race.Trials[1].Commit.ID)
		Equal(t, "the file", r.Sh(b, "cat /f"), "won")
		Equal(t, "VMs", len(r.Host.Live()), 1)

		lost, err := r.History.Race(r.Ctx, b, api.RaceRequest{Commands: []api.ExecRequest{Line("rm /f; false")}})
		Must(t, err)
		Equal(t, "the winner when all fail", lost.Winner, nil)
		Equal(t, "the file after that", r.Sh(b, "cat /f"), "won")
	})
}

func TestADryRunGivesTheEndOfItsOutputEvenIfItsDiffFails(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		head := r.Show(b).Head
		// A fake guest cannot be surveyed, so every diff of it fails.
		run, err := r.History.DryRun(r.Ctx, b, api.DryRunRequest{ExecRequest: Line("echo new > /f; seq 20000; echo oops >&2")})
		Must(t, err)
		Equal(t, "the length of the output", len(run.Stdout), 64<<10)
		Equal(t, "it has the last line", strings.HasSuffix(run.Stdout, "\n20000\n"), true)
		Equal(t, "it is marked as cut", run.Truncated, true)
		Equal(t, "the error output", run.Stderr, "oops\n")
		Equal(t, "the diff is marked as cut", run.Diff.Truncated, true)
		Equal(t, "its warnings", len(run.Diff.Warnings), 1)

		Equal(t, "the file in the dry run's commit", r.Cat(run.Commit.ID, "/f"), "new")
		Equal(t, "the branch's head", r.Show(b).Head, head)
		Equal(t, "the branch's file", r.Sh(b, "cat /f"), "")
		Equal(t, "VMs", len(r.Host.Live()), 1)
	})
}

func TestAMissingTraceSaysWhetherItWasAskedFor(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "true")
		_, err := r.History.Trace(r.Ctx, b)
		faulttest.WantRefusal(t, err, api.CodeNotFound, "has no trace")
		// A fake guest writes no trace.
		_, err = r.Do(b, api.ExecRequest{Command: "true", Trace: true})
		Must(t, err)
		_, err = r.History.Trace(r.Ctx, b)
		faulttest.WantRefusal(t, err, api.CodeNotFound, "is missing")
	})
}

func TestACommitThatCannotBeSurveyedFailsABlameAndLeavesNoCopy(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo text > /f")
		_, err := r.History.Blame(r.Ctx, b, "/f")
		faulttest.WantRefusal(t, err, api.CodeFileFailed, "cannot look into commit "+r.Show(b).Head)
		Equal(t, "VMs", len(r.Host.Live()), 1)
		// A commit and itself need no survey.
		same, err := r.History.Diff(r.Ctx, b, api.DiffOptions{From: b})
		Must(t, err)
		Equal(t, "the files that differ", len(same.Files), 0)
	})
}
