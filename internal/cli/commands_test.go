package cli

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
)

func TestCommandsSendWhatWasTyped(t *testing.T) {
	one, two := api.Branch{ID: "b1"}, api.BranchList{Items: []api.Branch{{ID: "b1"}, {ID: "b2"}}}
	for _, c := range []struct {
		line, call string
		reply      any
		stdout     string
	}{
		{
			"spawn --image base --vcpu 2 --memory 1k --disk 2k --max-vcpu 3 --max-memory 4k --name n --env A=1 --label k=v",
			`POST /v1/branches {"name":"n","env":{"A":"1"},"labels":{"k":"v"},"image":"base","shape":` +
				`{"vcpu":2,"memory_bytes":1024,"disk_bytes":2048,"max_vcpu":3,"max_memory_bytes":4096}}`, one, "b1\n",
		},
		{"fork b~1\r -n 2", `POST /v1/forks {"ref":"b~1","count":2}`, two, "b1\nb2\n"},
		{"spawn --gpu", `POST /v1/branches {"shape":{"gpu":true}}`, one, "b1\n"},
		{"fork b --gpu -n 2", `POST /v1/forks {"ref":"b","count":2,"cold":true,"shape":{"gpu":true}}`, two, "b1\nb2\n"},
		{"fork b --no-gpu -n 2", `POST /v1/forks {"ref":"b","count":2,"no_gpu":true}`, two, "b1\nb2\n"},
		{"restore b~1 --hibernate b\r", `POST /v1/restores {"ref":"b~1","hibernate":"b"}`, one, "b1\n"},
		{"commit b -m why", `POST /v1/branches/b/commits {"message":"why"}`, api.Commit{ID: "c1"}, "c1\n"},
		{"suspend b", "POST /v1/branches/b/suspend", one, ""},
		{"resume b", "POST /v1/branches/b/resume", one, ""},
		{"sleep b", "POST /v1/branches/b/hibernate", one, ""},
		{"delete b", "DELETE /v1/branches/b", one, ""},
		{"tag b t --force", `POST /v1/tags {"name":"t","ref":"b","force":true}`, api.Tag{}, ""},
		{"tag --delete t", "DELETE /v1/tags/t", nil, ""},
		{"tag --json", "GET /v1/tags", api.TagList{}, "[]\n"},
		{"ls --json --state Running --label k=v", "GET /v1/branches?label=k%3Dv&state=running", api.BranchList{}, "[]\n"},
		{"log b --kind exec --json", "GET /v1/refs/b/commits?kind=exec", api.CommitList{}, "[]\n"},
		{"log b --kind desktop --json", "GET /v1/refs/b/commits?kind=desktop", api.CommitList{}, "[]\n"},
		{"log b --graph --json", "GET /v1/refs/b/graph", api.Graph{}, "[]\n"},
		{"ps b --json", "GET /v1/branches/b/execs?state=running", api.ExecList{}, "[]\n"},
		{"ps b --all", "GET /v1/branches/b/execs", api.ExecList{}, "EXEC  STATE  EXIT  STARTED  COMMAND\n"},
		{"stop", "POST /v1/stop", nil, "Stopped the daemon.\n"},
		{"gc", "POST /v1/gc", api.Collected{Branches: 1, Commits: 2, FreedBytes: 1536}, "Collected 1 branch and 2 commits, and freed 1.5 KiB.\n"},
	} {
		t.Run(c.line, func(t *testing.T) {
			words := strings.Fields(strings.ReplaceAll(c.call, "?", " "))
			d := newFakeDaemon(t, replies{words[0] + " " + words[1]: c.reply, "GET /v1/status": api.Status{}, "GET /v1/images/base": api.Image{}})
			d.run(strings.Split(c.line, " ")...).want(t, transcript{stdout: c.stdout})
			d.wantCall(c.call)
		})
	}
}

