package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
)

// lowDisk is the free space below which a home or a cache gets a warning.
const lowDisk = 2 * units.GiB

// Doctor checks all that a daemon with these settings needs. It starts none,
// and changes nothing unless it is to fix: then it fetches a missing Firecracker.
func Doctor(ctx context.Context, cfg Config, fix bool) (checks []api.Check) {
	if fix {
		if program, err := cfg.fetchFirecracker(ctx); program != "" || err != nil {
			checks = append(checks, grade("fix", "fetched "+program+", which a daemon finds when it starts", err))
		}
	}
	drivers, err := cfg.Drivers(ctx)
	if err != nil {
		checks = append(checks, grade("driver", "", err))
	}
	checks = slices.Concat(checks, drivers.Checks, cfg.GPUs.Checks())
	if len(cfg.GPUs.Addresses) > 0 && err == nil {
		if _, err := (machine.Host{Drivers: drivers.All}).Booter(api.Shape{GPU: true}); err != nil {
			checks = append(checks, grade("gpu", "", err))
		}
	}
	checks = append(checks,
		grade("fuse", "a FUSE file system mounts", tryMount(ctx)),
		grade("agent", cfg.Agent, cfg.checkAgent()),
		checkImage(cfg.Cache),
	)
	return append(checks, cfg.checkState(ctx)...)
}

// checkState checks the home, and that its master key opens the catalog, there or in a fleet.
func (cfg Config) checkState(ctx context.Context) []api.Check {
	if err := cfg.Fleet.check(); err != nil {
		return []api.Check{grade("home", "", err)}
	}
	version, _ := readFormat(cfg.Home) // readHome reports its error
	unaddressed := version == fleetHome && !cfg.Fleet.joins()
	if unaddressed {
		// The fleet's addresses are in the flags of its `serve`, which doctor was not given. This
		// placeholder only has inspectHome accept a fleet's home. Nothing connects to it.
		cfg.Fleet.Database = "postgres://"
	}
	masters, err := cfg.inspectHome(ctx)
	if err != nil {
		return []api.Check{grade("home", "", err)}
	}
	checks := []api.Check{checkFolder("home", "RAMET_HOME", cfg.Home)}
	switch {
	case unaddressed:
		return append(checks, api.Check{
			Name: "database", Status: api.CheckWarn, Detail: "the home is a fleet's, and its Postgres, S3 and master key were not checked",
			Hint: "Give doctor the --database and --store that `ramet serve` has.",
		})
	case cfg.Fleet.joins():
		return append(checks, cfg.Fleet.diagnose(ctx, masters)...)
	}
	return checks
}

// grade returns a check that passed with detail, or failed with err.
func grade(name, detail string, err error) api.Check {
	if err == nil {
		return api.Check{Name: name, Status: api.CheckOK, Detail: detail}
	}
	e := engine.Explain(err)
	return api.Check{Name: name, Status: api.CheckFail, Detail: e.Message, Code: e.Code, Hint: e.Hint}
}

func tryMount(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "ramet-doctor-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(dir) }()
	files, err := pagefs.Mount(ctx, dir)
	if err != nil {
		return err
	}
	return files.Close()
}

func checkImage(cache string) api.Check {
	img, err := image.Cached(cache)
	if img != nil || err != nil {
		return grade("image", "the default image is built, in "+cache, err)
	}
	if folder := checkFolder("image", "RAMET_CACHE", cache); folder.Status != api.CheckOK {
		return folder
	}
	return grade("image", "the first spawn will build the default image, in "+cache, image.CheckTools())
}

// checkFolder checks a folder, or the nearest one above it that exists.
func checkFolder(name, variable, dir string) api.Check {
	nearest := dir
	for errors.Is(unix.Access(nearest, unix.F_OK), fs.ErrNotExist) {
		nearest = filepath.Dir(nearest)
	}
	var stat unix.Statfs_t
	err := unix.Access(nearest+"/", unix.W_OK|unix.X_OK)
	if err == nil {
		err = unix.Statfs(nearest, &stat)
	}
	if err != nil {
		return grade(name, "", api.Errorf(api.CodeHostUnsupported, "cannot write in %s: %v", nearest, err).
			WithHint("Set %s to a folder that you can write.", variable))
	}
	free := int64(stat.Bavail) * stat.Bsize
	check := grade(name, fmt.Sprintf("%s, with %s free", dir, units.BytesSize(float64(free))), nil)
	if free < lowDisk {
		check.Status, check.Hint = api.CheckWarn, fmt.Sprintf("Free some space, or set %s to a folder on a larger disk.", variable)
	}
	return check
}
