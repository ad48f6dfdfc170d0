package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// probeFolder is where doctor writes its trial object in the bucket.
const probeFolder = "doctor"

// diagnose checks a fleet's Postgres and S3. It creates no table, and leaves no object behind.
func (f FleetConfig) diagnose(ctx context.Context, masterKeys []seal.Key) []api.Check {
	contents, err := catalog.PeekPostgres(ctx, f.postgresAddress(), masterKeys...)
	if errors.Is(err, catalog.ErrWrongKey) {
		err = errForeignKey
	}
	detail := "it takes writes, and the master key opens its orgs"
	if contents.FleetSecret == nil {
		detail = "it takes writes, and has no fleet yet"
	}
	database := newCheck("database", detail, err)

	s3, err := bucket.NewClient(f.storeLocation())
	if err != nil {
		return []api.Check{database, newCheck("store", "", err)}
	}
	defer s3.Close()
	err = probeBucket(ctx, s3)
	if err == nil && database.Status == api.CheckOK {
		err = f.checkPairing(ctx, s3, contents, masterKeys)
	}
	return []api.Check{database, newCheck("store", f.Store+" can be written, read, listed and deleted from", err)}
}

// probeBucket makes each kind of request that a host needs, a conditional write included.
func probeBucket(ctx context.Context, s3 *bucket.Client) error {
	folder := path.Join(probeFolder, rand.Text())
	if _, err := s3.ClaimFolder(ctx, path.Join(folder, "probe"), "ramet doctor\n"); err != nil {
		return err
	}
	return s3.RemoveAll(ctx, folder)
}

// checkPairing fails unless the bucket and the database belong together. It gives the errors that
// ensureMark would give at a host's start, but writes no mark.
func (f FleetConfig) checkPairing(ctx context.Context, s3 *bucket.Client, contents catalog.Contents, masterKeys []seal.Key) error {
	mark, err := s3.Read(ctx, markName)
	switch {
	case errors.Is(err, fs.ErrNotExist) && len(contents.Orgs) > 0:
		return f.errUnmarked("another folder")
	case errors.Is(err, fs.ErrNotExist):
		// The fleet is new, and its first host will write the mark.
	case err != nil:
		return err
	case contents.FleetSecret == nil:
		return f.errForeignMark()
	default:
		if err := f.compareMark(mark, *contents.FleetSecret); err != nil {
			return err
		}
	}
	return f.checkBucketIsKnown(ctx, s3, masterKeys)
}
