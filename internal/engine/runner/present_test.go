package runner_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func TestABranchsNameMeansItsMachineAsItIsNow(t *testing.T) {
	for name, take := range map[string]func(r *Rig, b string) (ref string){
		"cat":                 func(_ *Rig, b string) string { return b },
		"fork":                func(r *Rig, b string) string { return r.ForkOf(b) + "~0" },
		"fork of its sandbox": func(r *Rig, b string) string { return r.ForkOf(r.Show(b).SandboxID) + "~0" },
		"restore": func(r *Rig, b string) string {
			restored, err := r.Creator.Restore(r.Ctx, api.RestoreRequest{Ref: b})
			Must(r.T, err)
			return restored.Head
		},
		"tag": func(r *Rig, b string) string {
			tag, err := r.Commits.Tag(r.Ctx, api.TagRequest{Name: "v1", Ref: b})
			Must(r.T, err)
			return tag.Commit
		},
		"export": func(r *Rig, b string) string {
			var file bytes.Buffer
			Must(r.T, r.Exporter.Export(r.Ctx, b, &file, func(string) {}))
			imported, err := r.Importer.Import(r.Ctx, "", &file)
			Must(r.T, err)
			return imported.Head
		},
		"release": func(r *Rig, b string) string {
			r.Ask(b, branch.Release)
			return r.Show(b).Head
		},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				b := r.NewBranch()
				r.Start(b, Line("echo work > /f; sleep 1000"))
				time.Sleep(time.Second)
				Equal(t, "the last commit", r.Cat(b+"~0", "/f"), "")
				Equal(t, "the file", r.Cat(take(r, b), "/f"), "work")
			})
		})
	}
}

func TestNoCheckpointIsMadeWhenNothingCanHaveRun(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.ForkOf(b)
		r.Sh(b, "echo one > /f")
		Must(t, r.Files.OfBranch(b, nil).ReadFile(r.Ctx, "/f", io.Discard))
		_, err := r.Files.OfBranch(b, nil).WriteFile(r.Ctx, "/g", -1, strings.NewReader("two"))
		Must(t, err)
		time.Sleep(time.Hour)
		r.ForkOf(b)
		Equal(t, "of an idle machine", r.Kinds(b), "spawn exec files")

		r.Sh(b, "(sleep 1000) &")
		r.Ask(b, branch.Suspend)
		r.ForkOf(b)
		r.ForkOf(b)
		Equal(t, "of a suspended machine, once", r.Kinds(b), "spawn exec files exec checkpoint")
		Equal(t, "its state", r.Show(b).State, api.StateSuspended)

		r.Ask(b, branch.Hibernate)
		r.ForkOf(b)
		Equal(t, "of a hibernated one", r.Kinds(b), "spawn exec files exec checkpoint hibernate")
		Equal(t, "its state", r.Show(b).State, api.StateHibernated)
	})
}

func TestAClosedTerminalIsCommittedAndLetsItsBranchSleep(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, err := r.Branches.Update(r.Ctx, b, api.Policies{IdleMS: new(int64(60_000))})
		Must(t, err)
		sh := r.Start(b, Shell)
		closeWindow := watchTerminal(r, b, sh)
		TypeLine(r, b, sh, "echo work > /f")
		time.Sleep(time.Hour)
		Equal(t, "with the terminal open", r.Show(b).State, api.StateRunning)

		closeWindow()
		time.Sleep(3 * time.Second)
		Equal(t, "the last commit", r.Cat(b+"~0", "/f"), "work")
		Equal(t, "it is a step", r.Kinds(b), "spawn manual")
		time.Sleep(2 * time.Minute)
		Equal(t, "with the terminal closed", r.Show(b).State, api.StateHibernated)

		TypeLine(r, b, sh, "cat /f; exit 0")
		res, err := r.Follow(b, sh)
		Must(t, err)
		Equal(t, "the shell, taken up again", res.Output, "work\n")
	})
}

func TestAReleaseWorksWhenItsLastCommitFails(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Start(b, Line("echo saved > /f; sleep 20; echo later > /f; sleep 1000"))
		time.Sleep(21 * time.Second)
		r.Host.SetHook(func(op Op, hostname string) error {
			if op == OpStore && hostname == b {
				return syscall.ENOSPC
			}
			return nil
		})
		_, err := r.Creator.Fork(r.Ctx, api.ForkRequest{Ref: b})
		WantCode(t, "a fork, which must not miss the work", err, api.CodeDiskFull)
		r.Ask(b, branch.Release)
		Equal(t, "the head has the recovery point", r.Cat(r.Show(b).Head, "/f"), "saved")
	})
}

func TestTheMachineBeforeAStepHasTheWorkThatWasUncommitted(t *testing.T) {
	works := map[string]func(r *Rig, b string){
		"a shell": func(r *Rig, b string) { TypeLine(r, b, r.Start(b, Shell), "echo work > /f") },
		"a program in the background": func(r *Rig, b string) {
			r.Sh(b, "(sleep 10, echo work > /f) &")
			time.Sleep(time.Minute)
		},
	}
	steps := map[string]func(r *Rig, b string) error{
		"exec": func(r *Rig, b string) error {
			_, err := r.Do(b, Line("rm /f"))
			return err
		},
		"files rm": func(r *Rig, b string) error {
			_, err := r.Files.OfBranch(b, nil).RemoveFile(r.Ctx, "/f", false)
			return err
		},
		"race": func(r *Rig, b string) error {
			_, err := race(r, b, "rm /f")()
			return err
		},
		"resize": func(r *Rig, b string) error {
			_, err := r.Branches.Resize(r.Ctx, b, api.ResizeRequest{VCPU: 2})
			return err
		},
	}
	for workName, work := range works {
		for stepName, step := range steps {
			Run(t, func(t *testing.T, r *Rig) {
				b := r.NewBranch()
				work(r, b)
				time.Sleep(time.Second)
				Must(t, step(r, b))
				Equal(t, workName+" before "+stepName, r.Cat(b+"~1", "/f"), "work")
			})
		}
	}
}

func TestWhatWasTypedIsOneStepWhateverCheckpointsCameMeanwhile(t *testing.T) {
	for _, meanwhile := range []branch.Verb{branch.UpdateHead, branch.Hibernate} {
		Run(t, func(t *testing.T, r *Rig) {
			b := r.NewBranch()
			r.Sh(b, "echo precious > /f")
			sh := r.Start(b, Shell)
			closeWindow := watchTerminal(r, b, sh)
			TypeLine(r, b, sh, "rm /f")
			time.Sleep(time.Second)
			r.Ask(b, meanwhile)
			r.Ask(b, branch.Resume)
			time.Sleep(time.Second)
			closeWindow()
			time.Sleep(3 * time.Second)
			Equal(t, "before the typing", r.Cat(b+"~1", "/f"), "precious")
		})
	}
}

// watchTerminal follows a command, as an open window does, until closeWindow.
func watchTerminal(r *Rig, b, exec string) (closeWindow func()) {
	window := *r
	var cancel context.CancelFunc
	window.Ctx, cancel = context.WithCancel(r.Ctx)
	wait := Later(func() (Result, error) { return window.Follow(b, exec) })
	return func() {
		cancel()
		_, err := wait()
		Equal(r.T, "the wait", err, context.Canceled)
	}
}
