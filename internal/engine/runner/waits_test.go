package runner_test

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// took returns how long do takes on the fake clock.
func took(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

func within(t *testing.T, what string, limit time.Duration, do func()) {
	t.Helper()
	if d := took(do); d > limit {
		t.Errorf("%s took %v, and the limit is %v", what, d, limit)
	}
}

func timed(command string, limit time.Duration) api.ExecRequest {
	return api.ExecRequest{Command: command, TimeoutMS: limit.Milliseconds()}
}

func TestTheHostEnforcesATimeout(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		for command, limit := range map[string]time.Duration{"sleep 1000": 3100 * time.Millisecond, "stick": 30 * time.Second} {
			within(t, command, limit, func() {
				res, err := r.Do(b, timed(command, 3*time.Second))
				Must(t, err)
				Equal(t, command, fmt.Sprint(*res.ExitCode, res.TimedOut), "124 true")
			})
		}
		r.Sh(b, "echo work > /f")
		within(t, "a guest that hangs", 50*time.Second, func() {
			_, err := r.Do(b, timed("sleep 19; hang", 20*time.Second))
			WantCode(t, "a guest that hangs", err, api.CodeVMFailed)
		})
		time.Sleep(time.Minute)
		Equal(t, "the branch works on", r.Sh(b, "sleep 100; cat /f"), "work")
	})
}

func TestATimeoutCountsOnlyWhileTheMachineRuns(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		exec := r.Start(b, timed("sleep 1000", 10*time.Second))
		for _, pause := range []branch.Verb{branch.Suspend, branch.Hibernate} {
			time.Sleep(3 * time.Second)
			r.Ask(b, pause)
			time.Sleep(time.Hour)
			r.Ask(b, branch.Resume)
		}
		left := took(func() {
			res, err := r.Follow(b, exec)
			Must(t, err)
			Equal(t, "timed out", res.TimedOut, true)
		})
		Equal(t, "the time that was left", left.Round(time.Second), 4*time.Second)
	})
}

func TestEveryCallerOfAHungGuestGetsATypedError(t *testing.T) {
	for name, call := range map[string]func(r *Rig, b string) error{
		"exec": func(r *Rig, b string) error {
			_, err := r.Do(b, Line("true"))
			return err
		},
		"read": func(r *Rig, b string) error { return r.Files.OfBranch(b, nil).ReadFile(r.Ctx, "/f", io.Discard) },
		"dial": func(r *Rig, b string) error {
			_, err := r.Tunnels.Dial(r.Ctx, b, "", 80)
			return err
		},
		"resize": func(r *Rig, b string) error {
			_, err := r.Branches.Resize(r.Ctx, b, api.ResizeRequest{VCPU: 2})
			return err
		},
		"fork": func(r *Rig, b string) error {
			_, err := r.Creator.Fork(r.Ctx, api.ForkRequest{Ref: b})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				b := r.NewBranch()
				r.Sh(b, "echo work > /f; (sleep 1000) &")
				r.Host.VM(b).Hang()
				within(t, name, 70*time.Second, func() {
					WantCode(t, name, call(r, b), api.CodeVMFailed)
				})
				Equal(t, "the branch works on", r.Sh(b, "cat /f"), "work")
			})
		})
	}
}

// hangAfterAnHour returns a branch whose guest has just hung, in a command that wrote /f an hour before.
func hangAfterAnHour(r *Rig) string {
	b := r.NewBranch()
	r.Start(b, Line("echo work > /f; sleep 100000"))
	time.Sleep(time.Hour)
	r.Host.VM(b).Hang()
	return b
}

func TestAHungGuestNeverReplacesWhatWasSaved(t *testing.T) {
	for name, call := range map[string]func(r *Rig, b string) error{
		"hibernate": func(r *Rig, b string) error {
			_, err := r.Branches.ChangeState(r.Ctx, b, branch.Hibernate)
			return err
		},
		"suspend": func(r *Rig, b string) error {
			_, err := r.Branches.ChangeState(r.Ctx, b, branch.Suspend)
			return err
		},
		"commit": func(r *Rig, b string) error {
			_, err := r.Branches.Commit(r.Ctx, b, api.CommitRequest{})
			return err
		},
		"a command with a rollback": func(r *Rig, b string) error {
			_, err := r.Do(b, undoable("true"))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				b := hangAfterAnHour(r)
				within(t, name, 70*time.Second, func() { WantCode(t, name, call(r, b), api.CodeVMFailed) })
				Equal(t, "the branch works on", r.Sh(b, "cat /f"), "work")
			})
		})
	}
}

func TestAGuestThatWasStoppedWhileHungHoldsUpNobodyAndRecovers(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		healthy := r.NewBranch()
		b := hangAfterAnHour(r)
		r = r.Restart()
		wait := Later(func() (Result, error) { return r.Do(b, Line("true")) })
		time.Sleep(time.Second)
		limit := time.Second
		if runtime.GOMAXPROCS(0) == 1 {
			// The hung guest has the only turn to wake, for two seconds from the start of its wake.
			limit += 100 * time.Millisecond
		}
		within(t, "another branch", limit, func() { r.Sh(healthy, "true") })
		within(t, "a stop during the wake", 6*time.Second, func() { r = r.Restart() })
		_, err := wait()
		WantCode(t, "the wake that the stop met", err, api.CodeUnavailable)
		Equal(t, "a read of its disk", r.Cat(b, "/absent"), "")

		_, err = r.Do(b, Line("true"))
		WantCode(t, "the next wake", err, api.CodeVMFailed)
		Equal(t, "the hung machine is undone", r.Kinds(b), "spawn checkpoint hibernate rollback")
		Equal(t, "the branch works on", r.Sh(b, "cat /f"), "work")
	})
}

