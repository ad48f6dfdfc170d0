package e2e

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// startCounter leaves a process that counts the lines written to /dev/shm/in, and answers at /dev/shm/out.
const (
	startCounter = "cd /dev/shm; mkfifo in out; while read <in; do echo $((++n)) >out; done >/dev/null 2>&1 & echo $! >pid"
	askCounter   = "echo >/dev/shm/in; read n </dev/shm/out; echo $n"
)

func TestARollbackUndoesFilesAndProcessesAndKeepsTheCommit(t *testing.T) {
	h := newHost(t)
	b := h.ok("spawn")
	h.sh(b, startCounter+"; echo kept >/f")
	failed := asJSON[api.Exec](h, "exec", b, "--rollback-on-failure", "--",
		askCounter+"; kill $(</dev/shm/pid); echo lost >/f; exit 3")
	equal(t, "the exec", fmt.Sprint(*failed.ExitCode, failed.RolledBack, failed.Branch), fmt.Sprint(3, true, b))
	head := asJSON[api.Commit](h, "show", h.show(b).Head)
	equal(t, "the head", fmt.Sprint(head.Kind, *head.Parent), fmt.Sprint(api.KindRollback, failed.CommitID))
	equal(t, "the machine", h.sh(b, askCounter+"; echo $(</f)"), "1\nkept")
	equal(t, "the failure's output", h.ok("replay", failed.CommitID), "1")
	h.wantOnly(1)
	if testing.Short() {
		return
	}
	equal(t, "the failure's file", h.ok("cat", failed.CommitID+":/f"), "lost")
	has(t, h.diff(failed.CommitID), "changed /f\nended ")

	passed := asJSON[api.Exec](h, "exec", b, "--rollback-on-failure", "--", askCounter)
	equal(t, "a success", fmt.Sprint(passed.RolledBack, h.show(b).Head), fmt.Sprint(false, passed.CommitID))
	timedOut := h.ramet("exec", b, "--rollback-on-failure", "--timeout", "3s", "--", askCounter+"; sleep 1d")
	equal(t, "a timeout", timedOut.code, 124)
	h.crash()
	equal(t, "after a crash", h.sh(b, askCounter), "3")
	equal(t, "blame leaves out what was undone", h.blame(b+":/f"), "1 added")
	h.ok("check", "--read-data")
}

func TestARollbackLeavesOtherCallersCommandsAndWork(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	wait := h.begin(h.command("exec", b, "--", "mkfifo /go; echo waits; read </go; echo ended"))
	h.awaitOutput(b, "waits")
	equal(t, "the failure", h.ramet("exec", b, "--rollback-on-failure", "--", "rm /go; false").code, 1)
	h.sh(b, "echo >/go")
	equal(t, "the older command", wait(), result{stdout: "waits\nended\n"})

	wait = h.begin(h.command("exec", b, "--rollback-on-failure", "--", "echo fails later; read </go; false"))
	h.awaitOutput(b, "fails later")
	h.sh(b, "echo work >/meanwhile")
	h.ok("kill", b)
	later := wait()
	equal(t, later.stderr, later.code == 125 && strings.Contains(later.stderr, string(api.CodeHeadMoved)), true)
	equal(t, "the other caller's work", h.sh(b, "cat /meanwhile"), "work")
}

func TestADryRunLeavesTheBranchAsItWas(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	head := h.step(b, startCounter)
	args := []string{b, "--dry-run", "--key", "k", "--", askCounter + " | tee /f; echo bad >&2; exit 4"}
	run := asJSON[api.DryRun](h, "exec", args...)
	equal(t, "its result", fmt.Sprintf("%d %q %q %s", *run.Commit.ExitCode, run.Stdout, run.Stderr, summary(run.Diff)),
		`4 "1\n" "bad\n" added /f`)
	again := h.ramet(append([]string{"exec"}, args...)...)
	equal(t, fmt.Sprintf("a repeat: %+v", again), again.code == 4 && strings.HasSuffix(again.stdout, "\n+1\n"), true)
	has(t, again.stderr, run.Commit.ID[:12])
	equal(t, "the head", h.show(b).Head, head)
	equal(t, "the machine", h.sh(b, askCounter+"; echo /f*"), "1\n/f*")
	equal(t, "its output", h.ok("replay", b), "1\n/f*")
	h.wantOnly(1)

	port := serveTCP(t, func(net.Conn) {})
	h.ok("network", b, "--allow", api.HostName+":"+port)
	connect := ": </dev/tcp/" + api.HostName + "/" + port
	has(t, h.ramet("exec", b, "--dry-run", "--", connect).stderr, "no network without --allow-network")
	h.ok("exec", b, "--dry-run", "--allow-network", "--", connect)

	h.ok("sleep", b)
	equal(t, "of a branch that sleeps", asJSON[api.DryRun](h, "exec", b, "--dry-run", "--", askCounter).Stdout, "2\n")
	h.refused(api.CodeInvalidRequest, "no input", "exec", b, "--dry-run", "-i", "--", "cat")
	h.refused(api.CodeInvalidCwd, "/nowhere", "exec", b, "--dry-run", "--cwd", "/nowhere", "--", "true")
	h.wantOnly(0)
}