func TestASlowSpawnShowsItsStepAndTheEmulation(t *testing.T) {
	polls := make(chan struct{}, 2)
	d := newFakeDaemon(t, replies{
		"POST /v1/branches": func(w http.ResponseWriter, _ *http.Request) {
			// By the third poll, the answer to an earlier one has been shown.
			for range 3 {
				<-polls
			}
			sendJSON(w, api.Branch{ID: "b1"})
		},
		"GET /v1/status": func(w http.ResponseWriter, _ *http.Request) {
			sendJSON(w, api.Status{Accelerator: api.AcceleratorEmulation, Task: &api.Task{Step: "packing"}})
			select {
			case polls <- struct{}{}:
			default:
			}
		},
	})
	d.run("spawn").want(t, transcript{stdout: "b1\n", stderr: "packing...\n" + emulationNotice + "\n"})
}

func TestASpawnSaysIfItsVariablesMissTheService(t *testing.T) {
	d := newFakeDaemon(t, replies{
		"POST /v1/branches":    api.Branch{ID: "b1"},
		"GET /v1/status":       api.Status{},
		"GET /v1/images/db":    api.Image{Started: true},
		"GET /v1/images/plain": api.Image{},
	})
	for flags, stderr := range map[string]string{
		"--image db --env A=1":         startedNotice + "\n",
		"--image db --env A=1 --start": "",
		"--image db":                   "",
		"--image plain --env A=1":      "",
	} {
		d.run(strings.Fields("spawn "+flags)...).want(t, transcript{stdout: "b1\n", stderr: stderr})
	}
}

func TestOneFailureDoesNotStopTheOtherBranches(t *testing.T) {
	d := newFakeDaemon(t, replies{
		"DELETE /v1/branches/x": api.Errorf(api.CodeNotFound, "no x"),
		"DELETE /v1/branches/y": api.Errorf(api.CodeNotFound, "no y"),
		"DELETE /v1/branches/b": api.Branch{ID: "b"},
	})
	d.run("release", "x", "y", "b").want(t, transcript{code: 1, stderr: "ramet: no x [not_found]\nramet: no y [not_found]\n"})
	d.wantCall("DELETE /v1/branches/b")
	decodeJSON[api.Branch](t, d.run("release", "--json", "b").stdout)
	decodeJSON[[]api.Branch](t, d.run("release", "--json", "b", "b").stdout)
}

func TestShow(t *testing.T) {
	commit := api.Commit{ID: "c1"}
	d := newFakeDaemon(t, replies{
		"GET /v1/refs/b":        api.Resolved{Commit: commit, Branch: &api.Branch{ID: "b1"}},
		"GET /v1/refs/c":        api.Resolved{Commit: commit},
		"GET /v1/refs/gone":     api.Errorf(api.CodeBranchReleased, "released"),
		"GET /v1/branches/gone": api.Branch{ID: "b2"},
		"GET /v1/refs/x":        api.Errorf(api.CodeNotFound, "no ref x"),
		"GET /v1/branches/x":    api.Errorf(api.CodeNotFound, "no branch x"),
	})
	for ref, want := range map[string]string{"b": "b1", "c": "c1", "gone": "b2"} {
		if got := decodeJSON[struct{ ID string }](t, d.run("show", ref, "--json").stdout); got.ID != want {
			t.Errorf("%s: got %s, want %s", ref, got.ID, want)
		}
	}
	d.run("show", "x").wantFailure(t, 1, "no ref x")
}

