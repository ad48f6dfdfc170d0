package engine_test

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func TestABranchCommitsSleepsForksAndOutlivesItsDaemon(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo one > /dev/shm/note")
		slow := r.Start(b, api.ExecRequest{Command: "sleep 60; cat /dev/shm/note"})
		_, err := r.Branches.ChangeState(r.Ctx, b, branch.Hibernate)
		Must(t, err)
		Equal(t, "VMs of a hibernated branch", len(r.Host.Live()), 0)
		Equal(t, "commits", r.Kinds(b), "spawn exec hibernate")

		fork := r.ForkOf(b)
		r.Sh(fork, "echo two > /dev/shm/note")
		r = r.Restart()
		res, err := r.Follow(fork, slow)
		Must(t, err)
		Equal(t, "the command in the fork", res.Output, "two\n")

		r = r.Crash()
		Equal(t, "the first branch", r.Sh(b, "cat /dev/shm/note"), "one")
	})
}
