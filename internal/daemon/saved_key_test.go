package daemon

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// daemonIn returns as much of a daemon as backups and rotations need.
func daemonIn(t *testing.T, cfg Config) *Daemon {
	keys, err := cfg.initHome()
	must(t, err)
	d := &Daemon{cfg: cfg}
	d.engine = enginetest.Open(t, enginetest.NewHome(t), func(engineConfig *engine.Config) {
		onDisk(t, cfg.Home, keys)(engineConfig)
		d.catalog = engineConfig.Catalog
	}).Engine
	return d
}

// saveKey saves a home's key in a new file, and returns its path.
func saveKey(t *testing.T, cfg Config) string {
	saved, err := SaveKey(cfg, filepath.Join(t.TempDir(), "ramet.key"))
	must(t, err)
	return saved.File
}

func backupOf(t *testing.T, d *Daemon) []byte {
	t.Helper()
	var backup bytes.Buffer
	must(t, d.backup(t.Context(), &backup))
	return backup.Bytes()
}

func TestABackupIsRefusedUntilItsKeyIsSaved(t *testing.T) {
	d := daemonIn(t, Config{Home: t.TempDir()})
	wantRefused := func() {
		t.Helper()
		var written bytes.Buffer
		wantRefusal(t, d.backup(t.Context(), &written), api.CodeKeyNotSaved, "only known copy")
		enginetest.Equal(t, "bytes written", written.Len(), 0)
	}
	wantRefused()
	must(t, PrintKey(d.cfg, io.Discard))
	wantRefused()
	saved := saveKey(t, d.cfg)
	first := backupOf(t, d)

	rotation, err := d.rotateKey(t.Context())
	must(t, err)
	enginetest.Equal(t, "the new key needs saving", rotation.NeedsSaving, true)
	wantRefused()
	_, err = ConfirmKey(d.cfg, saved)
	wantRefusal(t, err, api.CodeInvalidRequest, "has only")
	wantRefused()

	_, err = SaveKey(d.cfg, saved)
	must(t, err)
	for _, backup := range [][]byte{first, backupOf(t, d)} {
		_, err := RestoreBackup(t.Context(), Config{Home: t.TempDir()}, bytes.NewReader(backup), saved)
		must(t, err)
	}
	must(t, os.Remove(saved))
	backupOf(t, d)
}

func TestOnlyAKeyOutsideTheHomeNeedsNoSaving(t *testing.T) {
	for _, linked := range []bool{false, true} {
		for _, outside := range []bool{false, true} {
			cfg := Config{Home: t.TempDir()}
			file := filepath.Join(cfg.Home, "key")
			want := api.CodeKeyNotSaved
			if outside {
				file, want = filepath.Join(t.TempDir(), "key"), ""
			}
			must(t, os.WriteFile(file, []byte(key1), 0o600))
			if linked {
				must(t, os.Symlink(file, cfg.keyFile()))
			} else {
				cfg.KeyFile = file
			}
			d := daemonIn(t, cfg)
			rotation, err := d.rotateKey(t.Context())
			must(t, err)
			if err := d.backup(t.Context(), io.Discard); api.CodeOf(err) != want || rotation.NeedsSaving == outside {
				t.Errorf("linked %t, outside %t: got %v and %+v", linked, outside, err, rotation)
			}
		}
	}
}

func TestABackupNamesTheKeyThatOpensIt(t *testing.T) {
	d := daemonIn(t, Config{Home: t.TempDir(), KeyFile: filepath.Join(homeWith(t, files{"key": key1}), "key")})
	// A line that was added by hand takes effect only at the next start.
	must(t, writeKeys(d.cfg.KeyFile, []seal.Key{{0xcd}, {0xab}}))
	needed, _, err := PeekNeededKey(bytes.NewReader(backupOf(t, d)))
	must(t, err)
	// This is spelled out, because stored backups hold it.
	enginetest.Equal(t, "the fingerprint", needed, "6623ba67e1b5e66f")

	must(t, writeKeys(d.cfg.KeyFile, []seal.Key{{0xcd}}))
	wantRefusal(t, d.backup(t.Context(), io.Discard), api.CodeStoreRefused, "no key in")
	_, err = d.rotateKey(t.Context())
	must(t, err)
	backupOf(t, d)
}

func TestSavingAKeyDestroysNothingAndLeavesTheHome(t *testing.T) {
	cfg := Config{Home: homeWith(t, files{keyName: key1})}
	content := files{"other.key": string(formatKeys([]seal.Key{{0xcd}})), "notes": "text"}
	folder := homeWith(t, content)
	links := t.TempDir()
	must(t, os.Mkdir(filepath.Join(cfg.Home, "ssh"), 0o700))
	for name, target := range map[string]string{"folder": "ssh", "key": keyName, "dangling": "new"} {
		must(t, os.Symlink(filepath.Join(cfg.Home, target), filepath.Join(links, name)))
	}
	t.Chdir(cfg.Home)
	for path, about := range map[string]string{
		folder + "/other.key":    "a different key",
		folder + "/notes":        "cannot be read as a key file",
		folder:                   "not a plain file",
		folder + "/missing/key":  "cannot save",
		cfg.Home + "/copy":       "is in the home",
		"copy":                   "is in the home",
		links + "/key":           "is in the home",
		links + "/folder/copy":   "is in the home",
		links + "/folder/../key": "is in the home",
		links + "/dangling":      "cannot save",
	} {
		_, err := SaveKey(cfg, path)
		wantRefusal(t, err, api.CodeInvalidRequest, about)
	}
	_, err := ConfirmKey(cfg, cfg.keyFile())
	wantRefusal(t, err, api.CodeInvalidRequest, "is in the home")
	wantFiles(t, folder, content)
	enginetest.Equal(t, "the key counts as saved", cfg.outlivesHome(seal.Key{0xab}), false)
}

func TestASavedKeyIsPrivateAndKeepsOlderKeys(t *testing.T) {
	cfg := Config{Home: t.TempDir()}
	must(t, writeKeys(cfg.keyFile(), []seal.Key{{2}, {1}}))
	saved := saveKey(t, cfg)
	for _, want := range [][]seal.Key{{{2}, {1}}, {{3}, {2}, {1}}} {
		info, err := os.Stat(saved)
		must(t, err)
		if got, err := readKeys(saved); !slices.Equal(got, want) || info.Mode().Perm() != 0o600 {
			t.Errorf("the copy has %x with the mode %v: %v", got, info.Mode(), err)
		}
		must(t, writeKeys(cfg.keyFile(), []seal.Key{{3}, {2}}))
		_, err = SaveKey(cfg, saved)
		must(t, err)
	}
}
