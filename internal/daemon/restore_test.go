package daemon

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// backupWithKey1 returns a backup, and files with its key and with another.
func backupWithKey1(t *testing.T) (backup []byte, rightKey, wrongKey string) {
	folder := homeWith(t, files{"right": key1, "wrong": string(formatKeys([]seal.Key{{0xcd}}))})
	rightKey, wrongKey = filepath.Join(folder, "right"), filepath.Join(folder, "wrong")
	return backupOf(t, daemonIn(t, Config{Home: t.TempDir(), KeyFile: rightKey})), rightKey, wrongKey
}

func tarWith(t *testing.T, entry tar.Header) []byte {
	var file bytes.Buffer
	out := tar.NewWriter(&file)
	must(t, out.WriteHeader(&entry))
	must(t, out.Close())
	return file.Bytes()
}

func TestARefusedRestoreLeavesNothing(t *testing.T) {
	backup, right, wrong := backupWithKey1(t)
	needs := "needs the master key " + seal.Key{0xab}.Fingerprint()
	// The note of the key, the format file and the end of a tar file each take two blocks.
	const entry = 2 * 512
	for name, c := range map[string]struct {
		file          []byte
		key, variable string
		code          api.Code
		about         string
	}{
		"no key":               {backup, "", "", api.CodeStoreRefused, needs},
		"a wrong key":          {backup, wrong, "", api.CodeStoreRefused, "has only " + seal.Key{0xcd}.Fingerprint()},
		"another home's key":   {backup, right, wrong, api.CodeStoreRefused, needs},
		"a missing key":        {backup, right + "x", "", api.CodeInvalidRequest, "no such file"},
		"no note and no key":   {backup[entry:], "", "", api.CodeStoreRefused, "does not hold it"},
		"no note, a wrong key": {backup[entry:], wrong, "", api.CodeStoreRefused, "has only"},
		"empty":                {nil, right, "", api.CodeInvalidRequest, "cut short"},
		"cut in a file":        {backup[:len(backup)/2], right, "", api.CodeInvalidRequest, "cut short"},
		"cut between files":    {backup[:len(backup)-2*entry], right, "", api.CodeInvalidRequest, "cut short"},
		"no tar file":          {bytes.Repeat([]byte("text"), 999), right, "", api.CodeInvalidRequest, "not a backup"},
		"a path outside":       {tarWith(t, tar.Header{Name: "orgs/../../x"}), right, "", api.CodeInvalidRequest, "the entry"},
		"a link": {
			tarWith(t, tar.Header{Name: "orgs/x", Typeflag: tar.TypeSymlink, Linkname: ".."}), right, "", api.CodeInvalidRequest, "the entry",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := Config{Home: homeWith(t, files{ramet.LockName: ""}), KeyFile: c.variable}
			_, err := RestoreBackup(t.Context(), cfg, bytes.NewReader(c.file), c.key)
			wantRefusal(t, err, c.code, c.about)
			wantFiles(t, cfg.Home, files{ramet.LockName: ""})
		})
	}

	content := files{formatName: format1, keyName: key1, catalogName: "rows"}
	used := homeWith(t, content)
	_, err := RestoreBackup(t.Context(), Config{Home: used}, bytes.NewReader(backup), right)
	wantRefusal(t, err, api.CodeStoreRefused, "already a home")
	wantFiles(t, used, content)
}

func TestARestoreKeepsAnOutsideKeyOutside(t *testing.T) {
	backup, right, _ := backupWithKey1(t)
	cfg := Config{Home: filepath.Join(t.TempDir(), "new"), KeyFile: right}
	_, err := RestoreBackup(t.Context(), cfg, bytes.NewReader(backup), "")
	must(t, err)
	// This refuses a home that has a key of its own as well.
	_, err = cfg.inspectHome(t.Context())
	must(t, err)
}

func TestAnUnpackedBackupNamesItsKeyAndGetsNoNewOne(t *testing.T) {
	backup, right, wrong := backupWithKey1(t)
	home := unpack(t, bytes.NewReader(backup))
	for _, keyFile := range []string{"", filepath.Join(t.TempDir(), "missing"), wrong} {
		_, err := Config{Home: home, KeyFile: keyFile}.inspectHome(t.Context())
		wantRefusal(t, err, api.CodeStoreRefused, "needs the master key "+seal.Key{0xab}.Fingerprint())
	}
	_, err := Config{Home: home, KeyFile: right}.inspectHome(t.Context())
	must(t, err)

	for _, lost := range []string{keyName, formatName, catalogName, orgsName} {
		must(t, os.RemoveAll(filepath.Join(home, lost)))
		if _, err := firstKey(home); api.CodeOf(err) != api.CodeStoreRefused || exists(filepath.Join(home, keyName)) {
			t.Errorf("without %s, a start gave %v", lost, err)
		}
	}
}
