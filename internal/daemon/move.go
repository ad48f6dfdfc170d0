package daemon

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// moveNoteName is a file in the home that exists while a move is unfinished. It holds the checksum
// of the catalog that the move copies.
const moveNoteName = "moving"

const (
	// maxUploadBytes limits the bytes of the uploads that run at once, so that each of them ends in
	// time on a slow link too.
	maxUploadBytes = 64 * units.MiB
	// maxUploads limits the uploads of small files that run at once.
	maxUploads = 16
)

// MoveOptions says how MoveIntoFleet moves a home.
type MoveOptions struct {
	// Names gives the new name of each org that is to have another name in the fleet.
	Names map[string]string
	// KeyFile holds the fleet's master key. If it is empty, the fleet has the home's key.
	KeyFile string
	// Stop ends the home's daemon. It is called only after the fleet has been reached.
	Stop func() error
	// Progress is told of each step.
	Progress func(api.Task)
}

// MoveResult lists the orgs that were moved, by their names in the fleet, and the size of their files.
type MoveResult struct {
	Orgs  []string `json:"orgs"`
	Bytes int64    `json:"bytes"`
}

// MoveIntoFleet copies everything in a standalone home into the fleet that cfg names, and turns the
// home into that of a fleet's host.
//
// The files go first, and the catalog's rows go last in one transaction, so a move that failed can be
// run again. If the rows had already arrived, the second run copies nothing, since the fleet may have
// changed them since. It then fails if the home has changed too.
func MoveIntoFleet(ctx context.Context, cfg Config, options MoveOptions) (MoveResult, error) {
	fleetConfig := cfg.Fleet
	if !fleetConfig.enabled() {
		return MoveResult{}, errIncompleteFleet()
	}
	if err := fleetConfig.check(); err != nil {
		return MoveResult{}, err
	}
	// The home is still standalone, and must be read as such.
	cfg.Fleet = FleetConfig{}
	homeKeys, err := cfg.readMovableHome()
	if err != nil {
		return MoveResult{}, err
	}
	fleetKeys := homeKeys
	if options.KeyFile != "" {
		if fleetKeys, err = readKeys(options.KeyFile); err != nil {
			return MoveResult{}, err
		}
	}
	services, err := fleetConfig.connect(ctx, fleetKeys, slog.New(slog.DiscardHandler))
	if errors.Is(err, errForeignKey) {
		return MoveResult{}, errForeignKey.WithHint("Name the fleet's with --fleet-key.")
	}
	if err != nil {
		return MoveResult{}, err
	}
	defer services.Close()

	if err := options.Stop(); err != nil {
		return MoveResult{}, err
	}
	lock, err := lockHome(cfg.Home)
	if err != nil {
		return MoveResult{}, err
	}
	defer lock.Close()
	moves, err := cfg.copyHome(ctx, homeKeys, services, options)
	if err != nil {
		return MoveResult{}, err
	}
	if err := writeFormat(cfg.Home, fleetHome); err != nil {
		return MoveResult{}, err
	}
	// A note that stays behind does no harm, since nothing reads it in a fleet's home.
	_ = os.Remove(filepath.Join(cfg.Home, moveNoteName))

	var result MoveResult
	for _, move := range moves {
		result.Orgs = append(result.Orgs, move.As)
		result.Bytes += move.StoredBytes
	}
	return result, nil
}

// readMovableHome returns the master keys of a standalone home that has a catalog.
func (cfg Config) readMovableHome() ([]seal.Key, error) {
	// An error of readFormat comes up again in readHome.
	if version, _ := readFormat(cfg.Home); version == fleetHome {
		return nil, api.Errorf(api.CodeInvalidRequest, "%s is already in a fleet", cfg.Home).
			WithHint("Start it with `ramet serve`.")
	}
	keys, err := cfg.readHome()
	if err != nil {
		return nil, err
	}
	if !cfg.hasCatalog() {
		return nil, api.Errorf(api.CodeNotFound, "%s has nothing to move", cfg.Home).
			WithHint("Set RAMET_HOME to a daemon's home.")
	}
	return keys, nil
}

