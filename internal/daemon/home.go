package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// These are the entries of a home. docs/internals/formats.md describes them.
const (
	formatName  = "format"
	keyName     = "master.key"
	catalogName = "catalog.db"
	orgsName    = "orgs"
	mountName   = "mnt"
	reserveName = "reserve"
	caName      = "ca.pem"
	// savedKeysName lists the fingerprints of the master keys that have a copy outside the home.
	savedKeysName = "saved-keys"
	// neededKeyName names the master key of an unpacked backup, until a daemon has opened that.
	neededKeyName = "needed-key"
	// scratchPattern matches the temporary entries of backups, restores and moves. Several may exist at once.
	scratchPattern = "backup*.tmp"

	// Only the home of a fleet's host has these two.
	hostName  = "host"
	spoolName = "spool"
)

// These are the versions of a home, which its format file gives.
const (
	// newHome stands for a folder that has no format file yet.
	newHome = 0
	// standaloneHome holds its own catalog and pages.
	standaloneHome = 1
	// fleetHome holds only what a host needs to join its fleet again.
	fleetHome = 2

	formatLine = "ramet-home %d\n"
)

func errUnusableHome(err error) error {
	return api.Errorf(api.CodeHostUnsupported, "cannot use the state folder: %v", err).
		WithHint("Set RAMET_HOME to a folder that you can write.")
}

// readFormat returns a home's version. It refuses a folder of another program or of a later release.
func readFormat(home string) (version int, err error) {
	text, err := textfile.Read(filepath.Join(home, formatName))
	if errors.Is(err, fs.ErrNotExist) {
		return newHome, nil
	}
	if err != nil {
		return 0, errUnusableHome(err)
	}
	if _, err := fmt.Sscanf(string(text), formatLine, &version); err != nil || version < standaloneHome {
		return 0, api.Errorf(api.CodeStoreRefused, "%s is not a Ramet home: its %s file is another program's", home, formatName).
			WithHint("Set RAMET_HOME to another folder.")
	}
	if version > fleetHome {
		return 0, fmt.Errorf("%s was %w", home, seal.ErrNewer)
	}
	return version, nil
}

func writeFormat(home string, version int) error {
	return vfs.Replace(vfs.OS{}, filepath.Join(home, formatName), fmt.Appendf(nil, formatLine, version))
}

// exists returns false only if the path is known not to exist. A dangling link exists.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (cfg Config) hasCatalog() bool { return exists(filepath.Join(cfg.Home, catalogName)) }

// readHome checks that the home suits the Config, and returns its master keys. It changes nothing.
// For a new home that has no key yet, it returns nil.
func (cfg Config) readHome() ([]seal.Key, error) {
	version, err := readFormat(cfg.Home)
	if err != nil {
		return nil, err
	}
	switch inFleet := cfg.Fleet.enabled(); {
	case version == fleetHome && !inFleet, cfg.StartedOnDemand && inFleet:
		return nil, api.Errorf(api.CodeUnavailable, "%s is the home of a fleet's host, which is not running", cfg.Home).
			WithHint("Start it with `ramet serve --database URL --store URL`, or wait until it has reached Postgres again.")
	case inFleet:
		return cfg.readFleetHome(version)
	}
	return cfg.readStandaloneHome()
}

func (cfg Config) readFleetHome(version int) ([]seal.Key, error) {
	if version != fleetHome && cfg.hasCatalog() {
		return nil, api.Errorf(api.CodeStoreRefused, "%s has a catalog of its own", cfg.Home).
			WithHint("Bring that into the fleet with `ramet fleet move`, or set RAMET_HOME to another folder.")
	}
	if !exists(cfg.keyFile()) {
		return nil, api.Errorf(api.CodeStoreRefused, "a fleet's host needs the fleet's master key, and %s is missing", cfg.keyFile()).
			WithHint("Give every host the same file, in %s. For a new fleet, make it with `openssl rand -hex 32`.", keyVariable)
	}
	return readKeys(cfg.keyFile())
}

func (cfg Config) readStandaloneHome() ([]seal.Key, error) {
	hasCatalog := cfg.hasCatalog()
	// With a new and empty catalog, the first collection would take every page for garbage.
	if orgs, _ := os.ReadDir(filepath.Join(cfg.Home, orgsName)); len(orgs) > 0 && !hasCatalog {
		return nil, api.Errorf(api.CodeStoreRefused, "%s has pages, but no %s", cfg.Home, catalogName).
			WithHint("Restore a whole backup into a new folder with `ramet restore-backup`, or set RAMET_HOME to another.")
	}
	fromBackup := exists(filepath.Join(cfg.Home, neededKeyName))
	if fromBackup && !hasCatalog {
		return nil, api.Errorf(api.CodeStoreRefused, "%s has only the start of a backup", cfg.Home).
			WithHint("Restore a whole backup into a new folder, with `ramet restore-backup`.")
	}
	if inHome := filepath.Join(cfg.Home, keyName); cfg.keyFile() != inHome && exists(inHome) {
		refusal := api.Errorf(api.CodeStoreRefused, "%s is set, and the home still has a %s", keyVariable, keyName)
		if exists(cfg.KeyFile) {
			return nil, refusal.WithHint("Unset the variable for this home. Do not replace %s, which may be another home's only key.", cfg.KeyFile)
		}
		return nil, refusal.WithHint("Move %s to %s, or unset the variable.", inHome, cfg.KeyFile)
	}
	if !hasCatalog && !exists(cfg.keyFile()) {
		return nil, nil
	}
	if fromBackup && !exists(cfg.keyFile()) {
		return nil, cfg.errLacksNeededKey(nil)
	}
	return readKeys(cfg.keyFile())
}

// initHome returns a home's master keys, after it has written the format file and the first key if
// the home lacks them.
func (cfg Config) initHome() ([]seal.Key, error) {
	keys, err := cfg.readHome()
	if err != nil {
		return nil, err
	}
	version, err := readFormat(cfg.Home)
	if err != nil {
		return nil, err
	}
	wanted := standaloneHome
	if cfg.Fleet.enabled() {
		wanted = fleetHome
	}
	if version != wanted {
		if err := writeFormat(cfg.Home, wanted); err != nil {
			return nil, err
		}
	}
	if keys != nil {
		return keys, nil
	}
	keys = []seal.Key{seal.NewKey()}
	return keys, writeKeys(cfg.keyFile(), keys)
}

// removeScratch removes what a crash during a backup or a move left in a home. The next start tries
// again to remove whatever it cannot.
func removeScratch(home string) {
	// Glob fails only for a malformed pattern.
	leftovers, _ := fs.Glob(os.DirFS(home), scratchPattern)
	for _, name := range leftovers {
		_ = os.RemoveAll(filepath.Join(home, name))
	}
}
