package daemon

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// These are spelled out, and not built from the constants, because released homes hold these bytes.
const (
	format1 = "ramet-home 1\n"
	key1    = "ramet-key-1:ab00000000000000000000000000000000000000000000000000000000000000\n"
)

// files gives the text of each file in a folder.
type files map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantRefusal checks that a user would see a code, a hint, and a message that holds about.
func wantRefusal(t *testing.T, err error, code api.Code, about string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want %s about %q", code, about)
	} else if e := fault.Explain(err); e.Code != code || !strings.Contains(e.Message, about) || e.Hint == "" {
		t.Errorf("got %#v, want %s about %q, with a hint", e, code, about)
	}
}

func homeWith(t *testing.T, content files) string {
	home := t.TempDir()
	for name, text := range content {
		must(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	return home
}

func wantFiles(t *testing.T, home string, want files) {
	t.Helper()
	entries, err := os.ReadDir(home)
	must(t, err)
	got := files{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(home, entry.Name()))
		must(t, err)
		got[entry.Name()] = string(text)
	}
	if !maps.Equal(got, want) {
		t.Errorf("the home holds %q, want %q", got, want)
	}
}

func firstKey(home string) (seal.Key, error) {
	keys, err := Config{Home: home}.initHome()
	return append(keys, seal.Key{})[0], err
}

func TestPagesWithoutACatalogAreRefused(t *testing.T) {
	home := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(home, orgsName, "default"), 0o700))
	_, err := firstKey(home)
	wantRefusal(t, err, api.CodeStoreRefused, "no catalog.db")
}

func TestANewHomeKeepsItsKeyOutside(t *testing.T) {
	cfg := Config{Home: t.TempDir(), KeyFile: filepath.Join(t.TempDir(), "key")}
	keys, err := cfg.initHome()
	must(t, err)
	wantFiles(t, cfg.Home, files{formatName: format1})
	wantFiles(t, filepath.Dir(cfg.KeyFile), files{"key": fmt.Sprintf("ramet-key-1:%x\n", keys[0][:])})
}

func TestAKeyIsWrittenThroughALink(t *testing.T) {
	outside, link := homeWith(t, files{"key": ""}), filepath.Join(t.TempDir(), keyName)
	must(t, os.Symlink(filepath.Join(outside, "key"), link))
	must(t, writeKeys(link, []seal.Key{{0xab}}))
	wantFiles(t, outside, files{"key": key1})
}

func TestNoHintOverwritesAnotherHomesKey(t *testing.T) {
	_, err := Config{Home: homeWith(t, files{keyName: key1}), KeyFile: filepath.Join(homeWith(t, files{"key": key1}), "key")}.readHome()
	wantRefusal(t, err, api.CodeStoreRefused, "still has")
	if strings.Contains(fault.Explain(err).Hint, "Move") {
		t.Errorf("the hint is %q", fault.Explain(err).Hint)
	}
}

func TestOneDaemonHoldsAHome(t *testing.T) {
	home := t.TempDir()
	first, err := lockHome(home)
	must(t, err)
	// The second round shows that a refusal does not undo the lock.
	for range 2 {
		_, err = lockHome(home)
		wantRefusal(t, err, api.CodeAlreadyRunning, home)
	}
	must(t, first.Close())
	next, err := lockHome(home)
	must(t, err)
	must(t, next.Close())
}

func TestAFileCannotBeAHome(t *testing.T) {
	file := filepath.Join(homeWith(t, files{"file": ""}), "file")
	for _, home := range []string{file, filepath.Join(file, "below")} {
		_, err := lockHome(home)
		wantRefusal(t, err, api.CodeHostUnsupported, file)
		_, err = firstKey(home)
		wantRefusal(t, err, api.CodeHostUnsupported, file)
	}
}

func TestANewHomeIsPrivate(t *testing.T) {
	home := filepath.Join(t.TempDir(), "state", "ramet")
	lock, err := lockHome(home)
	must(t, err)
	defer lock.Close()
	_, err = firstKey(home)
	must(t, err)
	for name, want := range map[string]fs.FileMode{".": 0o700, ramet.LockName: 0o600, keyName: 0o600} {
		info, err := os.Stat(filepath.Join(home, name))
		must(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has the mode %o, want %o", name, got, want)
		}
	}
}

func TestANewHomeGetsAKeyOfItsOwn(t *testing.T) {
	seen := map[seal.Key]bool{{}: true}
	for name, content := range map[string]files{
		"empty":                    nil,
		"after a crash":            {formatName: format1},
		"after a crash in a write": {formatName: format1, keyName + ".tmp": "ramet-ke"},
	} {
		t.Run(name, func(t *testing.T) {
			home := homeWith(t, content)
			key, err := firstKey(home)
			must(t, err)
			if again, err := firstKey(home); again != key || seen[key] || err != nil {
				t.Errorf("got the key %x and then %x, %v", key, again, err)
			}
			seen[key] = true
			wantFiles(t, home, files{"format": format1, "master.key": fmt.Sprintf("ramet-key-1:%x\n", key[:])})
		})
	}
}

func TestAHomeKeepsItsKey(t *testing.T) {
	for name, content := range map[string]files{
		"version 1":         {"format": format1, "master.key": key1, "catalog.db": "rows"},
		"with no catalog":   {formatName: format1, keyName: key1},
		"with a pasted key": {formatName: format1, keyName: " " + strings.TrimSpace(key1) + "\r\n", catalogName: "rows"},
	} {
		t.Run(name, func(t *testing.T) {
			home := homeWith(t, content)
			if key, err := firstKey(home); key != (seal.Key{0xab}) || err != nil {
				t.Errorf("got %x, %v", key, err)
			}
			wantFiles(t, home, content)
		})
	}
}

func TestARefusedHomeIsUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		content files
		about   string
	}{
		"newer":              {files{formatName: "ramet-home 3\n", keyName: key1, catalogName: "rows"}, "newer version"},
		"newer, with no key": {files{formatName: "ramet-home 10\n"}, "newer version"},
		"another program's":  {files{formatName: "1.0\n"}, "not a Ramet home"},
		"a lost key":         {files{formatName: format1, catalogName: "rows"}, "cannot read the master key"},
		"an empty key":       {files{formatName: format1, keyName: ""}, "does not hold a key"},
		"a short key":        {files{formatName: format1, keyName: key1[:len(key1)-3]}, "does not hold a key"},
		"a newer key":        {files{formatName: format1, keyName: strings.Replace(key1, "-1:", "-2:", 1)}, "does not hold a key"},
	} {
		t.Run(name, func(t *testing.T) {
			home := homeWith(t, c.content)
			_, err := firstKey(home)
			wantRefusal(t, err, api.CodeStoreRefused, c.about)
			wantFiles(t, home, c.content)
		})
	}
}
