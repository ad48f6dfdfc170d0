package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// This file refuses stored pages that the catalog does not know. Such a catalog is a cut or an
// old copy, and a collection would take the pages for garbage.

// inspectHome is readHome, and checks the home's own catalog too.
func (cfg Config) inspectHome(ctx context.Context) ([]seal.Key, error) {
	masters, err := cfg.readHome()
	if err != nil || cfg.Fleet.joins() {
		return masters, err
	}
	return masters, cfg.checkCatalog(ctx, masters)
}

// checkCatalog fails if a home's own catalog does not open with its keys, or lacks an org
// that has files. It changes nothing, and a daemon may be running in the home.
func (cfg Config) checkCatalog(ctx context.Context, masters []seal.Key) error {
	orgs := filepath.Join(cfg.Home, orgsName)
	folders, err := os.ReadDir(orgs) // before the rows, since an org's row is older than its files
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unusableHome(err)
	}
	known, err := catalog.PeekSQLite(ctx, filepath.Join(cfg.Home, catalogName), masters...)
	if err != nil {
		return err
	}
	for _, entry := range folders {
		id := entry.Name()
		if entry.Type().IsRegular() || engine.CheckOrg(id) != nil || slices.Contains(known.Orgs, id) {
			continue
		}
		used, err := vfs.HasFiles(filepath.Join(orgs, id))
		if err != nil {
			return unusableHome(err)
		}
		if used {
			return api.Errorf(api.CodeStoreRefused, "%s has pages of the org %s, which its %s does not know", cfg.Home, id, catalogName).
				WithHint("Put the whole %s back, or unpack a backup in an empty folder. If those pages are not needed, delete %s.", catalogName, filepath.Join(orgs, id))
		}
	}
	return nil
}

// checkNewFleet fails if the bucket has pages and the database has no org. Every fleet that has run
// has the org `default`. Other names are checked when an org is made, since a host that was cut
// off during a removal can leave files behind, and that must not keep a fleet from starting.
func (f FleetConfig) checkNewFleet(ctx context.Context, s3 *bucket.Client, masters []seal.Key) error {
	used, err := s3.HasFiles(ctx, orgsName) // before the rows, as above
	if err != nil || !used {
		return err
	}
	known, err := catalog.PeekPostgres(ctx, f.Database, masters...)
	if err != nil || slices.Contains(known.Orgs, api.DefaultOrg) {
		return err
	}
	if len(known.Orgs) > 0 { // a home was moved in, and its `default` renamed
		used, err = s3.HasFiles(ctx, engine.SharedFolder(api.DefaultOrg))
	}
	if err != nil || !used {
		return err
	}
	return api.Errorf(api.CodeStoreRefused, "%s has pages, which the database does not know", f.Store).
		WithHint("Correct --database, restore it, or finish the `ramet fleet move` that put them there. For a new fleet, give --store another prefix.")
}
