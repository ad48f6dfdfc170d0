package runner_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func undoable(command string) api.ExecRequest {
	return api.ExecRequest{Command: command, RollbackOnFailure: true}
}

// otherWork has each way in which a second caller can use a branch. Each starts before the call that
// would go back, and has done its work 5 seconds into that call.
var otherWork = map[string]func(r *Rig, b string) (meanwhile func()){
	"a command": func(r *Rig, b string) func() { return func() { r.Sh(b, "echo work > /other") } },
	"a command that still runs": func(r *Rig, b string) func() {
		return func() { r.Start(b, Line("echo work > /other; sleep 1000")) }
	},
	"an earlier command that ends": func(r *Rig, b string) func() {
		r.Start(b, Line("sleep 3; echo work > /other"))
		return func() {}
	},
	"an earlier command that works in silence": func(r *Rig, b string) func() {
		r.Start(b, Line("sleep 3; echo work > /other; sleep 1000"))
		return func() {}
	},
	"a shell": func(r *Rig, b string) func() {
		sh := r.Start(b, Shell)
		return func() { TypeLine(r, b, sh, "echo work > /other") }
	},
	"a write": func(r *Rig, b string) func() {
		return func() {
			_, err := r.Files.OfBranch(b, nil).WriteFile(r.Ctx, "/other", -1, strings.NewReader("work"))
			Must(r.T, err)
		}
	},
	"a command, and then a sleep": func(r *Rig, b string) func() {
		return func() {
			r.Start(b, Line("echo work > /other; sleep 1000"))
			r.Ask(b, branch.Hibernate)
			r.Ask(b, branch.Resume)
		}
	},
}

func race(r *Rig, b string, lines ...string) (wait func() (api.Race, error)) {
	var req api.RaceRequest
	for _, text := range lines {
		req.Commands = append(req.Commands, Line(text))
	}
	return Later(func() (api.Race, error) { return r.History.Race(r.Ctx, b, req) })
}

func TestARollbackNeverUndoesOtherCallersWork(t *testing.T) {
	for name, begin := range otherWork {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				b := r.NewBranch()
				meanwhile := begin(r, b)
				exec := r.Start(b, undoable("echo mine > /mine; sleep 10; false"))
				time.Sleep(time.Second)
				meanwhile()
				res, err := r.Follow(b, exec)
				WantCode(t, "the rollback", err, api.CodeHeadMoved)
				Equal(t, "the exec", fmt.Sprint(res.State, *res.ExitCode, res.RolledBack), "done1 false")
				Equal(t, "the files", r.Cat(b, "/mine")+" "+r.Cat(b, "/other"), "mine work")
			})
		})
	}
}

func TestARaceNeverUndoesOtherCallersWork(t *testing.T) {
	for name, begin := range otherWork {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				b := r.NewBranch()
				meanwhile := begin(r, b)
				wait := race(r, b, "sleep 10; echo won > /mine")
				time.Sleep(time.Second)
				meanwhile()
				_, err := wait()
				WantCode(t, "the race", err, api.CodeHeadMoved)
				Equal(t, "the files", r.Cat(b, "/mine")+" "+r.Cat(b, "/other"), " work")
			})
		})
	}
}

// The recovered machine has not printed yet, so only the log knows of the other command's work.
func TestGoingBackSeesOutputFromBeforeACrash(t *testing.T) {
	// Each loses the VM after 6 seconds, and returns the error of the call that would go back.
	for name, goBack := range map[string]func(r *Rig, b string) error{
		"a race": func(r *Rig, b string) error {
			r.Sh(b, "true")
			wait := race(r, b, "sleep 10")
			time.Sleep(6 * time.Second)
			r.Host.VM(b).Die()
			_, err := wait()
			return err
		},
		"a race on a branch that the crash left asleep": func(r *Rig, b string) error {
			r.Sh(b, "true")
			time.Sleep(6 * time.Second)
			r.Ask(b, branch.Suspend)
			r.Host.VM(b).Die()
			_, err := race(r, b, "sleep 10")()
			return err
		},
		"a rollback": func(r *Rig, b string) error {
			exec := r.Start(b, undoable("sleep 1000"))
			_, err := r.Branches.Commit(r.Ctx, b, api.CommitRequest{})
			Must(r.T, err)
			time.Sleep(6 * time.Second)
			r.Host.VM(b).Die()
			Must(r.T, r.Execs.Signal(r.Ctx, b, exec, "KILL"))
			_, err = r.Follow(b, exec)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				b := r.NewBranch()
				other := r.Start(b, Line("sleep 5; echo once; sleep 100"))
				WantCode(t, "going back", goBack(r, b), api.CodeHeadMoved)
				r.Ask(b, branch.Resume)
				res, err := r.Follow(b, other)
				Must(t, err)
				Equal(t, "the other command's output", res.Output, "once\n")
			})
		})
	}
}

