package foldersync_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	et "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/lent/lenttest"
	"github.com/ramet-vm/ramet/internal/folder"
)

// user has a folder, which it syncs with /app.
type user struct {
	r      *et.Rig
	client lenttest.Client
}

func newUser(t *testing.T, r *et.Rig) *user {
	return &user{r: r, client: lenttest.Client{Dir: t.TempDir(), Writable: true}}
}

func (u *user) write(name, text string) {
	path := filepath.Join(u.client.Dir, name)
	et.Must(u.r.T, os.MkdirAll(filepath.Dir(path), 0o755))
	et.Must(u.r.T, os.WriteFile(path, []byte(text+"\n"), 0o644))
}

// read returns "" for a file that is missing.
func (u *user) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(u.client.Dir, name))
	return strings.TrimSpace(string(text))
}

func (u *user) run(ctx context.Context, b string, req api.SyncRequest) (api.SyncResult, error) {
	req.Path = "/app"
	req.FolderID = u.client.Dir
	return u.r.Syncs.Run(ctx, b, req, u.client.Lend(u.r.T), func(api.SyncProgress) {})
}

func (u *user) sync(b string, direction api.SyncDirection) api.SyncResult {
	u.r.T.Helper()
	result, err := u.run(u.r.Ctx, b, api.SyncRequest{Direction: direction})
	et.Must(u.r.T, err)
	et.Equal(u.r.T, "conflicts and failures", len(result.Conflicts)+len(result.Failures), 0)
	return result
}

// watch starts a watch, which the end of the test stops. wait returns its error.
func (u *user) watch(b string, direction api.SyncDirection) (wait func() error) {
	ctx, cancel := context.WithCancel(u.r.Ctx)
	ended := et.Later(func() (api.SyncResult, error) {
		return u.run(ctx, b, api.SyncRequest{Direction: direction, Watch: true})
	})
	wait = func() error {
		_, err := ended()
		return err
	}
	u.r.T.Cleanup(func() {
		cancel()
		_ = wait()
	})
	return wait
}

func newIdleBranch(r *et.Rig) string {
	b := r.NewBranch()
	_, err := r.Branches.Update(r.Ctx, b, api.Policies{IdleMS: new(int64(30_000))})
	et.Must(r.T, err)
	return b
}

func TestOnlyAPassThatChangesTheMachineCommits(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := r.NewBranch(), newUser(t, r)
		u.write("a", "1")
		u.write("d/b", "1")
		first := u.sync(b, api.SyncToMachine)
		et.Equal(t, "in the commit", r.Cat(first.Commit.ID, "/app/d/b"), "1")
		et.Equal(t, "the commit of a pass without changes", u.sync(b, api.SyncToMachine).Commit, nil)
		r.Sh(b, "echo 2 >/app/a")
		et.Equal(t, "the commit of a pass from the machine", u.sync(b, api.SyncFromMachine).Commit, nil)
		et.Equal(t, "the client's file", u.read("a"), "2")
		et.Equal(t, "commits", r.Kinds(b+"~0"), "spawn files exec")
	})
}

func TestTheRecordGoesWithItsMachine(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := r.NewBranch(), newUser(t, r)
		u.write("a", "1")
		early := u.sync(b, api.SyncToMachine).Commit.ID
		u.write("a", "2")
		u.write("new", "2")
		u.sync(b, api.SyncToMachine)

		old := r.ForkOf(early)
		u.sync(old, api.SyncFromMachine)
		et.Equal(t, "the client after a pass from an older machine", u.read("a")+u.read("new"), "22")
		u.sync(old, api.SyncToMachine)
		et.Equal(t, "the older machine", r.Cat(old, "/app/a")+r.Cat(old, "/app/new"), "22")

		// No commit follows this pass, and its record must still outlast a sleep and reach a fork.
		r.Sh(b, "echo 3 >/app/a")
		u.sync(b, api.SyncFromMachine)
		fork := r.ForkOf(b)
		r.Ask(b, branch.Hibernate)
		u.write("a", "4")
		for _, id := range []string{b, fork} {
			u.sync(id, api.SyncToMachine)
			et.Equal(t, "a change on top of the machine's", r.Cat(id, "/app/a"), "4")
		}
	})
}

