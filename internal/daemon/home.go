package daemon

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/seal"
	"github.com/ramet-vm/ramet/internal/vfs"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// The entries of a home, and its version. docs/format.md describes them.
const (
	formatName  = "format"
	keyName     = "master.key"
	catalogName = "catalog.db"
	orgsName    = "orgs"
	mountName   = "mnt"

	homeVersion = 1
	formatLine  = "ramet-home %d\n"
	keyPrefix   = "ramet-key-1:"
)

// lockHome makes the home if need be, and keeps other daemons out of it until
// the file is closed.
func lockHome(home string) (*os.File, error) {
	var f *os.File
	err := vfs.MkdirAll(vfs.OS{}, home)
	if err == nil {
		f, err = os.OpenFile(filepath.Join(home, ramet.LockName), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, unusableHome(err)
	}
	if err = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); errors.Is(err, unix.EAGAIN) {
		err = api.Errorf(api.CodeAlreadyRunning, "a daemon is already running in %s", home).
			WithHint("Use that one, or end it with `ramet stop`.")
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func unusableHome(err error) error {
	return api.Errorf(api.CodeHostUnsupported, "cannot use the state folder: %v", err).WithHint("Set RAMET_HOME to a folder that you can write.")
}

// readHome returns a home's master key, or false if the home is new.
func readHome(home string) (key seal.Key, exists bool, err error) {
	text, err := os.ReadFile(filepath.Join(home, formatName))
	if err == nil {
		var version int
		if _, err := fmt.Sscanf(string(text), formatLine, &version); err != nil || version < 1 {
			return key, false, api.Errorf(api.CodeStoreRefused, "%s is not a Ramet home: its %s file is another program's", home, formatName).
				WithHint("Set RAMET_HOME to another folder.")
		}
		if version > homeVersion {
			return key, false, fmt.Errorf("%s was %w", home, seal.ErrNewer)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return key, false, unusableHome(err)
	}

	path := filepath.Join(home, keyName)
	text, err = os.ReadFile(path)
	if _, noCatalog := os.Stat(filepath.Join(home, catalogName)); errors.Is(err, fs.ErrNotExist) && errors.Is(noCatalog, fs.ErrNotExist) {
		return key, false, nil
	}
	digits, _ := strings.CutPrefix(strings.TrimSpace(string(text)), keyPrefix)
	if raw, bad := hex.DecodeString(digits); bad == nil && len(raw) == len(key) {
		return seal.Key(raw), true, nil
	}
	if err == nil {
		err = fmt.Errorf("%s does not hold a key", path)
	}
	return key, false, api.Errorf(api.CodeStoreRefused, "cannot read the master key: %v", err).
		WithHint("Put %s back from a backup. Nothing in this home opens without it.", keyName)
}

// openHome returns a home's master key, which it makes for a new one.
func openHome(home string) (seal.Key, error) {
	key, exists, err := readHome(home)
	if exists || err != nil {
		return key, err
	}
	if err := vfs.Replace(vfs.OS{}, filepath.Join(home, formatName), fmt.Appendf(nil, formatLine, homeVersion)); err != nil {
		return key, err
	}
	key = seal.NewKey()
	return key, vfs.Replace(vfs.OS{}, filepath.Join(home, keyName), fmt.Appendf(nil, "%s%x\n", keyPrefix, key[:]))
}