func TestGoingBackSeesOutputBehindAFloodFromBeforeACrash(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, err := r.Files.OfBranch(b, nil).WriteFile(r.Ctx, "/flood", -1, strings.NewReader(strings.Repeat("x", 64<<10)))
		Must(t, err)
		other := r.Start(b, Line("sleep 5; echo once; sleep 100"))
		exec := r.Start(b, undoable("sleep 2; "+strings.Repeat("cat /flood; ", 80)+"sleep 1000"))
		_, err = r.Branches.Commit(r.Ctx, b, api.CommitRequest{})
		Must(t, err)
		time.Sleep(6 * time.Second)
		r.Host.VM(b).Die()
		Must(t, r.Execs.Signal(r.Ctx, b, exec, "KILL"))
		_, err = r.Follow(b, exec)
		WantCode(t, "going back", err, api.CodeHeadMoved)
		res, err := r.Follow(b, other)
		Must(t, err)
		Equal(t, "the other command's output", res.Output, "once\n")
	})
}

func TestOutputThatCannotBeReadAfterACrashCountsAsWork(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Start(b, Line("sleep 5; echo once; sleep 100"))
		r.Sh(b, "true")
		time.Sleep(6 * time.Second)
		r.Ask(b, branch.Suspend)
		r.Host.VM(b).Die()
		time.Sleep(time.Second)
		damaged := 0
		for path, data := range r.Home.Files.Files() {
			if strings.Contains(path, "/output/"+b+"/") {
				data[len(data)-1] ^= 1
				r.Home.Files.Put(path, data)
				damaged++
			}
		}
		Equal(t, "the log's files", damaged, 1)
		_, err := race(r, b, "sleep 10")()
		WantCode(t, "going back", err, api.CodeHeadMoved)
	})
}

func TestGoingBackLeavesAloneWhoeverOnlyWaitsOrReads(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo kept > /f")
		sh, waitForShell := r.Begin(b, Shell)
		_, wait := r.Begin(b, undoable("echo lost > /f; sleep 60; false"))
		time.Sleep(time.Second)
		r.ForkOf(b)
		Must(t, r.Files.OfBranch(b, nil).ReadFile(r.Ctx, "/f", io.Discard))
		res, err := wait()
		Must(t, err)
		Equal(t, "rolled back", res.RolledBack, true)

		_, err = race(r, b, "false", "sleep 1; echo won >> /f")()
		Must(t, err)
		TypeLine(r, b, sh, "cat /f; exit 0")
		res, err = waitForShell()
		Must(t, err)
		Equal(t, "the shell", res.Output, "kept\nwon\n")
	})
}

func TestARollbackBelongsToTheCallThatAskedForIt(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		exec := r.Start(b, undoable("sleep 60; false"))
		_, err := r.Branches.Commit(r.Ctx, b, api.CommitRequest{})
		Must(t, err)
		res, err := r.Follow(r.ForkOf(b), exec)
		Must(t, err)
		Equal(t, "rolled back in a fork", res.RolledBack, false)
	})
	Run(t, func(t *testing.T, r *Rig) {
		quiet, used := r.NewBranch(), r.NewBranch()
		const failure = "echo mine > /mine; sleep 60; false"
		inQuiet, inUsed := r.Start(quiet, undoable(failure)), r.Start(used, undoable(failure))
		time.Sleep(20 * time.Second)
		r = r.Crash()
		r.Sh(used, "echo work > /other")
		_, err := r.Follow(used, inUsed)
		WantCode(t, "after later work", err, api.CodeHeadMoved)
		Equal(t, "the later work", r.Cat(used, "/other"), "work")

		res, err := r.Follow(quiet, inQuiet)
		Must(t, err)
		Equal(t, "rolled back after a crash alone", fmt.Sprint(res.RolledBack, r.Cat(quiet, "/mine")), "true")
	})
}

