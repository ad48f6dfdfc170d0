package repo

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/engine/repo/repotest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func undoneDepths(commits []api.Commit) string {
	var depths []int64
	for _, c := range commits {
		if c.RolledBack {
			depths = append(depths, c.Depth)
		}
	}
	return fmt.Sprint(depths)
}

func TestACommitIsUndoneOnlyInLinesThatReachItsRollback(t *testing.T) {
	ctx := t.Context()
	r := repoWithLine(t, "exec files resize failed rollback:3 boot rollback:1")
	failed := idAt(4)
	fork := catalog.Branch{ID: "br-bb00000000000000", Name: "fork", State: api.StateHibernated, Base: failed, Head: failed}
	faulttest.Must(t, r.Catalog.AddBranches(ctx, nil, fork))
	next := catalog.Commit{ID: repotest.FullID("f0"), Branch: fork.ID, Parent: failed, Kind: api.KindExec, Depth: 5, CreatedAt: time.Now()}
	fork.Head = next.ID
	faulttest.Must(t, r.Catalog.Apply(ctx, catalog.Update{Branch: fork, Commit: &next}))

	for ref, want := range map[string]struct{ log, graph string }{
		"main":  {"[2 3 4 6]", "[2 3 4 6]"},
		"fork":  {"[]", "[6]"},
		failed:  {"[]", "[6]"},
		idAt(0): {"[]", "[2 3 4 6]"},
	} {
		log, err := NewCommits(r, noneRunning{}).Log(ctx, ref, "")
		faulttest.Must(t, err)
		graph, err := NewCommits(r, noneRunning{}).Graph(ctx, ref, time.Time{})
		faulttest.Must(t, err)
		if inLog, inGraph := undoneDepths(log), undoneDepths(graph.Commits); inLog != want.log || inGraph != want.graph {
			t.Errorf("%s: the log has %s undone, and the graph %s; want %+v", ref, inLog, inGraph, want)
		}
	}
	for ref, want := range map[string]bool{failed: true, "fork^": false, "main^": true, "main^^": false, "main^^^^": true, "main~2": false} {
		got, err := NewCommits(r, noneRunning{}).Resolve(ctx, ref)
		if err != nil || got.Commit.RolledBack != want {
			t.Errorf("%s: undone is %t, %v; want %t", ref, got.Commit.RolledBack, err, want)
		}
	}
}

// noneRunning is the LiveBranches of an org whose branches all sleep.
type noneRunning struct{ LiveBranches }

func (noneRunning) WithLiveState(row catalog.Branch) catalog.Branch { return row }