func TestARaceKeepsTheFirstSuccessAndTheLosersStayReadable(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn", "--name", "dev")
	h.sh(b, startCounter)
	gate := serveGate(t, 3)
	h.ok("network", b, "--allow", api.HostName+":"+gate.port)
	race := asJSON[api.Race](h, "race", b, "--meta", "k=v", "--",
		"echo slow | tee /f; "+gate.line+"; sleep 1d",
		"echo bad | tee /f; "+gate.line+"; exit 1",
		askCounter+" | tee /f; "+gate.line)
	equal(t, "the winner", *race.Winner, 2)
	slow := race.Trials[0]
	bad := race.Trials[1]
	won := race.Trials[2]
	equal(t, "the losers", fmt.Sprint(slow.Cancelled, slow.Stdout, *bad.Commit.ExitCode != 0, bad.Stdout),
		fmt.Sprint(true, "slow\n", true, "bad\n"))
	now := h.show("dev")
	equal(t, "the branch", now.ID+now.Head, b+won.Commit.ID)
	equal(t, "its machine", h.sh(b, askCounter+"; cat /f"), "2\n1")
	equal(t, "its output", h.ok("replay", b), "1\n2\n1")
	equal(t, "by its metadata", asJSON[[]api.Commit](h, "find", "k=v", "--in", b)[0].ID, won.Commit.ID)
	h.wantOnly(1)

	head := h.show(b).Head
	equal(t, "with no winner", h.ramet("race", b, "--", "false", "exit 2").code, 1)
	equal(t, "the head", h.show(b).Head, head)
	h.restart()
	h.ok("gc")
	equal(t, "a loser's output", h.ok("replay", slow.Commit.ID), "slow")
	has(t, h.ok("diff", slow.Commit.ID), "\n+slow")
	h.ok("check", "--read-data")
	h.ok("release", b)
	h.ok("gc")
	h.refused(api.CodeNotFound, slow.Commit.ID, "show", slow.Commit.ID)
}

func TestARaceLosesNoOtherWorkAndLeavesNoMachine(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t, noSpares)
	b := h.ok("spawn")
	running := func(marker string) {
		eventually(t, "a throwaway runs its command", func() bool {
			all := asJSON[[]api.Branch](h, "ls", "--state", "running")
			return len(all) == 2 && strings.Contains(h.ok("ps", all[1].ID), marker)
		})
	}
	// race returns once its command has ended, which it does after meanwhile.
	race := func(meanwhile func(cli *exec.Cmd)) result {
		gate := serveGate(t, 2)
		h.ok("network", b, "--allow", api.HostName+":"+gate.port)
		cmd := h.command("race", b, "--", gate.line+"; : >/won")
		wait := h.begin(cmd)
		running("/dev/tcp")
		meanwhile(cmd)
		dial(t, "127.0.0.1:"+gate.port)
		defer eventually(t, "its machine ends", func() bool { return len(asJSON[[]api.Branch](h, "ls")) == 1 })
		return wait()
	}
	reader := must(h.client.Exec(t.Context(), b, api.ExecRequest{Command: "cat >/typed", Stdin: true}))
	input := reader.Input(t.Context())
	for _, work := range []func(*exec.Cmd){
		func(*exec.Cmd) { h.sh(b, ": >/other") },
		func(*exec.Cmd) { must(input.Write([]byte("typed"))) },
	} {
		r := race(work)
		equal(t, r.stderr, r.code == 125 && strings.Contains(r.stderr, string(api.CodeHeadMoved)), true)
	}
	check(t, input.Close())
	must(reader.Result(t.Context()))
	race(func(cli *exec.Cmd) { check(t, cli.Process.Kill()) })
	equal(t, "the branch", h.sh(b, "echo /other* $(</typed) /won*"), "/other typed /won*")
	h.wantOnly(1)

	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		_, err := h.client.Bisect(ctx, b, api.BisectRequest{Check: api.ExecRequest{Command: "sleep 1d"}})
		left <- err
	}()
	running("sleep 1d")
	leave()
	equal(t, "a bisect that is left", <-left, context.Canceled)
	eventually(t, "its machine ends", func() bool { return len(h.vmms()) == 1 && len(asJSON[[]api.Branch](h, "ls")) == 1 })

	head := h.show(b).Head
	for _, end := range []func(){h.crash, func() { h.restart(noSpares) }} {
		h.ok("resume", b)
		cmd := h.command("race", b, "--", "sleep 1d")
		wait := h.begin(cmd)
		running("sleep 1d")
		// A command line that lived on would start a daemon of its own.
		check(t, cmd.Process.Kill())
		wait()
		end()
		h.wantOnly(0)
	}
	has(t, h.ok("log", b), head[:12])
}
