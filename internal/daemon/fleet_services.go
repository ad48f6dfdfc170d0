package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet/jobs"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// The mark is a small object in the bucket that says which fleet owns the bucket's folder. It keeps
// two fleets out of one folder, where each would collect the other's pages.
// docs/internals/formats.md describes it.
const (
	markName    = "fleet"
	markLine    = "ramet-fleet %d %x\n"
	markVersion = 1
	markIDBytes = 16
)

// markedStoreSetting records in the database the URL of the store that got the fleet's mark. It
// keeps one fleet from being started on a second, empty folder.
const markedStoreSetting catalog.Setting[string] = "store"

var errForeignKey = api.Errorf(api.CodeStoreRefused, "the master key is not this fleet's").
	WithHint("Give every host the same file, in %s.", keyVariable)

// fleetServices are a fleet's Postgres and S3, once they are known to belong together.
type fleetServices struct {
	catalog *catalog.Catalog
	s3      *bucket.Client
	// secret is the key that all hosts of the fleet share, and that identifies the fleet.
	secret seal.Key
}

func (s fleetServices) Close() error { return errors.Join(s.catalog.Close(), s.s3.Close()) }

// connect opens the fleet's Postgres and S3, and sets them up if the fleet is new. Once ctx ends,
// every call to the catalog fails.
func (f FleetConfig) connect(ctx context.Context, masterKeys []seal.Key, log *slog.Logger) (services fleetServices, err error) {
	if services.s3, err = bucket.NewClient(f.storeLocation()); err != nil {
		return services, err
	}
	services.catalog, err = catalog.OpenPostgres(ctx, f.postgresAddress(), masterKeys...)
	if errors.Is(err, catalog.ErrWrongKey) {
		return services, errForeignKey
	}
	if err != nil {
		return services, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, services.Close())
		}
	}()
	fleetRow, err := services.catalog.FleetOrg(ctx)
	if err != nil {
		return services, err
	}
	services.secret = fleetRow.Key
	if err := f.ensureMark(ctx, services.s3, fleetRow, masterKeys); err != nil {
		return services, err
	}
	return services, jobs.Prepare(ctx, services.catalog, log)
}

// ensureMark fails unless the bucket and the database belong together. It pairs them if both are new.
func (f FleetConfig) ensureMark(ctx context.Context, s3 *bucket.Client, fleetRow *catalog.Org, masterKeys []seal.Key) error {
	markedStores, err := markedStoreSetting.All(ctx, fleetRow)
	if err != nil {
		return err
	}
	mark, err := s3.Read(ctx, markName)
	if errors.Is(err, fs.ErrNotExist) {
		if len(markedStores) > 0 {
			return f.errUnmarked(markedStores[0])
		}
		// Check before marking: the mark of a wrong database would keep the right database out.
		if err := f.checkBucketIsKnown(ctx, s3, masterKeys); err != nil {
			return err
		}
		mark, err = s3.ClaimFolder(ctx, markName, markOf(fleetRow.Key))
	}
	if err != nil {
		return err
	}
	if err := f.compareMark(mark, fleetRow.Key); err != nil {
		return err
	}
	if len(markedStores) > 0 {
		return nil
	}
	return markedStoreSetting.Put(ctx, fleetRow, "", f.Store)
}

// markOf returns the mark of the fleet that has the given secret.
func markOf(secret seal.Key) string {
	id := sha256.Sum256(append([]byte("fleet/"), secret[:]...))
	return fmt.Sprintf(markLine, markVersion, id[:markIDBytes])
}

// compareMark fails unless a mark that was read from the bucket belongs to the fleet with the secret.
func (f FleetConfig) compareMark(mark string, secret seal.Key) error {
	var version int
	// A mark that does not parse fails the comparison below.
	_, _ = fmt.Sscanf(mark, "ramet-fleet %d", &version)
	if version > markVersion {
		return fmt.Errorf("%s was %w", f.Store, seal.ErrNewer)
	}
	if mark != markOf(secret) {
		return f.errForeignMark()
	}
	return nil
}

func (f FleetConfig) errForeignMark() error {
	return api.Errorf(api.CodeStoreRefused, "%s belongs to the fleet of another database", f.Store).
		WithHint("Correct --database, or give --store another prefix.")
}

func (f FleetConfig) errUnmarked(markedStore string) error {
	return api.Errorf(api.CodeStoreRefused, "%s does not have this fleet's pages, which were put in %s", f.Store, markedStore).
		WithHint("Correct --store and AWS_ENDPOINT_URL, or copy all of that folder there.")
}
