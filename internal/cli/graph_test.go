package cli

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func execCommit(id, parent, branch, command string, code int) api.Commit {
	return api.Commit{
		ID: id, Parent: &parent, Branch: branch, Kind: api.KindExec, PauseMS: 8, StoredBytes: 2048,
		Invocation: api.Invocation{Command: command}, Outcome: api.Outcome{ExitCode: &code, DurationMS: 20},
	}
}

func drawGraph(t *testing.T, g api.Graph) string {
	t.Setenv("CLICOLOR_FORCE", "")
	return newPalette(io.Discard).graph(g, 16)
}

func TestGraph(t *testing.T) {
	tagged := execCommit("c1", "c0", "main", "pip install -r requirements.txt", 0)
	tagged.Tags = []string{"deps", "v1"}
	got := drawGraph(t, api.Graph{
		Commits: []api.Commit{
			{ID: "c0", Branch: "main", Kind: api.KindSpawn},
			tagged,
			execCommit("c2", "c1", "fork", "make", 0),
			execCommit("c3", "c2", "deep", "make test", 2),
			execCommit("c4", "c2", "fork", "echo a\necho b", 0),
			execCommit("c5", "c1", "released", "true", 0),
			{ID: "c6", Parent: new("c1"), Branch: "main", Kind: api.KindManual, Message: "why"},
		},
		Branches: []api.Branch{
			{ID: "main", Name: "dev", Head: "c6", State: api.StateRunning},
			{ID: "fork", Head: "c4", State: api.StateHibernated},
			{ID: "deep", Head: "c3", State: api.StateSuspended},
			{ID: "idle", Head: "c1", State: api.StateRunning},
			{ID: "twin", Head: "c6", State: api.StateRunning},
		},
	})
	const want = `COMMIT    COMMAND           EXIT  RAN   PAUSE  STORED
● c0      (spawn)                       0.0ms  0 B
● c1      pip install -r …  0     20ms  8.0ms  2 KiB  tag: deps, v1
├─▶ idle (running)
├─● c2    make              0     20ms  8.0ms  2 KiB
│ ├─● c3  make test         2     20ms  8.0ms  2 KiB
│ │ └─▶ deep (suspended)
│ ● c4    echo a\necho b    0     20ms  8.0ms  2 KiB
│ └─▶ fork (hibernated)
├─● c5    true              0     20ms  8.0ms  2 KiB
● c6      (manual) why                  0.0ms  0 B
├─▶ main dev (running)
└─▶ twin (running)
`
	if got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestAChainOfRestoresStaysNarrow(t *testing.T) {
	var g api.Graph
	// Each branch takes a good step and a bad one, and the next branch starts between them.
	for i := range 200 {
		good, branch := fmt.Sprint("good", i), fmt.Sprint(i)
		g.Commits = append(g.Commits, execCommit(good, fmt.Sprint("good", i-1), branch, "", 0), execCommit("bad"+branch, good, branch, "", 1))
	}
	got := drawGraph(t, g)
	if strings.Count(got, "●") != len(g.Commits) || strings.Contains(got, strings.Repeat("│ ", 5)) {
		t.Errorf("got:\n%s", got)
	}
}
