package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"github.com/pressly/goose/v3"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Contents is what a look into a catalog shows. It is empty if the catalog is yet to be created.
type Contents struct {
	// Orgs has the ids of all orgs, including those that are being removed.
	Orgs []string
	// FleetSecret is nil unless a fleet has used the catalog.
	FleetSecret *seal.Key
}

// PeekSQLite looks into a SQLite catalog, and fails where OpenSQLite would. It creates, migrates
// and changes nothing, so another process may have the file open.
func PeekSQLite(ctx context.Context, path string, masterKeys ...seal.Key) (Contents, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Contents{}, nil
	}
	if err != nil {
		return Contents{}, err
	}
	if info.Size() == 0 {
		// If SQLite opened an empty file, it would delete the journal beside it.
		return Contents{}, nil
	}
	// With mode=ro, SQLite would leave a journal behind. query_only forbids writes instead.
	db, err := connectSQLite(path, url.Values{"mode": {"rw"}, "_pragma": {busyTimeout, "query_only(on)"}})
	if err != nil {
		return Contents{}, err
	}
	defer db.Close()
	c := newCatalog(ctx, db, masterKeys)
	return c.peek(ctx, `SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'orgs')`)
}

// PeekPostgres looks into a fleet's catalog, and fails where OpenPostgres would. It creates,
// migrates and changes nothing.
func PeekPostgres(ctx context.Context, address PostgresAddress, masterKeys ...seal.Key) (Contents, error) {
	c, err := connectPostgres(ctx, address, masterKeys)
	if err != nil {
		return Contents{}, err
	}
	defer c.Close()
	writable, err := queryOne(c.reader(ctx), scanValue[bool], `SELECT current_setting('transaction_read_only') = 'off'
		AND COALESCE(has_schema_privilege(current_schema(), 'CREATE'), false)`)
	if err != nil {
		return Contents{}, address.ExplainMissingTLS(err)
	}
	if !writable {
		return Contents{}, api.Errorf(api.CodeStoreRefused, "Postgres does not let this user make tables").
			WithHint("Give --database the primary server, and a user who may make tables in it.")
	}
	return c.peek(ctx, `SELECT to_regclass('orgs') IS NOT NULL`)
}

// peek reads only columns of the first migration, since the catalog may be from an earlier release.
// hasTablesQuery asks, in the database's own dialect, whether any migration has run.
func (c *Catalog) peek(ctx context.Context, hasTablesQuery string) (Contents, error) {
	q := c.reader(ctx)
	hasTables, err := queryOne(q, scanValue[bool], hasTablesQuery)
	if err != nil || !hasTables {
		return Contents{}, err
	}
	version, err := queryOne(q, scanValue[int], `SELECT COALESCE(MAX(version_id), 0) FROM `+goose.DefaultTablename)
	if err != nil {
		return Contents{}, err
	}
	known, err := migrations.ReadDir("migrations")
	if err != nil {
		return Contents{}, err
	}
	if version > len(known) {
		return Contents{}, fmt.Errorf("the catalog was %w: migration %d", seal.ErrNewer, version)
	}
	keys, err := queryAll(q, c.scanDataKey, selectDataKeys)
	if err != nil {
		return Contents{}, err
	}
	var found Contents
	for _, k := range keys {
		if k.org == fleetOrg {
			found.FleetSecret = &k.key
		} else {
			found.Orgs = append(found.Orgs, k.org)
		}
	}
	return found, nil
}
