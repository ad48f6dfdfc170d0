package runner_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// counter returns a line that appends a number to /count each second, and prints it.
func counter(seconds int) string {
	var statements []string
	for i := range seconds {
		statements = append(statements, fmt.Sprintf("echo %d >> /count; echo %d; sleep 1", i, i))
	}
	return strings.Join(statements, "; ")
}

func numbers(count int) (text string) {
	for i := range count {
		text += fmt.Sprintln(i)
	}
	return text
}

func TestACrashLosesAtMost30SecondsAndTheCommandGoesOn(t *testing.T) {
	for _, seconds := range []int{31, 44, 59, 600} {
		Run(t, func(t *testing.T, r *Rig) {
			b := r.NewBranch()
			exec := r.Start(b, Line(counter(seconds+10)))
			time.Sleep(time.Duration(seconds) * time.Second)
			Equal(t, "the log before the crash", r.Kinds(b), "spawn")
			_, err := r.Streams.Output(r.Ctx, b)
			Must(t, err)

			r = r.Crash()
			if kept := len(strings.Fields(r.Cat(b, "/count"))); kept < seconds-30 {
				t.Errorf("%d of %d seconds are kept", kept, seconds)
			}
			Equal(t, "the exec", r.State(b, exec), api.ExecRunning)
			res, err := r.Follow(b, exec)
			Must(t, err)
			Equal(t, "its output", res.Output, numbers(seconds+10))
			Equal(t, "its effects", r.Cat(b, "/count")+"\n", numbers(seconds+10))
		})
	}
}

func TestACallerRidesOutTheLossOfAVMAndSeesNothingTwice(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, wait := r.Begin(b, Line(counter(100)))
		for range 2 {
			time.Sleep(40 * time.Second)
			r.Host.VM(b).Die()
		}
		res, err := wait()
		Must(t, err)
		Equal(t, "its output", res.Output, numbers(100))
		Equal(t, "the log", r.Kinds(b), "spawn checkpoint checkpoint exec")
	})
}

func TestAnOpenShellAndABackgroundProgramOutliveACrash(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		typed, left := r.NewBranch(), r.NewBranch()
		sh := r.Start(typed, Shell)
		r.Sh(left, "(sleep 500, echo late > /f, sleep 9000) &")
		time.Sleep(500 * time.Second)
		Must(t, r.Execs.WriteInput(r.Ctx, typed, sh, 0, []byte("echo kept > /f\n")))
		time.Sleep(30 * time.Second)
		Must(t, r.Execs.WriteInput(r.Ctx, typed, sh, 15, []byte("true\n")))

		r = r.Crash()
		Equal(t, "the background program's file", r.Cat(left, "/f"), "late")
		Must(t, r.Execs.WriteInput(r.Ctx, typed, sh, 20, []byte("cat /f; exit 0\n")))
		res, err := r.Follow(typed, sh)
		Must(t, err)
		Equal(t, "the shell", res.Output, "kept\n")
	})
}

func TestRecoveryPointsCostAnIdleMachineNothing(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		alone, waits, prompts := r.NewBranch(), r.NewBranch(), r.NewBranch()
		r.Sh(alone, "echo one > /f")
		r.Sh(waits, "(sleep 100000) &")
		r.Start(prompts, Shell)
		time.Sleep(time.Minute)
		var pauses atomic.Int64
		r.Host.SetHook(func(Op, string) error {
			pauses.Add(1)
			return nil
		})
		stored := r.Home.Files.Size()
		time.Sleep(time.Hour)
		Equal(t, "pauses", pauses.Load(), 0)
		Equal(t, "stored bytes", r.Home.Files.Size(), stored)
	})
}

func TestRecoveryPointsDoNotPileUpAndOutliveCollections(t *testing.T) {
	const sweepBytes = 16 << 10
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		before := r.Home.Files.Size()
		exec := r.Start(b, Line("echo work > /f; sleep 7200"))
		time.Sleep(time.Hour)
		if grown := r.Home.Files.Size() - before; grown > 3*sweepBytes {
			t.Errorf("the store grew by %d bytes", grown)
		}
		r.Ask(b, branch.Suspend)
		time.Sleep(time.Minute)
		_, err := r.Collector.Collect(r.Ctx)
		Must(t, err)

		r = r.Crash()
		r.Ask(b, branch.Resume)
		began := time.Now()
		_, err = r.Follow(b, exec)
		Must(t, err)
		Equal(t, "minutes that were left", time.Since(began).Round(time.Minute), time.Hour)
		Equal(t, "the file", r.Cat(b, "/f"), "work")
	}, func(cfg *engine.Config) { cfg.SweepBytes = sweepBytes })
}

func TestACommandThatWasNotSavedIsInterruptedAndNeverRuns(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		exec := r.Start(b, Line("sleep 5; echo ran > /f"))
		r = r.Crash()
		_, err := r.Follow(b, exec)
		WantCode(t, "the command", err, api.CodeInterrupted)
		Equal(t, "its effect", r.Sh(b, "sleep 60; cat /f"), "")
	})
}

