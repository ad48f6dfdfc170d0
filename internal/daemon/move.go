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

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// movingName is the file in which a move that has not ended keeps the sum of the catalog that it copies.
const movingName = "moving"

// Move is how a home goes into a fleet.
type Move struct {
	Names    map[string]string // the orgs that get another name there
	KeyFile  string            // of the fleet's master key, if that is not the home's
	Stop     func() error      // ends the home's daemon, once nothing else stands in the way
	Progress func(api.Task)
}

// Moved is what went.
type Moved struct {
	Orgs  []string `json:"orgs"`
	Bytes int64    `json:"bytes"`
}

// MoveIntoFleet copies all of a home, and makes it a host's. The rows go last and
// at once, so after a failure it can be run again. If the rows had arrived by then,
// it copies nothing, since the fleet may have gone on from them, and it refuses a
// home that has gone on too.
func MoveIntoFleet(ctx context.Context, cfg Config, how Move) (moved Moved, err error) {
	fleet := cfg.Fleet
	if cfg.Fleet = (FleetConfig{}); !fleet.joins() {
		fleet.Store = "none"
	}
	if err := fleet.check(); err != nil {
		return moved, err
	}
	if version, _ := readFormat(cfg.Home); version == fleetHome {
		return moved, api.Errorf(api.CodeInvalidRequest, "%s is already in a fleet", cfg.Home).WithHint("Start it with `ramet serve`.")
	}
	masters, err := cfg.readHome()
	if err != nil {
		return moved, err
	} else if !exists(filepath.Join(cfg.Home, catalogName)) {
		return moved, api.Errorf(api.CodeNotFound, "%s has nothing to move", cfg.Home).WithHint("Set RAMET_HOME to a daemon's home.")
	}
	fleetKeys := masters
	if how.KeyFile != "" {
		if fleetKeys, err = readKeys(how.KeyFile); err != nil {
			return moved, err
		}
	}
	s, err := fleet.connect(ctx, fleetKeys, slog.New(slog.DiscardHandler))
	if errors.Is(err, errForeignKey) {
		return moved, errForeignKey.WithHint("Name the fleet's with --fleet-key.")
	} else if err != nil {
		return moved, err
	}
	defer s.Close()
	if err := how.Stop(); err != nil {
		return moved, err
	}
	lock, err := lockHome(cfg.Home)
	if err != nil {
		return moved, err
	}
	defer lock.Close()
	if err := cfg.checkCatalog(ctx, masters); err != nil {
		return moved, err
	}
	own, err := catalog.OpenSQLite(ctx, filepath.Join(cfg.Home, catalogName), masters...)
	if err != nil {
		return moved, err
	}
	defer own.Close()
	moves, copied, err := planMoves(ctx, own, s.rows, how.Names)
	if err != nil {
		return moved, err
	}
	state, err := sumCatalog(ctx, cfg.Home, own, s.secret)
	if err != nil {
		return moved, err
	}
	note := filepath.Join(cfg.Home, movingName)
	if copied == 0 && !exists(note) { // with a note, an earlier try may have uploaded the files
		if err := s.checkFoldersFree(ctx, moves); err != nil {
			return moved, err
		}
	}
	if copied == 0 {
		if err = vfs.Replace(vfs.OS{}, note, state); err == nil {
			err = s.copyIn(ctx, cfg.Home, moves, how.Progress)
		}
	} else if then, _ := os.ReadFile(note); copied < len(moves) || !bytes.Equal(then, state) { // without a note, nothing shows that they are the same
		err = api.Errorf(api.CodeStoreRefused, "the fleet has a copy of %s from an earlier move, which may lack what the home has now", cfg.Home).
			WithHint("Move the home to an empty database and store. Or bring its newer branches over with `ramet export` and `ramet import`, and give the host an empty RAMET_HOME.")
	}
	if err == nil {
		err = writeFormat(cfg.Home, fleetHome)
	}
	if err != nil {
		return moved, err
	}
	_ = os.Remove(note) // nothing reads it in a fleet's home
	for _, m := range moves {
		moved.Orgs, moved.Bytes = append(moved.Orgs, m.As), moved.Bytes+m.StoredBytes
	}
	return moved, nil
}

