package daemon

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// restoredEntries are what a restore moves into the home, in this order. The catalog comes last, so a
// crash on the way leaves a home that the daemon refuses.
var restoredEntries = []string{orgsName, formatName, catalogName}

// RestoreResult says where a backup was restored, and which file now holds its master key.
type RestoreResult struct {
	Home    string `json:"home"`
	KeyFile string `json:"key_file"`
}

// RestoreBackup unpacks a backup into a home that holds no state yet, and starts no daemon. If it
// refuses the backup or the key, the home still holds none. Every error is an *api.Error.
//
// A key file that the home already has is used, and never changed. Otherwise the home gets the keys of
// the file savedKey, unless that is empty, or those in the backup, as the first release's have them.
func RestoreBackup(ctx context.Context, cfg Config, backup io.Reader, savedKey string) (RestoreResult, error) {
	r := &restorer{cfg: cfg}
	if err := r.run(ctx, backup, savedKey); err != nil {
		return RestoreResult{}, fault.Explain(err)
	}
	return RestoreResult{Home: cfg.Home, KeyFile: cfg.keyFile()}, nil
}

// restorer is one call of RestoreBackup.
type restorer struct {
	cfg Config
	// keys are to open the backup, and are from the file keySource. They are nil until some are found.
	keys      []seal.Key
	keySource string
	// savedKeys are those of which the user has shown a copy outside the home.
	savedKeys []seal.Key
}

func (r *restorer) run(ctx context.Context, backup io.Reader, savedKey string) error {
	if err := r.checkHomeIsUnused(); err != nil {
		return err
	}
	if err := r.findKeys(savedKey); err != nil {
		return err
	}
	needed, backup, err := PeekNeededKey(backup)
	if err != nil {
		return errNotABackup(err)
	}
	// This spares the user the wait for the whole backup.
	if needed != "" && !slices.ContainsFunc(r.keys, func(key seal.Key) bool { return key.Fingerprint() == needed }) {
		return r.errWrongKey("the master key " + needed)
	}

	lock, err := lockHome(r.cfg.Home)
	if err != nil {
		return err
	}
	defer lock.Close()
	// A daemon may have come and gone since the first check.
	if err := r.checkHomeIsUnused(); err != nil {
		return err
	}
	removeScratch(r.cfg.Home)
	defer removeScratch(r.cfg.Home)
	scratch, err := os.MkdirTemp(r.cfg.Home, scratchPattern)
	if err != nil {
		return errUnusableHome(err)
	}
	if err := unpackBackup(tar.NewReader(backup), scratch); err != nil {
		return err
	}
	if err := r.checkUnpacked(ctx, scratch); err != nil {
		return err
	}
	if err := unix.Syncfs(int(lock.folder.Fd())); err != nil {
		return fmt.Errorf("sync the home: %w", err)
	}
	return r.moveIntoHome(scratch)
}

func (r *restorer) checkHomeIsUnused() error {
	inTheWay := slices.Clone(restoredEntries)
	if r.cfg.keyFile() != filepath.Join(r.cfg.Home, keyName) {
		inTheWay = append(inTheWay, keyName)
	}
	for _, name := range inTheWay {
		if exists(filepath.Join(r.cfg.Home, name)) {
			return api.Errorf(api.CodeStoreRefused, "%s is already a home, and a restore replaces nothing", r.cfg.Home).
				WithHint("Set RAMET_HOME to a new folder. Or run `ramet stop`, and move this one away.")
		}
	}
	return nil
}

// findKeys reads the file that the user named, and the home's key file, which takes precedence.
func (r *restorer) findKeys(savedKey string) (err error) {
	if savedKey != "" {
		r.keySource = savedKey
		if r.keys, err = readKeyCopy(savedKey); err != nil {
			return err
		}
		if !r.cfg.isInHome(savedKey) {
			r.savedKeys = r.keys
		}
	}
	if exists(r.cfg.keyFile()) {
		r.keySource = r.cfg.keyFile()
		r.keys, err = readKeys(r.keySource)
	}
	return err
}