func TestAGPUShowsInShapesAndCommits(t *testing.T) {
	with, without := api.Commit{ID: "c1", DiskOnly: true, Shape: api.Shape{GPU: true}, Tags: []string{"t"}}, api.Commit{ID: "c2"}
	both := []api.Commit{with, without}
	d := newFakeDaemon(t, replies{
		"GET /v1/refs/b":         api.Resolved{Branch: &api.Branch{Shape: with.Shape}},
		"GET /v1/refs/c1":        api.Resolved{Commit: with},
		"GET /v1/refs/c2":        api.Resolved{Commit: without},
		"GET /v1/refs/b/commits": api.CommitList{Items: both},
		"GET /v1/refs/b/graph":   api.Graph{Commits: both},
	})
	for _, c := range []struct {
		line, text string
		times      int
	}{
		{"show b", "disk, GPU", 1},
		{"show c1", "disk only", 1},
		{"show c2", "disk only", 0},
		{"show c2", "GPU", 0},
		{"log b", "disk only  tag: t\n", 1},
		{"log b --graph", "disk only", 1},
	} {
		if got := d.run(strings.Fields(c.line)...); got.code != 0 || strings.Count(got.stdout, c.text) != c.times {
			t.Errorf("%s gave %#v; want %q %d times", c.line, got, c.text, c.times)
		}
	}
	d.run("fork", "b", "--gpu", "--no-gpu").wantFailure(t, 1, "--gpu does not go with --no-gpu")
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	const raw, shown = "a\x1b[2J\nb", `a\x1b[2J\nb`
	pairs, run := map[string]string{raw: raw}, api.Invocation{Command: raw, Cwd: raw, User: raw}
	branch := api.Branch{Name: raw, Reason: raw, Head: "c1", Env: pairs, Labels: pairs}
	commits := []api.Commit{{ID: "c1", Kind: api.KindExec, Invocation: run, Tags: []string{raw}}, {ID: "c2", Message: raw}}
	d := newFakeDaemon(t, replies{
		"GET /v1/branches":         api.BranchList{Items: []api.Branch{branch}},
		"GET /v1/branches/b/execs": api.ExecList{Items: []api.Exec{{Invocation: run}}},
		"GET /v1/refs/b":           api.Resolved{Branch: &branch},
		"GET /v1/refs/c":           api.Resolved{Commit: commits[0]},
		"GET /v1/refs/b/commits":   api.CommitList{Items: commits},
		"GET /v1/refs/b/graph":     api.Graph{Commits: commits, Branches: []api.Branch{branch}},
		"GET /v1/tags":             api.TagList{Items: []api.Tag{{Name: raw}}},
		"GET /v1/status":           api.Status{Notices: []string{raw}},
	})
	for _, line := range []string{"ls", "ps b", "show b", "show c", "log b", "log b --graph", "tag", "status"} {
		if got := d.run(strings.Fields(line)...).stdout; strings.Contains(got, "\x1b") || !strings.Contains(got, shown) {
			t.Errorf("%s printed %q", line, got)
		}
	}
}

func TestListsAlignWideCharacters(t *testing.T) {
	created := time.Date(2026, 1, 2, 3, 4, 5, 0, time.Local)
	d := newFakeDaemon(t, replies{"GET /v1/branches": api.BranchList{Items: []api.Branch{
		{ID: "b1", Name: "日本語", State: api.StateRunning, Head: "0123456789abcdef", CreatedAt: created, Labels: map[string]string{"z": "1", "a": "2"}},
		{ID: "b2", State: api.StateHibernated, Head: "fedcba9876543210", CreatedAt: created},
	}}})
	d.run("ls").want(t, transcript{stdout: `BRANCH  NAME    STATE       HEAD          CREATED              LABELS
b1      日本語  running     0123456789ab  2026-01-02 03:04:05  a=2 z=1
b2              hibernated  fedcba987654  2026-01-02 03:04:05
`})
}

func TestReplay(t *testing.T) {
	d := newFakeDaemon(t, replies{
		"GET /v1/refs/b":                api.Resolved{Branch: &api.Branch{ID: "b1"}},
		"GET /v1/refs/b1/output/stream": streamOf(printed(api.Stdout, "\x1b[1m\xff"), printed(api.Stderr, "err"), api.StreamLine{End: true}),
	})
	d.run("replay", "b", "--after", "7", "--follow").want(t, transcript{stdout: "\x1b[1m\xff", stderr: "err"})
	d.wantCall("GET /v1/refs/b1/output/stream?after_seq=7&follow=true")
	_, second, _ := strings.Cut(d.run("replay", "b", "--json").stdout, "\n")
	if frame := decodeJSON[api.Frame](t, second); frame.Stream != api.Stderr || string(frame.Data) != "err" {
		t.Errorf("the second line is %+v", frame)
	}
}
