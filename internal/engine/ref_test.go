package engine

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

func fullID(start string) string { return start + strings.Repeat("0", 32-len(start)) }

// orgWithRefs returns an org that has only a catalog, which holds these branches,
// and the tags v1 and d4 on b2:
//
//	main  a1 - b2 - c3
//	fork        \- c4 - d4
//	old   e5, released
//	new   no commit yet
func orgWithRefs(t *testing.T) *Org {
	ctx := t.Context()
	db, err := catalog.OpenSQLite(ctx, filepath.Join(t.TempDir(), "catalog.db"), seal.NewKey())
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	rows, err := db.Org(ctx, "org")
	must(t, err)
	for _, line := range []struct {
		id, name string
		state    api.State
		base     string
		depth    int64 // of its first commit
		commits  []string
	}{
		{"br-aa00000000000000", "main", api.StateHibernated, "", 0, []string{"a1", "b2", "c3"}},
		{"br-ab00000000000000", "fork", api.StateHibernated, fullID("b2"), 2, []string{"c4", "d4"}},
		{"br-b000000000000000", "old", api.StateReleased, "", 0, []string{"e5"}},
		{"br-c000000000000000", "new", api.StateCreating, "", 0, nil},
	} {
		b := catalog.Branch{ID: line.id, Name: line.name, State: line.state, Base: line.base, Head: line.base}
		must(t, rows.AddBranches(ctx, nil, b))
		for i, start := range line.commits {
			c := catalog.Commit{ID: fullID(start), Branch: b.ID, Parent: b.Head, Depth: line.depth + int64(i)}
			b.Head = c.ID
			must(t, rows.Apply(ctx, catalog.Update{Branch: b, Commit: &c}))
		}
	}
	for _, name := range []string{"v1", "d4"} {
		must(t, rows.PutTag(ctx, api.Tag{Name: name, Commit: fullID("b2")}, false))
	}
	return &Org{Engine: &Engine{}, catalog: rows, actors: map[string]*actor{}}
}

func TestRefs(t *testing.T) {
	o := orgWithRefs(t)
	for ref, want := range map[string]struct {
		commit, via string
		isBranch    bool
	}{
		"main":                {"c3", "main", true},
		" main\r\n":           {"c3", "main", true},
		"br-ab00000000000000": {"d4", "fork", true},
		"br-ab":               {"d4", "fork", true},
		"main~0":              {"c3", "main", false},
		"main~":               {"b2", "main", false},
		"main~2":              {"a1", "main", false},
		"fork~~1":             {"b2", "fork", false}, // the named branch, not the one that made it
		"v1":                  {"b2", "main", false},
		"v1~1":                {"a1", "main", false},
		fullID("c4"):          {"c4", "fork", false},
		"C4":                  {"c4", "fork", false},
		"c4~1":                {"b2", "main", false},
		"d4":                  {"b2", "main", false}, // a name wins over a prefix
		"d40":                 {"d4", "fork", false},
		"e5":                  {"e5", "old", false}, // until it is collected
	} {
		got, err := o.resolve(t.Context(), ref)
		if err != nil || got.commit.ID != fullID(want.commit) || got.via.Name != want.via || got.isBranch != want.isBranch {
			t.Errorf("%q: got %.2s via %s, a branch: %t, %v; want %+v", ref, got.commit.ID, got.via.Name, got.isBranch, err, want)
		}
	}
}

type refusals map[string]struct {
	code  api.Code
	about string
}

func TestBadRefs(t *testing.T) {
	o := orgWithRefs(t)
	for ref, want := range (refusals{
		"":                           {api.CodeNotFound, `named ""`},
		"~1":                         {api.CodeNotFound, `named ""`},
		"MAIN~1":                     {api.CodeNotFound, `named "MAIN"`},
		"%":                          {api.CodeNotFound, `named "%"`},
		"a\x00":                      {api.CodeNotFound, `a\x00`},
		"br-":                        {api.CodeNotFound, "br-"},
		fullID("a1") + "0":           {api.CodeNotFound, "named"},
		"main~3":                     {api.CodeNotFound, "main has only 2 steps"},
		"main~2147483647~2147483647": {api.CodeNotFound, "past the root"},
		"new":                        {api.CodeNotFound, "no commit yet"},
		"main~-1":                    {api.CodeInvalidRequest, "not a ref"},
		"main~x":                     {api.CodeInvalidRequest, "not a ref"},
		"main~99999999999999999999":  {api.CodeInvalidRequest, "not a ref"},
		"c":                          {api.CodeAmbiguousRef, fullID("c3") + " and " + fullID("c4")},
		"br-a":                       {api.CodeAmbiguousRef, "br-aa"},
		"old":                        {api.CodeBranchReleased, "br-b0"},
		"old~0":                      {api.CodeBranchReleased, "br-b0"},
	}) {
		_, err := o.resolve(t.Context(), ref)
		wantRefusal(t, err, want.code, want.about)
	}
}

func TestOnlyALivingBranchCanBeUsed(t *testing.T) {
	o := orgWithRefs(t)
	a, err := o.living(t.Context(), " fork\n")
	must(t, err)
	if a.done(); a.row.Name != "fork" {
		t.Errorf("got the branch %s", a.row.Name)
	}
	for ref, want := range (refusals{
		"old":    {api.CodeBranchReleased, "br-b0"},
		"br-a":   {api.CodeAmbiguousRef, "br-aa"},
		"nobody": {api.CodeNotFound, "no branch"},
	}) {
		_, err := o.living(t.Context(), ref)
		wantRefusal(t, err, want.code, want.about)
	}
	for _, ref := range []string{"v1", "main~1", "c4"} {
		if _, err := o.living(t.Context(), ref); api.CodeOf(err) != api.CodeNotFound || !strings.Contains(Explain(err).Hint, "ramet fork "+ref) {
			t.Errorf("%s: got %#v, want a hint to fork it", ref, err)
		}
	}
	if len(o.actors) != 0 {
		t.Errorf("%d actors were left", len(o.actors))
	}
}