// errWrongKey says that r.keys lack what the backup needs.
func (r *restorer) errWrongKey(needed string) error {
	if r.keys == nil {
		return api.Errorf(api.CodeStoreRefused, "the backup needs %s, and does not hold it", needed).
			WithHint("Add --key FILE, with the file that `ramet save-key` wrote or a copy of master.key.")
	}
	refusal := api.Errorf(api.CodeStoreRefused, "the backup needs %s, and %s has only %s", needed, r.keySource, fingerprints(r.keys))
	if r.keySource == r.cfg.keyFile() {
		return refusal.WithHint("A restore never replaces that file. Set %s to the backup's key file, or restore "+
			"into a new folder with --key and without the variable.", keyVariable)
	}
	return refusal.WithHint("Give --key a file that was saved from the backup's home, after its last `ramet rotate-key`.")
}

// checkUnpacked fails unless the folder holds a whole backup that r.keys open.
func (r *restorer) checkUnpacked(ctx context.Context, folder string) (err error) {
	// The format file is a backup's last entry.
	version, err := readFormat(folder)
	if err != nil {
		return err
	}
	if version != standaloneHome || !exists(filepath.Join(folder, catalogName)) {
		return errNotABackup(io.ErrUnexpectedEOF)
	}
	if inBackup := filepath.Join(folder, keyName); exists(inBackup) && !exists(r.cfg.keyFile()) {
		if r.keys, err = readKeys(inBackup); err != nil {
			return err
		}
	}
	_, err = catalog.PeekSQLite(ctx, filepath.Join(folder, catalogName), r.keys...)
	if errors.Is(err, catalog.ErrWrongKey) {
		return r.errWrongKey("the master key of the home that made it")
	}
	return err
}

func (r *restorer) moveIntoHome(folder string) error {
	if !exists(r.cfg.keyFile()) {
		if err := createKeyFile(r.cfg.keyFile(), r.keys); err != nil {
			return api.Errorf(api.CodeHostUnsupported, "cannot write the master key: %v", err).
				WithHint("Set %s to a file in a folder that you can write, or unset it.", keyVariable)
		}
	}
	if err := r.cfg.noteSaved(r.savedKeys); err != nil {
		return err
	}
	for _, name := range restoredEntries {
		if err := os.Rename(filepath.Join(folder, name), filepath.Join(r.cfg.Home, name)); err != nil {
			return err
		}
		if err := (vfs.OS{}).SyncDir(r.cfg.Home); err != nil {
			return err
		}
	}
	return nil
}

func errNotABackup(cause error) error {
	const hint = "Nothing was restored. Give a whole file as `ramet backup` wrote it, uncompressed. For an export, use `ramet import`."
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return api.Errorf(api.CodeInvalidRequest, "the file is cut short, or is not a backup").WithHint(hint)
	}
	return api.Errorf(api.CodeInvalidRequest, "the file is not a backup: %v", cause).WithHint(hint)
}

// unpackBackup writes a backup's entries into an empty folder. It takes only folders and plain files,
// so it makes no link that could lead a later entry elsewhere.
func unpackBackup(in *tar.Reader, folder string) error {
	if err := os.Mkdir(filepath.Join(folder, orgsName), 0o700); err != nil {
		return err
	}
	for {
		entry, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return errNotABackup(err)
		}
		path := filepath.Join(folder, entry.Name)
		switch {
		case !belongsInBackup(entry):
			return errNotABackup(fmt.Errorf("it has the entry %.200q", entry.Name))
		case entry.Typeflag == tar.TypeDir:
			err = os.MkdirAll(path, 0o700)
		default:
			err = writeNewFile(path, in)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errNotABackup(err)
		}
		if err != nil {
			return fmt.Errorf("unpack the backup: %w", err)
		}
	}
}

func belongsInBackup(entry *tar.Header) bool {
	if strings.HasPrefix(filepath.Clean(entry.Name), orgsName+"/") {
		return entry.Typeflag == tar.TypeReg || entry.Typeflag == tar.TypeDir
	}
	return entry.Typeflag == tar.TypeReg && slices.Contains([]string{neededKeyName, catalogName, keyName, formatName}, entry.Name)
}
