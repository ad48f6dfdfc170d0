package repo

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/engine/repo/repotest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func TestRefs(t *testing.T) {
	r := repoOf(repotest.RowsWithRefs(t))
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
		repotest.FullID("c4"): {"c4", "fork", false},
		"C4":                  {"c4", "fork", false},
		"c4~1":                {"b2", "fork", false}, // the branch that made c4
		"fork@{a1}":           {"a1", "fork", false},
		"fork@{v1}~1":         {"a1", "fork", false},
		"fork@{c3}":           {"c3", "fork", false}, // not in its history
		"old@{a1}":            {"a1", "old", false},  // until it is collected
		"d4":                  {"b2", "main", false}, // a name wins over a prefix
		"d40":                 {"d4", "fork", false},
		"e5":                  {"e5", "old", false}, // until it is collected
	} {
		got, err := r.Resolve(t.Context(), ref)
		if err != nil || got.Commit.ID != repotest.FullID(want.commit) || got.Via.Name != want.via || got.IsBranch != want.isBranch {
			t.Errorf("%q: got %.2s via %s, a branch: %t, %v; want %+v", ref, got.Commit.ID, got.Via.Name, got.IsBranch, err, want)
		}
	}
}

type refusals map[string]struct {
	code  api.Code
	about string
}

func TestBadRefs(t *testing.T) {
	r := repoOf(repotest.RowsWithRefs(t))
	for ref, want := range (refusals{
		"":                           {api.CodeNotFound, `named ""`},
		"~1":                         {api.CodeNotFound, `named ""`},
		"MAIN~1":                     {api.CodeNotFound, `named "MAIN"`},
		"%":                          {api.CodeNotFound, `named "%"`},
		"a\x00":                      {api.CodeNotFound, `a\x00`},
		"br-":                        {api.CodeNotFound, "br-"},
		repotest.FullID("a1") + "0":  {api.CodeNotFound, "named"},
		"main~3":                     {api.CodeNotFound, "main has only 2 steps"},
		"main~2147483647~2147483647": {api.CodeNotFound, "past the root"},
		"new":                        {api.CodeNotFound, "no commit yet"},
		"main~-1":                    {api.CodeInvalidRequest, "not a ref"},
		"nobody@{a1}":                {api.CodeNotFound, `name "nobody"`},
		"main@{ff}":                  {api.CodeNotFound, `named "ff"`},
		"main@{a1":                   {api.CodeInvalidRequest, "not a ref"},
		"main@{}":                    {api.CodeInvalidRequest, "not a ref"},
		"@{a1}":                      {api.CodeInvalidRequest, "not a ref"},
		"main@{a}1":                  {api.CodeInvalidRequest, "not a ref"},
		"main~x":                     {api.CodeInvalidRequest, "not a ref"},
		"main~99999999999999999999":  {api.CodeInvalidRequest, "not a ref"},
		"c":                          {api.CodeAmbiguousRef, repotest.FullID("c3") + " and " + repotest.FullID("c4")},
		"br-a":                       {api.CodeAmbiguousRef, "br-aa"},
		"old":                        {api.CodeBranchReleased, "br-b0"},
		"old~0":                      {api.CodeBranchReleased, "br-b0"},
	}) {
		_, err := r.Resolve(t.Context(), ref)
		faulttest.WantRefusal(t, err, want.code, want.about)
	}
}

// repoOf returns a Repo that has only a catalog.
func repoOf(rows *catalog.Org) *Repo { return &Repo{Catalog: rows, sharing: Unshared(rows)} }