func TestABranchKeepsItsPlaceWhileItsVMIsReplaced(t *testing.T) {
	for _, req := range []api.ExecRequest{undoable("false"), Line("reboot -f")} {
		Run(t, func(t *testing.T, r *Rig) {
			b, other := r.NewBranch(), r.NewBranch()
			r.Ask(other, branch.Hibernate)
			_, err := r.Engine.Orgs.Update(r.Ctx, api.DefaultOrg, api.OrgSettings{VCPU: new(1)})
			Must(t, err)
			r.Start(b, req)
			for range 200 {
				_, err := r.Branches.ChangeState(r.Ctx, other, branch.Resume)
				WantCode(t, "another branch's wake", err, api.CodeQuotaExceeded)
				time.Sleep(100 * time.Microsecond)
			}
			Equal(t, "the branch", r.Sh(b, "echo runs"), "runs")
		})
	}
}

func TestTheDeathOfAReplacedVMDoesNotBuryItsSuccessor(t *testing.T) {
	for _, end := range []func(*VM){(*VM).Die, (*VM).Reboot} {
		Run(t, func(t *testing.T, r *Rig) {
			b := r.NewBranch()
			old := r.Host.VM(b)
			r.Host.SetHook(func(op Op, _ string) error {
				if op == OpRecord && old.Err() == nil { // the rollback is written, and the old VM is not yet replaced
					end(old)
				}
				time.Sleep(time.Millisecond)
				return nil
			})
			r.Start(b, undoable("echo lost > /f; false"))
			time.Sleep(time.Minute)
			now := r.Show(b)
			Equal(t, "the branch", fmt.Sprint(now.State, now.Reason, " ", r.Kinds(b)), "running spawn exec rollback")
			Must(t, r.Engine.Stop(r.Ctx))
		})
	}
}

func TestARollbackDuringAStopStrandsNobody(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		other := r.Start(b, Line("sleep 100; echo ended"))
		r.Start(b, undoable("sleep 1; false"))
		r.Host.SetHook(func(op Op, _ string) error {
			if op == OpStore {
				time.Sleep(2 * time.Second)
			}
			return nil
		})
		Later(func() (api.Commit, error) { return r.Branches.Commit(r.Ctx, b, api.CommitRequest{}) })
		time.Sleep(time.Millisecond) // the stop now comes after that commit, and before the command's end
		r = r.Restart()
		res, err := r.Follow(b, other)
		Must(t, err)
		Equal(t, "the other command", res.Output, "ended\n")
	})
}

func TestAPauseDoesNotMakeAWaitingShellCountAsWork(t *testing.T) {
	for _, pause := range []branch.Verb{branch.Suspend, branch.Hibernate} {
		Run(t, func(t *testing.T, r *Rig) {
			b := r.NewBranch()
			r.Start(b, Shell)
			r.Ask(b, pause)
			wait := race(r, b, "sleep 10; echo won > /f")
			time.Sleep(time.Second)
			r.Ask(b, branch.Resume)
			time.Sleep(time.Second)
			r.Ask(b, pause)
			_, err := wait()
			Must(t, err)

			exec := r.Start(b, undoable("echo lost > /f; sleep 1; false"))
			r.Host.SetHook(func(Op, string) error {
				time.Sleep(600 * time.Millisecond)
				return nil
			})
			committed := Later(func() (api.Commit, error) { return r.Branches.Commit(r.Ctx, b, api.CommitRequest{}) })
			time.Sleep(time.Second)
			r.Ask(b, pause) // which is ahead of the command's end
			_, err = committed()
			Must(t, err)
			r.Ask(b, branch.Resume)
			_, err = r.Follow(b, exec)
			Must(t, err)
			Equal(t, "the file", r.Sh(b, "cat /f"), "won")
		})
	}
}
