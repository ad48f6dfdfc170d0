package boot_test

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

// sleepWithUnsyncedFile returns a hibernated branch that has the files /synced and /unsynced.
func sleepWithUnsyncedFile(r *Rig) string {
	b := r.NewBranch()
	r.Sh(b, "echo disk > /synced; sync; echo memory > /unsynced")
	r.Ask(b, branch.Hibernate)
	return b
}

func TestACommitWhoseMemoryCannotBeLoadedIsReadFromItsDiskWithAWarning(t *testing.T) {
	host := &watchedHost{}
	Run(t, func(t *testing.T, r *Rig) {
		b := sleepWithUnsyncedFile(r)
		var warning string
		files := r.Files.OfCommit(b, func(text string) { warning = text })
		var text strings.Builder
		Must(t, files.ReadFile(r.Ctx, "/unsynced", &text))
		Equal(t, "the warning while the memory loads", warning, "")

		host.cannotLoad.Store(true)
		Must(t, files.ReadFile(r.Ctx, "/synced", &text))
		Equal(t, "both reads", text.String(), "memory\ndisk\n")
		Equal(t, "the warning says what is missing", strings.Contains(warning, "without unsynced writes"), true)
		faulttest.WantRefusal(t, files.ReadFile(r.Ctx, "/unsynced", &text), api.CodeNotFound, "read from its disk")
		Equal(t, "VMs that are left", len(r.Host.Live()), 0)
		Equal(t, "machines that the org counts", r.Machines(), 0)
	}, host.install)
}

func TestACommitIsReadWhileTheOrgsQuotaOfMachinesIsUsedUp(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := sleepWithUnsyncedFile(r)
		_, err := r.Engine.Orgs.Update(r.Ctx, r.ID, api.OrgSettings{MemoryBytes: new(int64(1))})
		Must(t, err)
		Equal(t, "the file", r.Cat(b, "/unsynced"), "memory")
		Equal(t, "the state", r.Show(b).State, api.StateHibernated)
	})
}

func TestAColdForkLosesUnsyncedWritesOnlyIfItsCallerAllowsThat(t *testing.T) {
	host := &watchedHost{}
	Run(t, func(t *testing.T, r *Rig) {
		b := sleepWithUnsyncedFile(r)
		// Only the commit's memory is refused. The fork's own is made by this host.
		forkCold := func(allowLoss bool) ([]api.Branch, error) {
			host.cannotLoad.Store(true)
			r.Host.SetHook(func(Op, string) error {
				host.cannotLoad.Store(false)
				return nil
			})
			return r.Creator.Fork(r.Ctx, api.ForkRequest{Ref: b, Count: 2, ForkOptions: api.ForkOptions{Cold: true, AllowDataLoss: allowLoss}})
		}
		_, err := forkCold(false)
		WantCode(t, "a cold fork", err, api.CodeDataLoss)

		before := host.boots.Load()
		forks, err := forkCold(true)
		Must(t, err)
		Equal(t, "boots for two forks", host.boots.Load()-before, 1)
		Equal(t, "a fork's files", r.Sh(forks[1].ID, "cat /synced; cat /unsynced"), "disk")
		Equal(t, "the commit's own file", r.Cat(b, "/unsynced"), "memory")
	}, host.install)
}

func TestAColdForkWhoseCopyDiesLosesNothingUnasked(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := sleepWithUnsyncedFile(r)
		// forkCold has the first VM, which is the copy that syncs the disk, fail with a code.
		forkCold := func(code api.Code, allowLoss bool) error {
			r.Host.SetHook(func(Op, string) error {
				r.Host.SetHook(nil)
				return api.Errorf(code, "the copy does not start")
			})
			_, err := r.Creator.Fork(r.Ctx, api.ForkRequest{Ref: b, ForkOptions: api.ForkOptions{Cold: true, AllowDataLoss: allowLoss}})
			return err
		}
		WantCode(t, "a copy that dies", forkCold(api.CodeVMFailed, false), api.CodeDataLoss)
		WantCode(t, "a full disk, which is no reason for a loss", forkCold(api.CodeDiskFull, true), api.CodeDiskFull)
	})
}
