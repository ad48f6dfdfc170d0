package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"github.com/pressly/goose/v3"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Contents is what a look into a catalog shows. It is empty for one that is yet to be made.
type Contents struct {
	Orgs        []string  // the ids, with those of orgs that are being removed
	FleetSecret *seal.Key // nil unless hosts have shared the catalog
}

// PeekSQLite fails as OpenSQLite would, but makes, migrates and changes nothing.
// Another process may have the file open.
func PeekSQLite(ctx context.Context, path string, masters ...seal.Key) (Contents, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 { // SQLite would delete the journal of an empty file
		return Contents{}, nil
	}
	if err != nil {
		return Contents{}, err
	}
	options := url.Values{"mode": {"rw"}, "_pragma": {patience, "query_only(on)"}} // with mode=ro, it would leave a journal behind
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
	if err != nil {
		return Contents{}, err
	}
	defer db.Close()
	c := newCatalog(ctx, db, goose.DialectSQLite3, masters)
	return c.peek(ctx, `SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'orgs')`)
}

// PeekPostgres is PeekSQLite for OpenPostgres.
func PeekPostgres(ctx context.Context, url string, masters ...seal.Key) (Contents, error) {
	c, err := connectPostgres(ctx, url, masters)
	if err != nil {
		return Contents{}, err
	}
	defer c.Close()
	writable, err := first(list(c.read(ctx), scanValue[bool], `SELECT current_setting('transaction_read_only') = 'off'
		AND COALESCE(has_schema_privilege(current_schema(), 'CREATE'), false)`))
	if err != nil {
		return Contents{}, err
	}
	if !writable {
		return Contents{}, api.Errorf(api.CodeStoreRefused, "Postgres does not let this user make tables").
			WithHint("Give --database the primary server, and a user who may make tables in it.")
	}
	return c.peek(ctx, `SELECT to_regclass('orgs') IS NOT NULL`)
}

// peek reads only columns that every migration has. hasTables is a query for whether any has run.
func (c *Catalog) peek(ctx context.Context, hasTables string) (found Contents, err error) {
	made, err := first(list(c.read(ctx), scanValue[bool], hasTables))
	if err != nil || !made {
		return found, err
	}
	version, err := first(list(c.read(ctx), scanValue[int], `SELECT COALESCE(MAX(version_id), 0) FROM `+goose.DefaultTablename))
	if err != nil {
		return found, err
	}
	known, _ := migrations.ReadDir("migrations") // fails only for a malformed name
	if version > len(known) {
		return found, fmt.Errorf("the catalog was %w: migration %d", seal.ErrNewer, version)
	}
	orgs, err := list(c.read(ctx), c.scanOrg, `SELECT org, data_key, created_at, 0, 0, 0 FROM orgs`)
	for _, o := range orgs {
		if o.ID == fleetOrg {
			found.FleetSecret = &o.Key
		} else {
			found.Orgs = append(found.Orgs, o.ID)
		}
	}
	return found, err
}
