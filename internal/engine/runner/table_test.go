package runner

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/repo/repotest"
)

func TestOnlyALivingBranchCanBeUsed(t *testing.T) {
	r := &Runner{
		cfg:    Config{Ownership: SingleHost{}, Log: slog.New(slog.DiscardHandler)},
		repo:   &repo.Repo{Catalog: repotest.RowsWithRefs(t)},
		actors: actorTable{byID: map[string]*actor{}},
	}
	a, err := r.findLiving(t.Context(), " fork\n")
	faulttest.Must(t, err)
	a.done()
	if a.record.Row().Name != "fork" {
		t.Errorf("got the branch %s", a.record.Row().Name)
	}
	for ref, want := range map[string]struct {
		code  api.Code
		about string
	}{
		"old":    {api.CodeBranchReleased, "br-b0"},
		"br-a":   {api.CodeAmbiguousRef, "br-aa"},
		"nobody": {api.CodeNotFound, "no branch"},
	} {
		_, err := r.findLiving(t.Context(), ref)
		faulttest.WantRefusal(t, err, want.code, want.about)
	}
	for _, ref := range []string{"v1", "main~1", "c4"} {
		if _, err := r.findLiving(t.Context(), ref); api.CodeOf(err) != api.CodeNotFound || !strings.Contains(fault.Explain(err).Hint, "ramet fork "+ref) {
			t.Errorf("%s: got %#v, want a hint to fork it", ref, err)
		}
	}
	if len(r.actors.byID) != 0 {
		t.Errorf("%d actors were left", len(r.actors.byID))
	}
}
