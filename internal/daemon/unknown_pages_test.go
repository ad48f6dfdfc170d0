package daemon

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// homeWithPages returns a home in which the orgs default and acme have a pack each. Its catalog knows
// only the given orgs.
func homeWithPages(t *testing.T, orgs ...string) Config {
	home := homeWith(t, files{formatName: format1, keyName: key1})
	rows, err := catalog.OpenSQLite(t.Context(), filepath.Join(home, catalogName), seal.Key{0xab})
	must(t, err)
	for _, id := range orgs {
		_, err := rows.Org(t.Context(), id)
		must(t, err)
	}
	must(t, rows.Close())
	for _, id := range []string{"default", "acme"} {
		packs := filepath.Join(home, orgsName, id, "packs")
		must(t, os.MkdirAll(packs, 0o700))
		must(t, os.WriteFile(filepath.Join(packs, "1.pack"), []byte("pages"), 0o600))
	}
	must(t, os.MkdirAll(filepath.Join(home, orgsName, "unused", "packs"), 0o700))
	return Config{Home: home}
}

// wantCheck fails the test unless doctor's check of some name has a status, and a detail that holds about.
func wantCheck(t *testing.T, cfg Config, name string, status api.CheckStatus, about string) {
	t.Helper()
	checks := cfg.checkState(t.Context())
	if !slices.ContainsFunc(checks, func(c api.Check) bool {
		return c.Name == name && c.Status == status && strings.Contains(c.Detail, about)
	}) {
		t.Errorf("got %+v, want %s to be %s about %q", checks, name, status, about)
	}
}

func TestPagesThatTheCatalogDoesNotKnowAreRefused(t *testing.T) {
	cut := homeWithPages(t, "default", "acme")
	must(t, os.Truncate(filepath.Join(cut.Home, catalogName), 0))
	for name, cfg := range map[string]Config{"0 bytes": cut, "only a schema": homeWithPages(t), "one org lacks": homeWithPages(t, "default")} {
		t.Run(name, func(t *testing.T) {
			before, err := os.ReadFile(filepath.Join(cfg.Home, catalogName))
			must(t, err)
			_, err = Open(t.Context(), cfg, quiet)
			wantRefusal(t, err, api.CodeStoreRefused, "has pages of the org acme")
			wantCheck(t, cfg, "home", api.CheckFail, "has pages of the org acme")
			after, err := os.ReadFile(filepath.Join(cfg.Home, catalogName))
			if err != nil || !bytes.Equal(before, after) {
				t.Errorf("the catalog changed (%v)", err)
			}
		})
	}
}

func TestDoctorFailsWithAWrongMasterKey(t *testing.T) {
	cfg := homeWithPages(t, "default", "acme")
	must(t, cfg.checkCatalog(t.Context(), []seal.Key{{0xab}}))
	must(t, writeKeys(cfg.keyFile(), []seal.Key{{0xcd}}))
	wantCheck(t, cfg, "home", api.CheckFail, "the master key is not this catalog's")
}