func TestARollbackAfterAPassFromTheMachineMakesNoConflict(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := r.NewBranch(), newUser(t, r)
		r.Sh(b, "echo 1 >/app/a")
		u.sync(b, api.SyncFromMachine)
		_, err := r.Do(b, api.ExecRequest{Command: "echo bad >/app/a; false", RollbackOnFailure: true})
		et.Must(t, err)
		r.Sh(b, "echo 2 >/app/a")
		u.sync(b, api.SyncFromMachine)
		et.Equal(t, "the client's file", u.read("a"), "2")
	})
}

func TestAPassWhoseClientLeavesCommitsWhatItChanged(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := r.NewBranch(), newUser(t, r)
		u.write("a", "1")
		u.write("b", "1")
		u.client.Before = func(req folder.Request) bool {
			time.Sleep(time.Second)
			return req.Op != folder.OpRead || req.Path != "b"
		}
		_, err := u.run(r.Ctx, b, api.SyncRequest{Direction: api.SyncToMachine})
		et.WantCode(t, "the pass", err, api.CodeInterrupted)
		et.Equal(t, "in the head", r.Cat(b+"~0", "/app/a"), "1")
	})
}

func TestAPassThatWaitsForAnotherCanBeCancelled(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := r.NewBranch(), newUser(t, r)
		stalled := *u
		stall := sync.OnceFunc(func() { time.Sleep(time.Minute) })
		stalled.client.Before = func(folder.Request) bool {
			stall()
			return true
		}
		first := et.Later(func() (api.SyncResult, error) {
			return stalled.run(r.Ctx, b, api.SyncRequest{Direction: api.SyncToMachine})
		})
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(r.Ctx, time.Second)
		defer cancel()
		began := time.Now()
		_, _ = u.run(ctx, b, api.SyncRequest{Direction: api.SyncToMachine})
		et.Equal(t, "the wait", time.Since(began), time.Second)
		_, err := first()
		et.Must(t, err)
	})
}

func TestBadRequests(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := r.NewBranch(), newUser(t, r)
		u.write("mine", "1")
		_, err := u.run(r.Ctx, b, api.SyncRequest{})
		et.WantCode(t, "no direction", err, api.CodeInvalidRequest)
		_, err = u.run(r.Ctx, b, api.SyncRequest{Direction: api.SyncToMachine, Overwrite: []string{"/app/a"}})
		et.WantCode(t, "an absolute path to overwrite", err, api.CodeInvalidRequest)
		_, err = u.run(r.Ctx, b, api.SyncRequest{Direction: api.SyncFromMachine, Watch: true})
		et.WantCode(t, "a missing folder", err, api.CodeNotFound)
		r.Sh(b, "echo 1 >/app")
		_, err = u.run(r.Ctx, b, api.SyncRequest{Direction: api.SyncToMachine})
		et.WantCode(t, "a file for a folder", err, api.CodeFileFailed)
	})
}

func TestRulesFromOutsideTheFolderCount(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		u := newUser(t, r)
		u.write(".gitignore", "!inner.log")
		names := []string{"excluded", "anchored", "d/anchored", "a.log", "nearer.log", "inner.log"}
		for _, name := range names {
			u.write(name, name)
		}
		sent := func(outer ...api.IgnoreFile) (found string) {
			b := r.NewBranch()
			_, err := u.run(r.Ctx, b, api.SyncRequest{Direction: api.SyncToMachine, OuterIgnores: outer})
			et.Must(t, err)
			back := newUser(t, r)
			back.sync(b, api.SyncFromMachine)
			for _, name := range names {
				found += " " + back.read(name)
			}
			return strings.Join(strings.Fields(found), " ")
		}
		et.Equal(t, "what was sent", sent(
			api.IgnoreFile{Path: "apps/web", Text: "excluded"},
			api.IgnoreFile{Path: "apps/web", Text: "*.log\n/apps/web/anchored\n/d"},
			api.IgnoreFile{Path: "web", Text: "!/web/nearer.log"},
		), "d/anchored nearer.log inner.log")
		et.Equal(t, "of a folder that is itself ignored", sent(api.IgnoreFile{Path: "dist", Text: "*.log\ndist/"}), strings.Join(names, " "))

		outer := []api.IgnoreFile{{Path: "a/b"}, {Path: "c"}}
		_, err := u.run(r.Ctx, r.NewBranch(), api.SyncRequest{Direction: api.SyncToMachine, OuterIgnores: outer})
		et.WantCode(t, "paths to two folders", err, api.CodeInvalidRequest)
	})
}

