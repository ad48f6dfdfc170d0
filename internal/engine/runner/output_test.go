package runner_test

import (
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func TestAReplayShowsTheStepThatARefStandsFor(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo first; (sleep 100000) &")
		time.Sleep(time.Second)
		r.Cat(b, "/f")
		checkpoint := r.Show(b).Head
		r.Sh(b, "echo second")
		r.Ask(b, branch.Hibernate)
		Equal(t, "before the last step", PrintedBy(r, b+"~1"), "first\n")
		Equal(t, "a sleep", PrintedBy(r, b+"~0"), "second\n")
		Equal(t, "a checkpoint by its id", PrintedBy(r, checkpoint), "")

		_, err := r.Do(b, api.ExecRequest{Command: "echo third; exit 1", RollbackOnFailure: true})
		Must(t, err)
		Equal(t, "a rollback", PrintedBy(r, b+"~0"), "third\n")
	})
}