func TestACommandThatLostInputIsInterruptedAndKilledInEveryCopy(t *testing.T) {
	for name, lose := range map[string]func(r *Rig, b string) *Rig{
		"a crash": func(r *Rig, _ string) *Rig { return r.Crash() },
		"a lost VM": func(r *Rig, b string) *Rig {
			r.Host.VM(b).Die()
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				b := r.NewBranch()
				whole := r.Start(b, api.ExecRequest{Command: "cat > /whole", Stdin: true})
				cut := r.Start(b, api.ExecRequest{Command: "sleep 100; echo ran > /f; cat", Stdin: true})
				TypeLine(r, b, whole, "one")
				time.Sleep(20 * time.Second)
				TypeLine(r, b, cut, "lost")

				r = lose(r, b)
				_, err := r.Follow(b, cut)
				WantCode(t, "the command that lost input", err, api.CodeInterrupted)
				for _, id := range []string{r.ForkOf(b + "~0"), b} {
					TypeLine(r, id, whole, "two")
					Must(t, r.Execs.CloseInput(r.Ctx, id, whole))
					Equal(t, "the files", r.Sh(id, "sleep 200; cat /whole; cat /f"), "one\ntwo")
				}
			})
		})
	}
}

func TestInputThatCannotBeRecordedIsNotConfirmed(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		exec := r.Start(b, api.ExecRequest{Command: "cat > /f; sleep 100", Stdin: true})
		time.Sleep(20 * time.Second)
		mend := r.FailWrites()
		Equal(t, "the input is confirmed", r.Execs.WriteInput(r.Ctx, b, exec, 0, []byte("once")) == nil, false)
		Equal(t, "its end is confirmed", r.Execs.CloseInput(r.Ctx, b, exec) == nil, false)
		mend()
		Must(t, r.Execs.CloseInput(r.Ctx, b, exec))
		Equal(t, "the file", r.Sh(b, "cat /f"), "once")
	})
}

func TestACommandThatKeepsCrashingItsGuestIsGivenUp(t *testing.T) {
	for _, fault := range []string{"panic", "hang"} {
		Run(t, func(t *testing.T, r *Rig) {
			b := r.NewBranch()
			_, err := r.Do(b, Line("echo work > /f; sleep 20; "+fault))
			WantCode(t, fault, err, api.CodeVMFailed)
			Equal(t, "the branch works on", r.Sh(b, "sleep 100; cat /f"), "work")
		})
	}
}

func TestARecoveryThatCannotBeWrittenLosesNothing(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		exec := r.Start(b, Line("echo work > /f; sleep 100"))
		time.Sleep(20 * time.Second)
		mend := r.FailWrites()
		r.Host.VM(b).Die()
		time.Sleep(time.Minute)
		mend()
		Equal(t, "the file", r.Cat(b, "/f"), "work")
		_, err := r.Follow(b, exec)
		Must(t, err)
	})
}

func TestAWakeThatFailsLeavesNoExecRunningForGood(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		exec := r.Start(b, Line("sleep 100"))
		_, err := r.Branches.Commit(r.Ctx, b, api.CommitRequest{})
		Must(t, err)
		r = r.Crash()
		r.Host.SetHook(func(Op, string) error { return errors.New("the VMM does not start") })
		if _, err = r.Branches.ChangeState(r.Ctx, b, branch.Resume); err == nil {
			t.Error("the wake did not fail")
		}
		r.Host.SetHook(nil)
		r.Sh(b, "sleep 200")
		running, err := r.Execs.List(r.Ctx, b, api.ExecRunning)
		Must(t, err)
		Equal(t, "running execs", len(running), 0)
		Equal(t, "the exec", r.State(b, exec), api.ExecDone)
	})
}

func TestAFailedReadStrandsNoResult(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		first := r.Start(b, Line("sleep 1"))
		r.SQL(`ALTER TABLE execs RENAME TO away`)
		time.Sleep(2 * time.Second)
		r.SQL(`ALTER TABLE away RENAME TO execs`)
		second := r.Start(b, Line("true"))
		time.Sleep(10 * time.Second)
		Equal(t, "the command whose commit failed", r.State(b, first), api.ExecFailed)
		Equal(t, "the next", r.State(b, second), api.ExecDone)
	})
}

func TestAnOpenTransferKeepsGettingRecoveryPoints(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		defer r.Host.VM(b).Link().BeginWork()() // as an SFTP session does, whose server is part of the agent
		time.Sleep(time.Minute)
		points := 0
		r.Host.SetHook(func(op Op, _ string) error {
			if op == OpCapture {
				points++
			}
			return nil
		})
		time.Sleep(time.Minute)
		r.Host.VM(b).Kill()
		Equal(t, "at least three points in a minute", points >= 3, true)
	})
}

func TestACommandThatAReleaseInterruptedNeverRunsOn(t *testing.T) {
	for _, before := range []branch.Verb{branch.Resume, branch.Hibernate} {
		Run(t, func(t *testing.T, r *Rig) {
			b := r.NewBranch()
			r.Start(b, Line("echo before > /f; sleep 100; echo after > /f"))
			r.Ask(b, before)
			r.Ask(b, branch.Release)
			Equal(t, "a fork of its head", r.Sh(r.ForkOf(r.Show(b).Head), "sleep 200; cat /f"), "before")
		})
	}
}
