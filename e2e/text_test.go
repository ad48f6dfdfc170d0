package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/testenv"
)

// resaveInPowerShell rewrites a file as PowerShell 5 saves it: in UTF-16, with CRLF.
func resaveInPowerShell(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, []byte(testenv.SavedForms(string(text))["PowerShell 5"]), 0o600))
}

func TestADaemonAndItsClientReadFilesThatPowerShellSaved(t *testing.T) {
	s := newFakeTeam(t)
	key := s.ok("key", "create")
	s.ok("stop")
	for _, path := range []string{s.ca, s.ca + ".key", filepath.Join(s.home, "master.key"), filepath.Join(s.home, "format")} {
		resaveInPowerShell(t, path)
	}
	s.serve("0")
	// The shell's $(cat key.txt) keeps a byte-order mark.
	equal(t, "the org", asJSON[api.Status](s.as("\ufeff"+key), "status").Org, api.DefaultOrg)
}

func TestARequestsBodyIsReadAsItWasSaved(t *testing.T) {
	s := newFakeTeam(t)
	key := s.ok("key", "create")
	const body = "{\n\"labels\": {\"owner\": \"Zoë\"}\n}\n"
	for form, saved := range testenv.SavedForms(body) {
		if got := s.send(key, "POST", "/v1/branches", saved); !strings.HasPrefix(got, "200") || !strings.Contains(got, "Zoë") {
			t.Errorf("%s: %s", form, got)
		}
	}
	latin1 := strings.ReplaceAll(body, "ë", "\xeb")
	if got := s.send(key, "POST", "/v1/branches", latin1); !strings.HasPrefix(got, "400") || !strings.Contains(got, "UTF-8") {
		t.Errorf("Latin-1: %s", got)
	}
}

func TestAnSSHKeyIsTakenInPuTTYsForm(t *testing.T) {
	h := newFakeHost(t)
	dir := t.TempDir()
	local(t, dir, "ssh-keygen -q -t ed25519 -N '' -f key && ssh-keygen -e -f key.pub >putty.pub")
	want := h.ok("ssh-key", "add", dir+"/key.pub")

	text, err := os.ReadFile(dir + "/putty.pub")
	check(t, err)
	added, err := h.client.AddSSHKey(t.Context(), api.SSHKeyRequest{Key: "\ufeff" + string(text)})
	check(t, err)
	equal(t, "the fingerprint from the API", added.Fingerprint, want)

	resaveInPowerShell(t, dir+"/putty.pub")
	equal(t, "the fingerprint from the command line", h.ok("ssh-key", "add", dir+"/putty.pub"), want)
}
