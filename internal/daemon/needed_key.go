package daemon

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// A backup's first entry is a note with the fingerprint of the master key that opens it. The note stays
// in a restored home until a daemon has opened that home, so that an error can say which key is needed.

const neededKeyLine = "ramet-backup-key %16s\n"

// keyOfBackup returns the master key that opens a copy of the catalog. It fails unless that key would
// survive the loss of the home. The key file is read anew, since it may have changed under the daemon.
func (cfg Config) keyOfBackup(ctx context.Context, catalogCopy string) (seal.Key, error) {
	keys, err := readKeys(cfg.keyFile())
	if err != nil {
		return seal.Key{}, err
	}
	for _, key := range keys {
		_, err := catalog.PeekSQLite(ctx, catalogCopy, key)
		if errors.Is(err, catalog.ErrWrongKey) {
			continue
		}
		if err == nil && !cfg.outlivesHome(key) {
			err = api.Errorf(api.CodeKeyNotSaved, "a backup needs the master key %s, whose only known copy is in the home %s",
				key.Fingerprint(), cfg.Home).
				WithHint("Run `ramet save-key FILE` once, and keep that file apart from the backups.")
		}
		return key, err
	}
	return seal.Key{}, api.Errorf(api.CodeStoreRefused, "no key in %s would open the backup", cfg.keyFile()).
		WithHint("Put back the key that the daemon started with, or run `ramet rotate-key`. Do not stop the daemon before that.")
}

func addNeededKey(out *tar.Writer, key seal.Key) error {
	note := fmt.Appendf(nil, neededKeyLine, key.Fingerprint())
	if err := out.WriteHeader(&tar.Header{Name: neededKeyName, Mode: 0o600, Size: int64(len(note)), ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := out.Write(note)
	return err
}

// parseNeededKey returns the fingerprint in a note, or "" if it has none.
func parseNeededKey(note io.Reader) (fingerprint string) {
	if _, err := fmt.Fscanf(note, neededKeyLine, &fingerprint); err != nil {
		return ""
	}
	return fingerprint
}

// PeekNeededKey returns the fingerprint of the key that a backup needs, and a reader of the whole
// backup. The fingerprint is empty if the backup names no key, as those of the first release do not.
func PeekNeededKey(backup io.Reader) (fingerprint string, whole io.Reader, err error) {
	var start bytes.Buffer
	in := tar.NewReader(io.TeeReader(backup, &start))
	entry, err := in.Next()
	if err != nil {
		return "", nil, err
	}
	if entry.Name == neededKeyName {
		fingerprint = parseNeededKey(in)
	}
	return fingerprint, io.MultiReader(&start, backup), nil
}

// neededKey returns the fingerprint of the key that a home needs, if the home was unpacked from a
// backup and has not been opened since. Otherwise it returns "".
func (cfg Config) neededKey() string {
	note, _ := os.ReadFile(filepath.Join(cfg.Home, neededKeyName))
	return parseNeededKey(bytes.NewReader(note))
}

// errLacksNeededKey is for an unpacked backup whose key file is missing, or holds only other keys.
func (cfg Config) errLacksNeededKey(others []seal.Key) error {
	needs := fmt.Sprintf("%s is from a backup that needs the master key %s", cfg.Home, cfg.neededKey())
	if len(others) == 0 {
		return api.Errorf(api.CodeStoreRefused, "%s, and %s is missing", needs, cfg.keyFile()).
			WithHint("Copy the file that `ramet save-key` wrote to that path, or name it in %s.", keyVariable)
	}
	return api.Errorf(api.CodeStoreRefused, "%s, and %s has only %s", needs, cfg.keyFile(), fingerprints(others)).
		WithHint("Find the file that `ramet save-key` wrote for that backup, and add its lines to %s.", cfg.keyFile())
}
