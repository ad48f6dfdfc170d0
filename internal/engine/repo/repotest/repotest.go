// Package repotest makes catalogs for the tests of refs. Only tests import it.
package repotest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// EmptyRows returns the catalog of an org that has nothing. It is closed at the end of the test.
func EmptyRows(t *testing.T) *catalog.Org {
	db, err := catalog.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "catalog.db"), seal.NewKey())
	faulttest.Must(t, err)
	t.Cleanup(func() { faulttest.Must(t, db.Close()) })
	rows, err := db.Org(t.Context(), "org")
	faulttest.Must(t, err)
	return rows
}

// FullID returns the id of a commit that starts with the given digits.
func FullID(start string) string { return start + strings.Repeat("0", 32-len(start)) }

// RowsWithRefs returns the catalog of an org that holds these branches,
// and the tags v1 and d4 on b2:
//
//	main  a1 - b2 - c3
//	fork        \- c4 - d4
//	old   e5, released
//	new   no commit yet
func RowsWithRefs(t *testing.T) *catalog.Org {
	ctx := t.Context()
	rows := EmptyRows(t)
	for _, line := range []struct {
		id, name string
		state    api.State
		base     string
		depth    int64 // of its first commit
		commits  []string
	}{
		{"br-aa00000000000000", "main", api.StateHibernated, "", 0, []string{"a1", "b2", "c3"}},
		{"br-ab00000000000000", "fork", api.StateHibernated, FullID("b2"), 2, []string{"c4", "d4"}},
		{"br-b000000000000000", "old", api.StateReleased, "", 0, []string{"e5"}},
		{"br-c000000000000000", "new", api.StateCreating, "", 0, nil},
	} {
		b := catalog.Branch{ID: line.id, Name: line.name, State: line.state, Base: line.base, Head: line.base}
		faulttest.Must(t, rows.AddBranches(ctx, nil, b))
		for i, start := range line.commits {
			c := catalog.Commit{ID: FullID(start), Branch: b.ID, Parent: b.Head, Depth: line.depth + int64(i)}
			b.Head = c.ID
			faulttest.Must(t, rows.Apply(ctx, catalog.Update{Branch: b, Commit: &c}))
		}
	}
	for _, name := range []string{"v1", "d4"} {
		faulttest.Must(t, rows.PutTag(ctx, api.Tag{Name: name, Commit: FullID("b2")}, false))
	}
	return rows
}
