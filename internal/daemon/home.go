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
)

// The entries of a home, and its version. docs/format.md describes them.
const (
	formatName  = "format"
	keyName     = "master.key"
	catalogName = "catalog.db"
	orgsName    = "orgs"
	mountName   = "mnt"
	reserveName = "reserve"
	scratchName = "backup*.tmp" // a pattern, since several backups may run at once

	hostName  = "host"
	spoolName = "spool"

	ownHome    = 1
	fleetHome  = 2 // has only what a host needs to rejoin its fleet
	formatLine = "ramet-home %d\n"
)

func unusableHome(err error) error {
	return api.Errorf(api.CodeHostUnsupported, "cannot use the state folder: %v", err).WithHint("Set RAMET_HOME to a folder that you can write.")
}

// readFormat refuses a home that is another program's, or a later release's. A new one has version 0.
func readFormat(home string) (version int, err error) {
	text, err := os.ReadFile(filepath.Join(home, formatName))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, unusableHome(err)
	}
	if _, err := fmt.Sscanf(string(text), formatLine, &version); err != nil || version < 1 {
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

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readHome returns a home's master keys, or none if it is to have its first.
func (cfg Config) readHome() ([]seal.Key, error) {
	version, err := readFormat(cfg.Home)
	used := exists(filepath.Join(cfg.Home, catalogName))
	switch joins := cfg.Fleet.joins(); {
	case err != nil:
		return nil, err
	case version == fleetHome && !joins, cfg.Unasked && joins:
		return nil, api.Errorf(api.CodeUnavailable, "%s is the home of a fleet's host, which is not running", cfg.Home).
			WithHint("Start it with `ramet serve --database URL --store URL`, or wait until it has reached Postgres again.")
	case version != fleetHome && used && joins:
		return nil, api.Errorf(api.CodeStoreRefused, "%s has a catalog of its own", cfg.Home).
			WithHint("Bring that into the fleet with `ramet fleet move`, or set RAMET_HOME to another folder.")
	case joins && !exists(cfg.keyFile()):
		return nil, api.Errorf(api.CodeStoreRefused, "a fleet's host needs the fleet's master key, and %s is missing", cfg.keyFile()).
			WithHint("Give every host the same file, in %s. For a new fleet, make it with `openssl rand -hex 32`.", keyVariable)
	case joins:
		return readKeys(cfg.keyFile())
	}
	if orgs, _ := os.ReadDir(filepath.Join(cfg.Home, orgsName)); len(orgs) > 0 && !used { // a collection would take all for garbage
		return nil, api.Errorf(api.CodeStoreRefused, "%s has pages, but no %s", cfg.Home, catalogName).
			WithHint("Unpack a whole backup in an empty folder, or set RAMET_HOME to another.")
	}
	if own := filepath.Join(cfg.Home, keyName); cfg.keyFile() != own && exists(own) {
		refusal := api.Errorf(api.CodeStoreRefused, "%s is set, and the home still has a %s", keyVariable, keyName)
		if exists(cfg.KeyFile) {
			return nil, refusal.WithHint("Unset the variable for this home. Do not replace %s, which may be another home's only key.", cfg.KeyFile)
		}
		return nil, refusal.WithHint("Move %s to %s, or unset the variable.", own, cfg.KeyFile)
	}
	if !used && !exists(cfg.keyFile()) {
		return nil, nil
	}
	return readKeys(cfg.keyFile())
}

// openHome returns a home's master keys, and makes what a new one lacks.
func (cfg Config) openHome() ([]seal.Key, error) {
	keys, err := cfg.readHome()
	if version, _ := readFormat(cfg.Home); err == nil && cfg.Fleet.joins() && version != fleetHome {
		err = writeFormat(cfg.Home, fleetHome)
	} else if err == nil && version == 0 {
		err = writeFormat(cfg.Home, ownHome)
	}
	if err == nil && keys == nil {
		keys = []seal.Key{seal.NewKey()}
		err = writeKeys(cfg.keyFile(), keys)
	}
	return keys, err
}
