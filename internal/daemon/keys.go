package daemon

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

const (
	keyVariable = "RAMET_MASTER_KEY_FILE"
	keyPrefix   = "ramet-key-1:"
)

func (cfg Config) keyFile() string { return cmp.Or(cfg.KeyFile, filepath.Join(cfg.Home, keyName)) }

// readKeys returns at least one, and the newest first.
func readKeys(path string) (keys []seal.Key, err error) {
	text, err := os.ReadFile(path)
	lines := strings.Fields(string(text))
	for _, line := range lines {
		if raw, err := hex.DecodeString(strings.TrimPrefix(line, keyPrefix)); err == nil && len(raw) == len(seal.Key{}) {
			keys = append(keys, seal.Key(raw))
		}
	}
	if len(keys) > 0 && len(keys) == len(lines) {
		return keys, nil
	}
	return nil, api.Errorf(api.CodeStoreRefused, "cannot read the master key: %v", cmp.Or(err, fmt.Errorf("%s does not hold a key on each line", path))).
		WithHint("Put it back from a backup, or name its file in %s. Nothing in this home opens without it.", keyVariable)
}

func writeKeys(path string, keys []seal.Key) error {
	var text []byte
	for _, key := range keys {
		text = fmt.Appendf(text, "%s%x\n", keyPrefix, key[:])
	}
	if target, err := filepath.EvalSymlinks(path); err == nil { // or the key would come to lie where the link is
		path = target
	}
	if err := vfs.Replace(vfs.OS{}, path, text); err != nil {
		return api.Errorf(api.CodeHostUnsupported, "cannot write the master key: %v", err).
			WithHint("Let the daemon write in that folder. Or put a line from `openssl rand -hex 32` at the top of %s, and restart it.", path)
	}
	return nil
}

// rotate writes the file first. After a crash in between, the next start does the rest.
func (d *Daemon) rotate(ctx context.Context) (done api.Rotation, err error) {
	if d.fleet != nil {
		return done, api.Errorf(api.CodeInvalidRequest, "a host cannot change the key files of the others").
			WithHint("Add a new last line to every host's, and restart them. Then make it the first line, and restart them again.")
	}
	err = d.engine.Administer(func() error {
		older, err := readKeys(d.cfg.keyFile())
		if err != nil {
			return err
		}
		key := seal.NewKey()
		if err := writeKeys(d.cfg.keyFile(), append([]seal.Key{key}, older...)); err != nil {
			return err
		}
		done = api.Rotation{KeyFile: d.cfg.keyFile(), OlderKeys: len(older)}
		return d.catalog.Rotate(context.WithoutCancel(ctx), key)
	})
	return done, err
}
