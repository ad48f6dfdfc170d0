package repo

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/engine/repo/repotest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// idAt is the id of the commit at a depth of the branch "main" of repoWithLine.
func idAt(depth int) string { return fmt.Sprintf("%032x", depth) }

// repoWithLine returns a Repo that has only a catalog, in which the branch "main" has
// a spawn and then a commit for each word. A word is a kind, or one of these:
//
//	failed      an exec that the next commit rolls back
//	rollback:N  a rollback of N commits
//	exec:N      an exec that was already running when the N commits before it were made
func repoWithLine(t *testing.T, words string) *Repo {
	rows := repotest.EmptyRows(t)
	b := catalog.Branch{ID: "br-aa00000000000000", Name: "main", State: api.StateHibernated}
	faulttest.Must(t, rows.AddBranches(t.Context(), nil, b))
	for depth, word := range strings.Fields("spawn " + words) {
		kind, digits, _ := strings.Cut(word, ":")
		count, _ := strconv.ParseInt(digits, 10, 64)
		c := catalog.Commit{ID: idAt(depth), Branch: b.ID, Parent: b.Head, Kind: api.Kind(kind), Depth: int64(depth), CreatedAt: time.Unix(int64(depth)*60, 0)}
		switch kind {
		case "failed":
			c.Kind, c.RolledBack = api.KindExec, true
		case "rollback":
			c.Undoes = count
		case "exec":
			c.StartedAt = c.CreatedAt.Add(-time.Duration(count)*time.Minute - time.Second)
		}
		b.Head = c.ID
		faulttest.Must(t, rows.Apply(t.Context(), catalog.Update{Branch: b, Commit: &c}))
	}
	return repoOf(rows)
}

func TestATildeCountsTheStepsThatAUserTook(t *testing.T) {
	for name, c := range map[string]struct {
		line   string
		depths map[string]int // by what follows "main"
	}{
		"commands":                {"exec exec exec", map[string]int{"~0": 3, "~": 2, "~2": 1, "~3": 0, "^": 2, "^0": 3, "^1": 2, "^^": 1}},
		"an idle sleep":           {"exec exec hibernate", map[string]int{"~0": 3, "~1": 1, "~2": 0, "^": 2, "^~1": 1, "~1^": 0}},
		"a checkpoint":            {"exec exec checkpoint hibernate", map[string]int{"~1": 1, "^": 3}},
		"a sleep between steps":   {"exec hibernate exec", map[string]int{"~1": 2, "~2": 0, "~~": 0}},
		"every kind of step":      {"files desktop resize manual boot", map[string]int{"~1": 4, "~2": 3, "~3": 2, "~4": 1, "~5": 0}},
		"a sleep in a command":    {"exec hibernate checkpoint hibernate exec:2", map[string]int{"~1": 2, "~2": 0}},
		"overlapping commands":    {"exec hibernate exec checkpoint exec:3", map[string]int{"~1": 3, "~2": 2, "~3": 0}},
		"a rollback":              {"exec checkpoint failed rollback:1", map[string]int{"~1": 2, "~2": 0, "^": 3, "^~1": 2}},
		"a rollback of more":      {"exec files resize failed rollback:3 exec", map[string]int{"~1": 5, "~2": 1, "~1~1": 1, "~3": 0}},
		"a rollback in another":   {"exec failed rollback:1 failed rollback:3", map[string]int{"~1": 1, "~2": 0}},
		"a disk that cannot boot": {"exec boot rollback:1 hibernate", map[string]int{"~1": 1, "~2": 0}},
	} {
		t.Run(name, func(t *testing.T) {
			r := repoWithLine(t, c.line)
			for suffix, want := range c.depths {
				got, err := r.Resolve(t.Context(), "main"+suffix)
				if err != nil || got.Commit.ID != idAt(want) || got.IsBranch {
					t.Errorf("main%s: got the commit at depth %d, a branch: %t, %v; want depth %d", suffix, got.Commit.Depth, got.IsBranch, err, want)
				}
			}
		})
	}
}

func TestGoingBackTooFarSaysHowFarItGoes(t *testing.T) {
	r := repoWithLine(t, "hibernate exec hibernate")
	for ref, want := range (refusals{
		"main~2":   {api.CodeNotFound, "main has only 1 step"},
		"main^^~1": {api.CodeNotFound, "main^^ has no step"},
		"main^^^^": {api.CodeNotFound, "main^^^ is the root"},
		"main^2":   {api.CodeInvalidRequest, "one parent"},
		"main^x":   {api.CodeInvalidRequest, "not a ref"},
	}) {
		_, err := r.Resolve(t.Context(), ref)
		faulttest.WantRefusal(t, err, want.code, want.about)
	}
}

func TestGoingBackCostsTheSameInALongHistory(t *testing.T) {
	allocations := func(repeats int) float64 {
		r := repoWithLine(t, strings.Repeat("exec hibernate ", repeats))
		return testing.AllocsPerRun(10, func() {
			_, err := r.Resolve(t.Context(), "main~3")
			faulttest.Must(t, err)
		})
	}
	if short, long := allocations(4), allocations(200); long > 1.5*short {
		t.Errorf("main~3 allocates %.0f times among 8 commits, and %.0f times among 400", short, long)
	}
}
