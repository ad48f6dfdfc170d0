package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/testenv"
)

func TestStandardInputIsReadAsItWasSaved(t *testing.T) {
	saved := testenv.SavedForms("plüm-tree\n")
	for _, form := range []string{"Notepad, with a mark", "PowerShell 5"} {
		d := newFakeDaemon(t, replies{"PUT /v1/secrets/TOKEN": api.Secret{}, actionsRoute: api.Commit{ID: "c1"}})
		d.runWith(strings.NewReader(saved[form]), nil, "secret", "set", "TOKEN", "--host", "a.test").want(t, transcript{})
		d.wantCall(`PUT /v1/secrets/TOKEN {"value":"plüm-tree\r\n","hosts":["a.test"]}`)
		d.runWith(strings.NewReader(saved[form]), nil, "desktop", "type", "b").want(t, transcript{stdout: "c1\n"})
		d.wantCall(actionsRoute + ` {"action":"type","text":"plüm-tree\r\n"}`)
	}
}

func TestAPrivateKeyReachesNoDaemon(t *testing.T) {
	d := newFakeDaemon(t, nil)
	path := filepath.Join(t.TempDir(), "key")
	for text, want := range map[string]string{
		"-----BEGIN OPENSSH PRIVATE KEY-----\nsesame\n-----END OPENSSH PRIVATE KEY-----\n": "a private key",
		"PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 1\nsesame\n":                   ".ppk",
		`{"kty": "OKP", "d": "sesame"}`:                                                    "not an SSH public key",
	} {
		for form, saved := range testenv.SavedForms(text) {
			if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
				t.Fatal(err)
			}
			got := d.run("ssh-key", "add", path)
			got.wantFailure(t, 1, want)
			if strings.Contains(got.stderr, "sesame") {
				t.Errorf("%s: the error quotes the key: %s", form, got.stderr)
			}
		}
	}
}
