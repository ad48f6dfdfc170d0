package daemon

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// A backup does not hold the master key, so it is of no use if the key is lost with the home. This
// file copies the key out of the home, and notes in the home which keys have such a copy. The copy is
// never looked for again, since it belongs on a device that is not attached.

// maxKeyFileBytes keeps a backup that was named by mistake from being read as a key file.
const maxKeyFileBytes = 1 << 20

// SavedKey says which master key has a copy outside the home, and where.
type SavedKey struct {
	Key  string `json:"key"`
	File string `json:"file"`
}

// SaveKey copies a home's master keys to a file outside the home. If the file exists, it must be empty
// or share a key with the home, and it keeps every key that it has. A daemon may be running.
func SaveKey(cfg Config, path string) (SavedKey, error) {
	keys, err := cfg.keysToSave()
	if err != nil {
		return SavedKey{}, err
	}
	if err := cfg.checkOutsideHome(path); err != nil {
		return SavedKey{}, err
	}
	if err := writeKeyCopy(path, keys); err != nil {
		return SavedKey{}, err
	}
	return SavedKey{Key: keys[0].Fingerprint(), File: path}, cfg.noteSaved(keys)
}

// PrintKey writes a home's master keys to w. They do not count as saved until ConfirmKey has seen the
// copy, since whatever reads w may lose them.
func PrintKey(cfg Config, w io.Writer) error {
	keys, err := cfg.keysToSave()
	if err != nil {
		return err
	}
	_, err = w.Write(formatKeys(keys))
	return err
}

// ConfirmKey notes that a home's master key is saved, if the file or pipe at path has it.
func ConfirmKey(cfg Config, path string) (SavedKey, error) {
	keys, err := cfg.keysToSave()
	if err != nil {
		return SavedKey{}, err
	}
	if err := cfg.checkOutsideHome(path); err != nil {
		return SavedKey{}, err
	}
	copied, err := readKeyCopy(path)
	if err != nil {
		return SavedKey{}, err
	}
	if !slices.Contains(copied, keys[0]) {
		return SavedKey{}, api.Errorf(api.CodeInvalidRequest, "the master key is %s, and %s has only %s",
			keys[0].Fingerprint(), path, fingerprints(copied)).WithHint("Save the key again with `ramet save-key`.")
	}
	return SavedKey{Key: keys[0].Fingerprint(), File: path}, cfg.noteSaved(copied)
}

// IsKeyFile reports whether path is a plain file that holds master keys.
func IsKeyFile(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	_, err := readKeyCopy(path)
	return err == nil
}

func (cfg Config) keysToSave() ([]seal.Key, error) {
	if !exists(cfg.keyFile()) {
		return nil, api.Errorf(api.CodeNotFound, "there is no master key at %s", cfg.keyFile()).
			WithHint("Set RAMET_HOME and %s as the daemon has them. A new home gets its key at `ramet start`.", keyVariable)
	}
	return readKeys(cfg.keyFile())
}

// readKeyCopy is readKeys for a file that the user named on the command line.
func readKeyCopy(path string) ([]seal.Key, error) {
	const hint = "Name the file that `ramet save-key` wrote, or a copy of master.key."
	if info, err := os.Stat(path); err == nil && info.Size() > maxKeyFileBytes {
		return nil, api.Errorf(api.CodeInvalidRequest, "%s is too large to be a key file", path).WithHint(hint)
	}
	keys, err := readKeys(path)
	if err != nil {
		return nil, api.Errorf(api.CodeInvalidRequest, "%v", err).WithHint(hint)
	}
	return keys, nil
}

// writeKeyCopy durably puts keys in the file at path, ahead of any others that the file has.
func writeKeyCopy(path string, keys []seal.Key) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = createKeyFile(path, keys)
	case err == nil:
		var earlier []seal.Key
		if earlier, err = earlierKeysToKeep(path, info, keys); err != nil {
			return err
		}
		err = replaceKeyFile(path, slices.Concat(keys, earlier))
	}
	if err != nil {
		return api.Errorf(api.CodeInvalidRequest, "cannot save the key: %v", err).
			WithHint("Name a file in a folder that you can write.")
	}
	return nil
}

// earlierKeysToKeep returns the keys of an existing file that are not among keys. It fails unless the
// file is empty or is an earlier copy of the same home's keys.
func earlierKeysToKeep(path string, info fs.FileInfo, keys []seal.Key) ([]seal.Key, error) {
	if !info.Mode().IsRegular() {
		return nil, api.Errorf(api.CodeInvalidRequest, "%s is not a plain file", path).
			WithHint("Name a file, or - for standard output.")
	}
	if info.Size() == 0 {
		return nil, nil
	}
	inFile, err := readKeyCopy(path)
	if err != nil {
		return nil, api.Errorf(api.CodeInvalidRequest, "%s exists, and cannot be read as a key file", path).
			WithHint("Name a new file.")
	}
	others := slices.DeleteFunc(slices.Clone(inFile), func(key seal.Key) bool { return slices.Contains(keys, key) })
	if len(others) == len(inFile) {
		return nil, api.Errorf(api.CodeInvalidRequest, "%s holds a different key, %s", path, fingerprints(inFile)).
			WithHint("Name a new file. That key may be the only one that opens some backup.")
	}
	return others, nil
}

// createKeyFile durably writes a key file that only its owner can read. It fails if path exists.
func createKeyFile(path string, keys []seal.Key) error {
	file, err := vfs.CreateWith(vfs.OS{}, path, formatKeys(keys))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (cfg Config) checkOutsideHome(path string) error {
	if cfg.isInHome(path) {
		return api.Errorf(api.CodeInvalidRequest, "%s is in the home, and would be lost with it", path).
			WithHint("Name a file outside %s, best on another device.", cfg.Home)
	}
	return nil
}

// isInHome reports whether a file lies in the home once all links are followed. It need not exist yet.
func (cfg Config) isInHome(path string) bool {
	home, err := os.Stat(cfg.Home)
	if err != nil {
		return false
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	// The kernel resolves each "..", which also follows the links among the folders.
	folder, _ := filepath.Split(path)
	var below fs.FileInfo
	for folder += "."; ; folder += "/.." {
		info, err := os.Stat(folder)
		if err != nil || os.SameFile(info, below) {
			return false
		}
		if os.SameFile(info, home) {
			return true
		}
		below = info
	}
}

// noteSaved records in the home that keys have a copy outside it.
func (cfg Config) noteSaved(keys []seal.Key) error {
	var note []byte
	for _, key := range keys {
		note = fmt.Appendln(note, key.Fingerprint())
	}
	if err := vfs.Replace(vfs.OS{}, filepath.Join(cfg.Home, savedKeysName), note); err != nil {
		return errUnusableHome(err)
	}
	return nil
}

// outlivesHome reports whether a key of the home's key file would survive the loss of the home.
func (cfg Config) outlivesHome(key seal.Key) bool {
	if !cfg.isInHome(cfg.keyFile()) {
		return true
	}
	// If the note cannot be read, the user is asked to save the key again, which does no harm.
	note, _ := os.ReadFile(filepath.Join(cfg.Home, savedKeysName))
	return slices.Contains(strings.Fields(string(note)), key.Fingerprint())
}

// fingerprints names keys in a message.
func fingerprints(keys []seal.Key) string {
	var names []string
	for _, key := range keys {
		names = append(names, key.Fingerprint())
	}
	return strings.Join(names, ", ")
}
