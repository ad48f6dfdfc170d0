package history_test

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/history"
)

// step runs a command line on a branch to its end, and returns the command's commit.
func step(r *Rig, b, line string) string {
	r.T.Helper()
	res, err := r.Do(b, api.ExecRequest{Command: line})
	Must(r.T, err)
	return res.CommitID
}

// failedStep is like step, but makes the command fail and be rolled back.
func failedStep(r *Rig, b, line string) string {
	r.T.Helper()
	res, err := r.Do(b, api.ExecRequest{Command: line + "; false", RollbackOnFailure: true})
	Must(r.T, err)
	return res.CommitID
}

// hibernate puts a branch to sleep, and returns its head.
func hibernate(r *Rig, b string) (head string) {
	r.T.Helper()
	asleep, err := r.Branches.ChangeState(r.Ctx, b, branch.Hibernate)
	Must(r.T, err)
	return asleep.Head
}

func TestADiffShowsTheLastStepWhateverCameAfterIt(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		pick := func(ref string) history.Pair {
			pair, err := r.History.PickPair(r.Ctx, ref, "")
			Must(t, err)
			return pair
		}
		b := r.NewBranch()
		root := r.Show(b).Head
		hibernate(r, b)
		Equal(t, "before any step", pick(b).From, root)

		first := step(r, b, "echo 1 > /f")
		second := step(r, b, "echo 2 > /f")
		asleep := hibernate(r, b)
		Equal(t, "after a sleep", pick(b).From, first)
		Equal(t, "the sleep, by its id", pick(asleep[:12]).From, second)

		slow := r.Start(b, api.ExecRequest{Command: "echo 3 > /f; sleep 5"})
		hibernate(r, b)
		_, err := r.Branches.ChangeState(r.Ctx, b, branch.Resume)
		Must(t, err)
		res, err := r.Follow(b, slow)
		Must(t, err)
		Equal(t, "after a sleep in the middle of the command", pick(b).From, asleep)

		failed := failedStep(r, b, "echo 4 > /f")
		Equal(t, "after a rollback", pick(b).From, res.CommitID)
		Equal(t, "its warnings", len(pick(b).Warnings), 1)
		Equal(t, "the failure", pick(b+"^").To, failed)
	})
}

func TestADiffOfTheLastCommitAndTheBranchShowsWhatIsUncommitted(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Start(b, api.ExecRequest{Command: "echo 1 > /f; sleep 1000"})
		last := r.Show(b).Head
		pair, err := r.History.PickPair(r.Ctx, b, b+"~0")
		Must(t, err)
		Equal(t, "from", pair.From, last)
		Equal(t, "to", r.Cat(pair.To, "/f"), "1")
	})
}