func TestAWatchOfTheClientWakesTheMachineOnlyForAChange(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := newIdleBranch(r), newUser(t, r)
		u.write(".gitignore", "log")
		u.write("a", "1")
		wait := u.watch(b, api.SyncToMachine)
		time.Sleep(time.Minute)
		u.write("log", "ignored")
		u.write("a", "1")
		time.Sleep(5 * time.Second)
		et.Equal(t, "an idle machine", r.Show(b).State, api.StateHibernated)
		for _, text := range []string{"1", "2"} {
			u.write("new/deep/b", text)
			time.Sleep(5 * time.Second)
			et.Equal(t, "the machine's file", r.Cat(b+"~0", "/app/new/deep/b"), text)
		}
		r.Ask(b, branch.Release)
		et.WantCode(t, "the watch's end", wait(), api.CodeBranchReleased)
	})
}

func TestAWatchGoesOnIfTheMachineSleepsDuringAPass(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := r.NewBranch(), newUser(t, r)
		sleepOnce := sync.OnceFunc(func() { r.Ask(b, branch.Hibernate) })
		u.client.Before = func(req folder.Request) bool {
			if req.Op == folder.OpRead {
				sleepOnce()
			}
			return true
		}
		u.write("a", "1")
		u.watch(b, api.SyncToMachine)
		time.Sleep(5 * time.Second)
		et.Equal(t, "the machine's file", r.Cat(b+"~0", "/app/a"), "1")
	})
}

// An editor that saves a file again may empty it or take it away for a moment.
func TestAWatchRecoversFromAFileThatWasBeingSaved(t *testing.T) {
	for _, name := range []string{"a", ".gitignore"} {
		for how, begin := range map[string]func(string) error{
			"removed": os.Remove,
			"emptied": func(path string) error { return os.Truncate(path, 0) },
		} {
			t.Run(name+" "+how, func(t *testing.T) {
				et.Run(t, func(t *testing.T, r *et.Rig) {
					b, u := r.NewBranch(), newUser(t, r)
					beginSaving := sync.OnceFunc(func() { _ = begin(filepath.Join(u.client.Dir, name)) })
					u.client.Before = func(req folder.Request) bool {
						if req.Op == folder.OpRead && req.Path == name {
							beginSaving()
						}
						return true
					}
					u.write(name, "1")
					u.watch(b, api.SyncToMachine)
					time.Sleep(100 * time.Millisecond)
					u.write(name, "1")
					time.Sleep(5 * time.Second)
					et.Equal(t, "the machine's file", r.Cat(b+"~0", "/app/"+name), "1")
				})
			})
		}
	}
}

func TestAWatchOfTheMachineLetsItSleepAndGoesOn(t *testing.T) {
	et.Run(t, func(t *testing.T, r *et.Rig) {
		b, u := newIdleBranch(r), newUser(t, r)
		r.Sh(b, "echo 1 >/app/a")
		wait := u.watch(b, api.SyncFromMachine)
		time.Sleep(time.Minute)
		et.Equal(t, "an idle machine", r.Show(b).State, api.StateHibernated)
		for _, text := range []string{"1", "2"} {
			r.Sh(b, "echo "+text+" >/app/new/deep/b")
			time.Sleep(5 * time.Second)
			et.Equal(t, "the client's file", u.read("new/deep/b"), text)
		}
		r.Ask(b, branch.Suspend)
		time.Sleep(5 * time.Second)
		et.Equal(t, "a suspended machine", r.Show(b).State, api.StateSuspended)
		r.Ask(b, branch.Release)
		et.WantCode(t, "the watch's end", wait(), api.CodeBranchReleased)
	})
}