// planMoves also counts the orgs that an earlier run has copied, which it knows by their keys.
func planMoves(ctx context.Context, from, to *catalog.Catalog, names map[string]string) (moves []catalog.Move, copied int, err error) {
	orgs, err := from.Orgs(ctx)
	if err != nil {
		return nil, 0, err
	}
	for old := range names {
		if !slices.ContainsFunc(orgs, func(o *catalog.Org) bool { return o.ID == old }) {
			return nil, 0, api.Errorf(api.CodeNotFound, "the home has no org %.200q", old).WithHint("`ramet org ls` lists them.")
		}
	}
	there, err := to.Orgs(ctx)
	if err != nil {
		return nil, 0, err
	}
	for _, o := range orgs {
		m := catalog.Move{From: o, As: cmp.Or(names[o.ID], o.ID)}
		if err := engine.CheckOrg(m.As); err != nil {
			return nil, 0, err
		}
		switch twin := slices.IndexFunc(there, func(other *catalog.Org) bool { return other.Key == o.Key }); {
		case twin >= 0 && there[twin].ID != m.As:
			return nil, 0, api.Errorf(api.CodeInvalidRequest, "an earlier move copied the org %s as %s", o.ID, there[twin].ID).
				WithHint("Finish that one, with --rename %s=%s.", o.ID, there[twin].ID)
		case twin >= 0:
			m.StoredBytes = there[twin].StoredBytes
			copied++
		case slices.ContainsFunc(there, func(other *catalog.Org) bool { return other.ID == m.As }),
			slices.ContainsFunc(moves, func(other catalog.Move) bool { return other.As == m.As }):
			return nil, 0, api.Errorf(api.CodeNameTaken, "the fleet already has an org %s", m.As).WithHint("Give this one another name, with --rename %s=NAME.", o.ID)
		}
		moves = append(moves, m)
	}
	return moves, copied, nil
}

// sumCatalog returns a line that differs if any of a home's rows does, or the fleet that they go to.
func sumCatalog(ctx context.Context, home string, own *catalog.Catalog, fleet seal.Key) ([]byte, error) {
	rows, err := os.CreateTemp(home, scratchName)
	if err != nil {
		return nil, unusableHome(err)
	}
	defer func() { _ = os.Remove(rows.Name()) }() // or the next start does
	defer rows.Close()
	sum := hmac.New(sha256.New, fleet[:])
	if err = own.CopyTo(ctx, rows.Name()); err == nil { // the file itself also changes when no row does
		_, err = io.Copy(sum, rows)
	}
	if err != nil {
		return nil, fmt.Errorf("copy the catalog: %w", err)
	}
	return fmt.Appendf(nil, "%x\n", sum.Sum(nil)), nil
}

// checkFoldersFree refuses to move an org among files that the fleet's database does not know,
// which its first collection would take for garbage.
func (s services) checkFoldersFree(ctx context.Context, moves []catalog.Move) error {
	for _, m := range moves {
		used, err := s.s3.HasFiles(ctx, engine.SharedFolder(m.As))
		if err != nil {
			return err
		}
		if used {
			return api.Errorf(api.CodeStoreRefused, "the store has files in %s, but the fleet has no org %s", engine.SharedFolder(m.As), m.As).
				WithHint("Give the org another name, with --rename %s=NAME. If those files are not needed, delete them.", m.From.ID)
		}
	}
	return nil
}

// copyIn uploads the orgs' files, which sets their StoredBytes, and then adds their rows.
func (s services) copyIn(ctx context.Context, home string, moves []catalog.Move, progress func(api.Task)) (err error) {
	for i, m := range moves {
		if moves[i].StoredBytes, err = uploadFolder(ctx, s.s3, filepath.Join(home, orgsName, m.From.ID), m.As, progress); err != nil {
			return err
		}
	}
	progress(api.Task{Step: "copying the catalog"})
	return s.rows.CopyIn(ctx, moves)
}

// uploadFolder returns the bytes of an org's files.
func uploadFolder(ctx context.Context, to *bucket.Client, dir, org string, progress func(api.Task)) (total int64, err error) {
	const atOnce = 64 << 20 // of bytes, so that a slow link still ends each upload in time
	sizes := map[string]int64{}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(name, vfs.TempSuffix) {
			if info, err = entry.Info(); err == nil {
				sizes[name], total = info.Size(), total+info.Size()
			}
		}
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	group, uploading := errgroup.WithContext(ctx)
	room, started := semaphore.NewWeighted(atOnce), int64(0)
	for name, size := range sizes {
		weight := min(max(size, atOnce/16), atOnce)
		if room.Acquire(uploading, weight) != nil {
			break
		}
		progress(api.Task{Step: "uploading the org " + org, Done: int(started >> 20), Total: int(total >> 20)})
		started += size
		group.Go(func() error {
			defer room.Release(weight)
			return to.Upload(uploading, path.Join(engine.SharedFolder(org), name), filepath.Join(dir, name))
		})
	}
	return total, cmp.Or(group.Wait(), context.Cause(ctx))
}
