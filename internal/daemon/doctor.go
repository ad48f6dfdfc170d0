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
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
)

// lowDisk is the free space below which a home or a cache gets a warning.
const lowDisk = 2 * units.GiB

// Doctor checks everything that a daemon with these settings needs, without starting a daemon. With
// fix, it first fetches Firecracker if that is missing. It changes nothing else.
func Doctor(ctx context.Context, cfg Config, fix bool) (checks []api.Check) {
	if fix {
		if program, err := cfg.fetchFirecracker(ctx); program != "" || err != nil {
			checks = append(checks, newCheck("fix", "fetched "+program+", which a daemon finds when it starts", err))
		}
	}
	drivers, err := cfg.Drivers(ctx)
	if err != nil {
		checks = append(checks, newCheck("driver", "", err))
	}
	checks = slices.Concat(checks, drivers.Checks, cfg.GPUs.Checks())
	if len(cfg.GPUs.Addresses) > 0 && err == nil {
		host := machine.Host{Drivers: drivers.All}
		if _, err := host.Booter(api.Shape{GPU: true}); err != nil {
			checks = append(checks, newCheck("gpu", "", err))
		}
	}
	checks = append(checks,
		newCheck("fuse", "a FUSE file system mounts", tryMount(ctx)),
		newCheck("agent", cfg.Agent, cfg.checkAgent()),
		checkImage(cfg.Cache),
	)
	return append(checks, cfg.checkState(ctx)...)
}

// checkState checks the home, and that its master key opens the catalog. For a fleet's host it checks
// Postgres and S3 too.
func (cfg Config) checkState(ctx context.Context) []api.Check {
	if err := cfg.Fleet.check(); err != nil {
		return []api.Check{newCheck("home", "", err)}
	}
	// An error of readFormat comes up again in inspectHome.
	version, _ := readFormat(cfg.Home)
	lacksFleetURLs := version == fleetHome && !cfg.Fleet.enabled()
	if lacksFleetURLs {
		// The fleet's URLs are flags of `ramet serve`, and doctor was not given them. This placeholder
		// makes inspectHome accept a fleet's home. Nothing connects to it.
		cfg.Fleet.Database = "postgres://"
	}
	masterKeys, err := cfg.inspectHome(ctx)
	if err != nil {
		return []api.Check{newCheck("home", "", err)}
	}
	checks := []api.Check{checkFolder("home", "RAMET_HOME", cfg.Home)}
	switch {
	case lacksFleetURLs:
		return append(checks, api.Check{
			Name:   "database",
			Status: api.CheckWarn,
			Detail: "the home is a fleet's, and its Postgres, S3 and master key were not checked",
			Hint:   "Give doctor the --database and --store that `ramet serve` has.",
		})
	case cfg.Fleet.enabled():
		return append(checks, cfg.Fleet.diagnose(ctx, masterKeys)...)
	}
	return checks
}

// newCheck returns a check that passed with the given detail if err is nil, and one that failed
// with err otherwise.
func newCheck(name, detail string, err error) api.Check {
	if err == nil {
		return api.Check{Name: name, Status: api.CheckOK, Detail: detail}
	}
	failure := fault.Explain(err)
	return api.Check{Name: name, Status: api.CheckFail, Detail: failure.Message, Code: failure.Code, Hint: failure.Hint}
}

// tryMount mounts and unmounts the FUSE file system in a temporary folder.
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

// checkImage checks that the default image is built, or that it can be built.
func checkImage(cache string) api.Check {
	img, err := image.Cached(image.DefaultName, cache)
	if img != nil || err != nil {
		return newCheck("image", "the default image is built, in "+cache, err)
	}
	if folder := checkFolder("image", "RAMET_CACHE", cache); folder.Status != api.CheckOK {
		return folder
	}
	return newCheck("image", "the first spawn will build the default image, in "+cache, image.CheckTools())
}

// checkFolder checks that dir can be written and has room. If dir does not exist yet, it checks the
// nearest folder above it that does. The hints name the variable that chooses dir.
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
		return newCheck(name, "", api.Errorf(api.CodeHostUnsupported, "cannot write in %s: %v", nearest, err).
			WithHint("Set %s to a folder that you can write.", variable))
	}
	free := int64(stat.Bavail) * stat.Bsize
	check := newCheck(name, fmt.Sprintf("%s, with %s free", dir, units.BytesSize(float64(free))), nil)
	if free < lowDisk {
		check.Status = api.CheckWarn
		check.Hint = fmt.Sprintf("Free some space, or set %s to a folder on a larger disk.", variable)
	}
	return check
}
