package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// The checks in this file refuse to start on stored pages that the catalog does not know. Such a
// catalog is truncated or out of date, and the first collection would delete the pages as garbage.

// inspectHome does what readHome does, and for a standalone home also checks the catalog.
func (cfg Config) inspectHome(ctx context.Context) ([]seal.Key, error) {
	masterKeys, err := cfg.readHome()
	if err != nil || cfg.Fleet.enabled() {
		return masterKeys, err
	}
	return masterKeys, cfg.checkCatalog(ctx, masterKeys)
}

// checkCatalog fails if a home's own catalog does not open with its keys, or lacks an org
// that has files. It changes nothing, and a daemon may be running in the home.
func (cfg Config) checkCatalog(ctx context.Context, masterKeys []seal.Key) error {
	orgs := filepath.Join(cfg.Home, orgsName)
	// The folders are listed before the rows are read. An org's row is written before its files, so
	// an org that a running daemon creates meanwhile cannot look unknown.
	folders, err := os.ReadDir(orgs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errUnusableHome(err)
	}
	known, err := catalog.PeekSQLite(ctx, filepath.Join(cfg.Home, catalogName), masterKeys...)
	if errors.Is(err, catalog.ErrWrongKey) && cfg.neededKey() != "" {
		return cfg.errLacksNeededKey(masterKeys)
	}
	if err != nil {
		return err
	}
	for _, entry := range folders {
		id := entry.Name()
		if entry.Type().IsRegular() || validate.Org(id) != nil || slices.Contains(known.Orgs, id) {
			continue
		}
		hasPages, err := vfs.HasFiles(filepath.Join(orgs, id))
		if err != nil {
			return errUnusableHome(err)
		}
		if hasPages {
			return api.Errorf(api.CodeStoreRefused, "%s has pages of the org %s, which its %s does not know", cfg.Home, id, catalogName).
				WithHint("Put the whole %s back, or restore a backup into a new folder. If those pages are not needed, delete %s.",
					catalogName, filepath.Join(orgs, id))
		}
	}
	return nil
}

// checkBucketIsKnown fails if the bucket has pages although no fleet has ever run on the database.
// Every fleet that has run has the org `default`, so only that org is looked for. The folders of other
// orgs are checked when such an org is created: a host that was cut off while it removed an org can
// leave files behind, and those must not keep the fleet from starting.
func (f FleetConfig) checkBucketIsKnown(ctx context.Context, s3 *bucket.Client, masterKeys []seal.Key) error {
	// The files are listed before the rows are read, for the same reason as in checkCatalog.
	hasPages, err := s3.HasFiles(ctx, orgsName)
	if err != nil || !hasPages {
		return err
	}
	known, err := catalog.PeekPostgres(ctx, f.postgresAddress(), masterKeys...)
	if err != nil || slices.Contains(known.Orgs, api.DefaultOrg) {
		return err
	}
	if len(known.Orgs) > 0 {
		// A home was moved in with its `default` renamed, which explains the files of the other orgs.
		hasPages, err = s3.HasFiles(ctx, fleet.OrgFolder(api.DefaultOrg))
	}
	if err != nil || !hasPages {
		return err
	}
	return api.Errorf(api.CodeStoreRefused, "%s has pages, which the database does not know", f.Store).
		WithHint("Correct --database, restore it, or finish the `ramet fleet move` that put them there. For a new fleet, give --store another prefix.")
}