// copyHome makes sure that the fleet has every org of the home, and returns their moves. The caller
// holds the home's lock.
func (cfg Config) copyHome(ctx context.Context, homeKeys []seal.Key, services fleetServices, options MoveOptions) ([]catalog.Move, error) {
	if err := cfg.checkCatalog(ctx, homeKeys); err != nil {
		return nil, err
	}
	source, err := catalog.OpenSQLite(ctx, filepath.Join(cfg.Home, catalogName), homeKeys...)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	moves, alreadyCopied, err := planMoves(ctx, source, services.catalog, options.Names)
	if err != nil {
		return nil, err
	}
	checksum, err := checksumCatalog(ctx, cfg.Home, source, services.secret)
	if err != nil {
		return nil, err
	}

	note := filepath.Join(cfg.Home, moveNoteName)
	if alreadyCopied > 0 {
		// Only the note can show that the home is as it was, so a note that is missing counts as a change.
		earlierChecksum, _ := os.ReadFile(note)
		if alreadyCopied < len(moves) || !bytes.Equal(earlierChecksum, checksum) {
			return nil, api.Errorf(api.CodeStoreRefused, "the fleet has a copy of %s from an earlier move, which may lack what the home has now", cfg.Home).
				WithHint("Move the home to an empty database and store. Or bring its newer branches over with " +
					"`ramet export` and `ramet import`, and give the host an empty RAMET_HOME.")
		}
		return moves, nil
	}
	// If there is a note, the files in the bucket may be those of an earlier attempt.
	if !exists(note) {
		if err := services.checkFoldersFree(ctx, moves); err != nil {
			return nil, err
		}
	}
	if err := vfs.Replace(vfs.OS{}, note, checksum); err != nil {
		return nil, err
	}
	return moves, services.copyIn(ctx, cfg.Home, moves, options.Progress)
}

// planMoves returns a move for each org of the source. It also counts the orgs that an earlier run
// has already copied, which it recognises by their encryption keys.
func planMoves(ctx context.Context, source, target *catalog.Catalog, names map[string]string) (moves []catalog.Move, alreadyCopied int, err error) {
	orgs, err := source.Orgs(ctx)
	if err != nil {
		return nil, 0, err
	}
	for oldName := range names {
		if !hasOrg(orgs, oldName) {
			return nil, 0, api.Errorf(api.CodeNotFound, "the home has no org %.200q", oldName).
				WithHint("`ramet org ls` lists them.")
		}
	}
	fleetOrgs, err := target.Orgs(ctx)
	if err != nil {
		return nil, 0, err
	}
	for _, org := range orgs {
		move := catalog.Move{From: org, As: cmp.Or(names[org.ID], org.ID)}
		if err := validate.Org(move.As); err != nil {
			return nil, 0, err
		}
		copyIndex := slices.IndexFunc(fleetOrgs, func(other *catalog.Org) bool { return other.Key == org.Key })
		namePlanned := slices.ContainsFunc(moves, func(other catalog.Move) bool { return other.As == move.As })
		if copyIndex >= 0 {
			copied := fleetOrgs[copyIndex]
			if copied.ID != move.As {
				return nil, 0, api.Errorf(api.CodeInvalidRequest, "an earlier move copied the org %s as %s", org.ID, copied.ID).
					WithHint("Finish that one, with --rename %s=%s.", org.ID, copied.ID)
			}
			move.StoredBytes = copied.StoredBytes
			alreadyCopied++
		} else if namePlanned || hasOrg(fleetOrgs, move.As) {
			return nil, 0, api.Errorf(api.CodeNameTaken, "the fleet already has an org %s", move.As).
				WithHint("Give this one another name, with --rename %s=NAME.", org.ID)
		}
		moves = append(moves, move)
	}
	return moves, alreadyCopied, nil
}