func TestAStopDoesNotWaitForAHungGuest(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "true")
		r.Host.VM(b).Hang()
		var waits []func() (api.Branch, error)
		for range 3 {
			waits = append(waits, Later(func() (api.Branch, error) { return r.Branches.Resize(r.Ctx, b, api.ResizeRequest{VCPU: 2}) }))
		}
		time.Sleep(time.Second)
		within(t, "the stop", 9*time.Second, func() { Must(t, r.Engine.Stop(r.Ctx)) })
		for _, wait := range waits {
			_, err := wait()
			WantCode(t, "a resize", err, api.CodeUnavailable)
		}
	})
}

func TestAStopDoesNotWaitForTheReleaseOfAHungGuest(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Start(b, Line("sleep 1000"))
		time.Sleep(time.Second)
		r.Host.VM(b).Hang()
		Later(func() (api.Commit, error) { return r.Branches.Commit(r.Ctx, b, api.CommitRequest{}) })
		time.Sleep(time.Second)
		released := Later(func() (api.Branch, error) { return r.Branches.ChangeState(r.Ctx, b, branch.Release) })
		time.Sleep(time.Second)
		within(t, "the stop", 2*branch.DrainPatience+time.Second, func() { Must(t, r.Engine.Stop(r.Ctx)) })
		_, err := released()
		Must(t, err)
	})
}

func TestATransferWakesABranchThatIsSuspendedUnderIt(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		content, send := io.Pipe()
		wait := Later(func() (api.Commit, error) { return r.Files.OfBranch(b, nil).WriteFile(r.Ctx, "/f", -1, content) })
		time.Sleep(time.Second)
		r.Ask(b, branch.Suspend)
		_, err := io.WriteString(send, "work")
		Must(t, err)
		Must(t, send.Close())
		_, err = wait()
		Must(t, err)
		Equal(t, "the file", r.Cat(b, "/f"), "work")
	})
}

func TestAWaiterDoesNotWakeASuspendedBranchWhoseVMIsLost(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, wait := r.Begin(b, Line("sleep 1000"))
		time.Sleep(time.Minute)
		r.Ask(b, branch.Suspend)
		r.Host.VM(b).Die()
		_, err := wait()
		WantCode(t, "the wait", err, api.CodeBranchHibernated)
		Equal(t, "VMs", len(r.Host.Live()), 0)
	})
}

func TestAStopKeepsEverySpawnThatSucceeded(t *testing.T) {
	for delay := time.Duration(0); delay < 3*time.Millisecond; delay += 250 * time.Microsecond {
		Run(t, func(t *testing.T, r *Rig) {
			r.NewBranch() // which boots the image
			wait := Later(func() (api.Branch, error) { return r.Creator.Spawn(r.Ctx, api.SpawnRequest{}) })
			time.Sleep(delay)
			Must(t, r.Engine.Stop(r.Ctx))
			if b, err := wait(); err != nil {
				WantCode(t, "the spawn", err, api.CodeUnavailable)
			} else {
				Equal(t, "the branch", r.Show(b.ID).State, api.StateHibernated)
			}
		})
	}
}

func TestACallerWhoseBranchIsPutToSleepIsTold(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		exec, wait := r.Begin(b, api.ExecRequest{Command: "echo before; sleep 100; echo after", Stdin: true})
		Must(t, r.Execs.CloseInput(r.Ctx, b, exec))
		reader, waitForReader := r.Begin(b, api.ExecRequest{Command: "cat", Stdin: true})
		var notices []string
		sh := r.Start(b, Shell)
		out, err := r.Streams.ExecOutput(r.Ctx, b, sh)
		Must(t, err)
		defer out.Close()
		out.Notice = func(text string) { notices = append(notices, text) }
		waitForShell := Later(func() (*api.Exec, error) { return out.Stream(r.Ctx, 0, true, func([]api.Frame) error { return nil }) })
		for _, verb := range []branch.Verb{branch.Suspend, branch.Hibernate} {
			time.Sleep(time.Second)
			r.Ask(b, verb)
		}
		res, err := wait()
		WantCode(t, "the wait", err, api.CodeBranchHibernated)
		Equal(t, "its output so far", res.Output, "before\n")
		time.Sleep(time.Second)

		TypeLine(r, b, sh, "exit 0")
		_, err = waitForShell()
		Must(t, err)
		Equal(t, "what the terminal was told", fmt.Sprint(len(notices), strings.Contains(notices[1], "next key")), "2 true")
		res, err = r.Follow(b, exec)
		Must(t, err)
		Equal(t, "the command", res.Output, "before\nafter\n")
		Must(t, r.Execs.CloseInput(r.Ctx, b, reader))
		_, err = waitForReader() // its input could have woken the branch, so it has waited
		Must(t, err)
	})
}

func TestAStopThatFailsLeavesNoCallerWaiting(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b, stuck := r.NewBranch(), r.NewBranch()
		_, wait := r.Begin(b, Line("sleep 100"))
		r.Host.SetHook(func(op Op, hostname string) error {
			time.Sleep(time.Millisecond)
			if op == OpStore && hostname == stuck {
				return syscall.ENOSPC
			}
			return nil
		})
		if r.Engine.Stop(r.Ctx) == nil {
			t.Fatal("the stop did not fail")
		}
		_, err := wait()
		Must(t, err)
	})
}
