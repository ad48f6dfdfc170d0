package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// probeFolder is where doctor writes its trial object in the bucket.
const probeFolder = "doctor"

// diagnose checks a fleet's Postgres, and its S3. It makes no table, and leaves no object.
func (f FleetConfig) diagnose(ctx context.Context, masters []seal.Key) []api.Check {
	known, err := catalog.PeekPostgres(ctx, f.Database, masters...)
	if errors.Is(err, catalog.ErrWrongKey) {
		err = errForeignKey
	}
	detail := "it takes writes, and the master key opens its orgs"
	if known.FleetSecret == nil {
		detail = "it takes writes, and has no fleet yet"
	}
	database := grade("database", detail, err)

	s3, err := bucket.NewClient(bucket.LocationFromEnv(f.Store))
	if err != nil {
		return []api.Check{database, grade("store", "", err)}
	}
	defer s3.Close()
	err = probe(ctx, s3)
	if err == nil && database.Status == api.CheckOK {
		err = f.checkPairing(ctx, s3, known, masters)
	}
	return []api.Check{database, grade("store", fmt.Sprintf("%s can be written, read, listed and deleted from", f.Store), err)}
}

// probe makes each kind of request that a host needs, a conditional write included.
func probe(ctx context.Context, s3 *bucket.Client) error {
	folder := path.Join(probeFolder, rand.Text())
	if _, err := s3.Mark(ctx, path.Join(folder, "probe"), "ramet doctor\n"); err != nil {
		return err
	}
	return s3.RemoveAll(ctx, folder)
}

// checkPairing fails as a host's start would, unless the bucket and the database belong together.
func (f FleetConfig) checkPairing(ctx context.Context, s3 *bucket.Client, known catalog.Contents, masters []seal.Key) error {
	found, err := s3.Read(ctx, markName)
	switch {
	case errors.Is(err, fs.ErrNotExist) && len(known.Orgs) > 0:
		return f.errUnmarked("another folder")
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case known.FleetSecret == nil:
		return f.errForeignMark()
	default:
		if err := f.compareMark(found, *known.FleetSecret); err != nil {
			return err
		}
	}
	return f.checkNewFleet(ctx, s3, masters)
}