func hasOrg(orgs []*catalog.Org, id string) bool {
	return slices.ContainsFunc(orgs, func(org *catalog.Org) bool { return org.ID == id })
}

// checksumCatalog returns a line of text that changes if any row of the catalog changes, or if the
// rows go to another fleet.
func checksumCatalog(ctx context.Context, home string, source *catalog.Catalog, fleetSecret seal.Key) ([]byte, error) {
	// The catalog's own file changes even when no row does, so the checksum is of a fresh copy.
	scratch, err := os.CreateTemp(home, scratchPattern)
	if err != nil {
		return nil, errUnusableHome(err)
	}
	// If this removal fails, the next start removes the file.
	defer func() { _ = os.Remove(scratch.Name()) }()
	defer scratch.Close()
	if err := source.CopyTo(ctx, scratch.Name()); err != nil {
		return nil, fmt.Errorf("copy the catalog: %w", err)
	}
	sum := hmac.New(sha256.New, fleetSecret[:])
	if _, err := io.Copy(sum, scratch); err != nil {
		return nil, fmt.Errorf("copy the catalog: %w", err)
	}
	return fmt.Appendf(nil, "%x\n", sum.Sum(nil)), nil
}

// checkFoldersFree refuses to move an org into a folder of the bucket that already has files. The
// fleet's database does not know those files, so the org's first collection would delete them.
func (s fleetServices) checkFoldersFree(ctx context.Context, moves []catalog.Move) error {
	for _, move := range moves {
		folder := fleet.OrgFolder(move.As)
		used, err := s.s3.HasFiles(ctx, folder)
		if err != nil {
			return err
		}
		if used {
			return api.Errorf(api.CodeStoreRefused, "the store has files in %s, but the fleet has no org %s", folder, move.As).
				WithHint("Give the org another name, with --rename %s=NAME. If those files are not needed, delete them.", move.From.ID)
		}
	}
	return nil
}

// copyIn uploads the orgs' files, sets StoredBytes in each move, and then adds the orgs' rows.
func (s fleetServices) copyIn(ctx context.Context, home string, moves []catalog.Move, progress func(api.Task)) (err error) {
	for i, move := range moves {
		dir := filepath.Join(home, orgsName, move.From.ID)
		if moves[i].StoredBytes, err = uploadFolder(ctx, s.s3, dir, move.As, progress); err != nil {
			return err
		}
	}
	progress(api.Task{Step: "copying the catalog"})
	return s.catalog.CopyIn(ctx, moves)
}

// uploadFolder uploads the files below dir to an org's folder in the bucket, and returns their size.
func uploadFolder(ctx context.Context, s3 *bucket.Client, dir, org string, progress func(api.Task)) (int64, error) {
	sizes, total, err := fileSizes(dir)
	if err != nil {
		return 0, err
	}
	uploads, uploadCtx := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(maxUploadBytes)
	var startedBytes int64
	for name, size := range sizes {
		weight := min(max(size, maxUploadBytes/maxUploads), maxUploadBytes)
		if room.Acquire(uploadCtx, weight) != nil {
			// An upload has failed or ctx has ended. Both are reported below.
			break
		}
		progress(api.Task{Step: "uploading the org " + org, Done: int(startedBytes / units.MiB), Total: int(total / units.MiB)})
		startedBytes += size
		uploads.Go(func() error {
			defer room.Release(weight)
			return s3.Upload(uploadCtx, path.Join(fleet.OrgFolder(org), name), filepath.Join(dir, name))
		})
	}
	if err := uploads.Wait(); err != nil {
		return 0, err
	}
	return total, context.Cause(ctx)
}

// fileSizes returns the size of each file below dir by its relative path, and their sum. It leaves
// out temporary files. A folder that does not exist has no files.
func fileSizes(dir string) (sizes map[string]int64, total int64, err error) {
	sizes = map[string]int64{}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasSuffix(name, vfs.TempSuffix) {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		sizes[name] = info.Size()
		total += info.Size()
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, err
	}
	return sizes, total, nil
}
