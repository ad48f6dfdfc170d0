package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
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
	o := orgWithLine(t, "exec files resize failed rollback:3 boot rollback:1")
	failed := idAt(4)
	fork := catalog.Branch{ID: "br-bb00000000000000", Name: "fork", State: api.StateHibernated, Base: failed, Head: failed}
	must(t, o.catalog.AddBranches(ctx, nil, fork))
	next := catalog.Commit{ID: fullID("f0"), Branch: fork.ID, Parent: failed, Kind: api.KindExec, Depth: 5, CreatedAt: time.Now()}
	fork.Head = next.ID
	must(t, o.catalog.Apply(ctx, catalog.Update{Branch: fork, Commit: &next}))

	for ref, want := range map[string]struct{ log, graph string }{
		"main":  {"[2 3 4 6]", "[2 3 4 6]"},
		"fork":  {"[]", "[6]"},
		failed:  {"[]", "[6]"},
		idAt(0): {"[]", "[2 3 4 6]"},
	} {
		log, err := o.Log(ctx, ref, "")
		must(t, err)
		graph, err := o.Graph(ctx, ref, time.Time{})
		must(t, err)
		if inLog, inGraph := undoneDepths(log), undoneDepths(graph.Commits); inLog != want.log || inGraph != want.graph {
			t.Errorf("%s: the log has %s undone, and the graph %s; want %+v", ref, inLog, inGraph, want)
		}
	}
	for ref, want := range map[string]bool{failed: true, "fork^": false, "main^": true, "main^^": false, "main^^^^": true, "main~2": false} {
		got, err := o.Resolve(ctx, ref)
		if err != nil || got.Commit.RolledBack != want {
			t.Errorf("%s: undone is %t, %v; want %t", ref, got.Commit.RolledBack, err, want)
		}
	}
}
