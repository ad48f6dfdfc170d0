package runner_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func TestAPoweroffKeepsTheDiskAndTheNextUseBoots(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, err := r.Do(b, Line("echo work > /f; echo gone > /dev/shm/f; poweroff -f"))
		WantCode(t, "the command", err, api.CodeInterrupted)
		time.Sleep(time.Minute)
		Equal(t, "VMs", len(r.Host.Live()), 0)
		Equal(t, "the log", r.Kinds(b), "spawn boot")
		Equal(t, "the commit", r.Cat(b, "/f"), "work")

		var file bytes.Buffer
		Must(t, r.Exporter.Export(r.Ctx, b, &file, func(string) {}))
		r = r.Crash()
		imported, err := r.Importer.Import(r.Ctx, "", &file)
		Must(t, err)
		for _, id := range []string{r.ForkOf(b), imported.ID, b} {
			Equal(t, "the files", r.Sh(id, "cat /f; cat /dev/shm/f"), "work")
		}
	})
}

func TestARebootOutlivesACrashInItsBoot(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Host.SetHook(func(op Op, _ string) error {
			if op == OpStart {
				time.Sleep(time.Minute)
			}
			return nil
		})
		r.Start(b, Line("echo work > /f; reboot -f"))
		time.Sleep(time.Second)
		r = r.Crash()
		Equal(t, "the file", r.Sh(b, "cat /f"), "work")

		_, err := r.Do(b, Line("reboot -f"))
		WantCode(t, "the command", err, api.CodeInterrupted)
		time.Sleep(time.Second)
		Equal(t, "it comes up by itself", r.Show(b).State, api.StateRunning)
	})
}

// Until the poweroff is recorded, a crash would bring back the recovery point, where the command still runs.
func TestAPoweroffInterruptsACommandOnlyOnceItIsRecorded(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		exec := r.Start(b, Line("sleep 100"))
		time.Sleep(20 * time.Second)
		mend := r.FailWrites()
		r.Host.VM(b).PowerOff()
		time.Sleep(time.Second)
		Equal(t, "before it is recorded", r.State(b, exec), api.ExecRunning)
		mend()
		_, err := r.Follow(b, exec)
		WantCode(t, "afterwards", err, api.CodeInterrupted)
	})
}

func TestADiskThatDoesNotBootIsUndoneAndStaysInTheHistory(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, err := r.Do(b, Line("echo before > /f; sleep 60; echo after > /f; echo > /unbootable; reboot -f"))
		WantCode(t, "the command", err, api.CodeInterrupted)
		time.Sleep(time.Minute)
		if reason := r.Show(b).Reason; !strings.Contains(reason, "does not boot") || !strings.Contains(reason, "panicked") {
			t.Errorf("the reason is %q", reason)
		}
		Equal(t, "the log", r.Kinds(b), "spawn checkpoint boot rollback")
		Equal(t, "the file", r.Sh(b, "cat /f"), "before")
	})
}
