package daemon

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// keyPrefix starts each line of a key file that Ramet writes. A line of bare hex digits, such as
// `openssl rand -hex 32` prints, is a key too.
const keyPrefix = "ramet-key-1:"

// keyFile returns the path of the file that holds the master keys.
func (cfg Config) keyFile() string { return cmp.Or(cfg.KeyFile, filepath.Join(cfg.Home, keyName)) }

// readKeys returns the master keys in a file, newest first. It fails unless there is at least one.
func readKeys(path string) ([]seal.Key, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, errUnreadableKey(err)
	}
	keys, ok := parseKeys(string(text))
	if !ok {
		return nil, errUnreadableKey(fmt.Errorf("%s does not hold a key on each line", path))
	}
	return keys, nil
}

func parseKeys(text string) (keys []seal.Key, ok bool) {
	for line := range strings.FieldsSeq(text) {
		raw, err := hex.DecodeString(strings.TrimPrefix(line, keyPrefix))
		if err != nil || len(raw) != len(seal.Key{}) {
			return nil, false
		}
		keys = append(keys, seal.Key(raw))
	}
	return keys, len(keys) > 0
}

func errUnreadableKey(cause error) error {
	return api.Errorf(api.CodeStoreRefused, "cannot read the master key: %v", cause).
		WithHint("Put back the copy that `ramet save-key` wrote, or name its file in %s. Nothing in this home opens without it.", keyVariable)
}

// formatKeys returns the text of a key file.
func formatKeys(keys []seal.Key) (text []byte) {
	for _, key := range keys {
		text = fmt.Appendf(text, "%s%x\n", keyPrefix, key[:])
	}
	return text
}

// replaceKeyFile replaces a key file atomically.
func replaceKeyFile(path string, keys []seal.Key) error {
	// A link keeps the key outside the home. Replacing the link itself would bring the key inside.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return vfs.Replace(vfs.OS{}, path, formatKeys(keys))
}

// writeKeys is replaceKeyFile for the daemon's own key file, with an error for its operator.
func writeKeys(path string, keys []seal.Key) error {
	if err := replaceKeyFile(path, keys); err != nil {
		return api.Errorf(api.CodeHostUnsupported, "cannot write the master key: %v", err).
			WithHint("Let the daemon write in that folder. Or put a line from `openssl rand -hex 32` at the top of %s, and restart it.", path)
	}
	return nil
}

// rotateKey makes a new master key. It adds the key to the file first, and then has the catalog use
// it. After a crash between the two, the next start finishes the rotation.
func (d *Daemon) rotateKey(ctx context.Context) (rotation api.Rotation, err error) {
	if d.fleet != nil {
		return rotation, api.Errorf(api.CodeInvalidRequest, "a host cannot change the key files of the others").
			WithHint("Add a new last line to every host's, and restart them. Then make it the first line, and restart them again.")
	}
	err = d.engine.Orgs.Exclusively(func() error {
		older, err := readKeys(d.cfg.keyFile())
		if err != nil {
			return err
		}
		key := seal.NewKey()
		if err := writeKeys(d.cfg.keyFile(), append([]seal.Key{key}, older...)); err != nil {
			return err
		}
		rotation = api.Rotation{KeyFile: d.cfg.keyFile(), OlderKeys: len(older), NeedsSaving: !d.cfg.outlivesHome(key)}
		return d.catalog.Rotate(context.WithoutCancel(ctx), key)
	})
	return rotation, err
}
