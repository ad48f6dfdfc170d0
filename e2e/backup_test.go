package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func TestABackupHoldsNoKey(t *testing.T) {
	h := newFakeHost(t)
	h.ok("spawn", "--name", "dev")
	h.ok("ssh-config")
	const value = "the value of a secret"
	equal(t, "secret set", h.feed(strings.NewReader(value), "secret", "set", "TOKEN", "--host", "example.test").code, 0)
	h.ok("rotate-key")
	secrets := map[string]string{
		"an API key":         h.ok("key", "create"),
		"E2B's key":          strings.TrimPrefix(asJSON[map[string]string](h, "e2b", "env")["E2B_API_KEY"], "e2b_"),
		"a webhook's secret": asJSON[api.Webhook](h, "webhook", "add", "http://a.test", "--event", "branch.restored").Secret,
		"a secret":           value,
		"ramet ssh's key":    "PRIVATE KEY",
	}
	for line := range strings.FieldsSeq(string(must(os.ReadFile(filepath.Join(h.home, "master.key"))))) {
		secrets["the master key "+line] = string(must(hex.DecodeString(strings.TrimPrefix(line, "ramet-key-1:"))))
	}
	h.ok("save-key", filepath.Join(t.TempDir(), "ramet.key"))
	backup := []byte(h.ok("backup", "-"))

	h.ok("stop")
	rows := h.openCatalog()
	defer func() { check(t, rows.Close()) }()
	org := must(rows.Org(t.Context(), api.DefaultOrg))
	secrets["the SSH host key"] = string(must(catalog.Setting[[]byte]("ssh-host-key").Get(t.Context(), org, "")))
	for name, secret := range secrets {
		raw := []byte(secret)
		for _, form := range []string{secret, hex.EncodeToString(raw), base64.StdEncoding.EncodeToString(raw)} {
			equal(t, "the backup holds "+name, bytes.Contains(backup, []byte(form)), false)
		}
	}
}

func TestAScriptsBackupsNeedTheKeySavedOnce(t *testing.T) {
	h := newFakeHost(t)
	h.ok("org", "create", "other")
	r := h.ramet("backup", "-")
	equal(t, "the first backup", r.code == 1 && r.stdout == "", true)
	has(t, r.stderr, "key_not_saved", "ramet save-key")

	// The key goes through pipes, as to a password manager and back.
	key := h.ok("save-key", "-")
	file := filepath.Join(t.TempDir(), "home.tar")
	h.refused(api.CodeKeyNotSaved, "only known copy", "backup", file)
	equal(t, "the confirmation", h.feed(strings.NewReader(key), "save-key", "--confirm", "-").code, 0)
	needed := asJSON[struct{ Key string }](h, "backup", file).Key
	equal(t, "what a backup tells cron", h.ramet("backup", "-").stderr, "")

	has(t, h.ok("rotate-key"), "ramet save-key")
	h.refused(api.CodeKeyNotSaved, "only known copy", "backup", file)

	restored := h.another()
	restored.refused(api.CodeStoreRefused, "needs the master key "+needed, "restore-backup", file)
	equal(t, "the restore", restored.feed(strings.NewReader(key), "restore-backup", file, "--key", "-").code, 0)
	has(t, restored.ok("org", "ls"), "other")
	restored.ok("backup", "-")

	unpacked := h.another()
	check(t, exec.CommandContext(t.Context(), "tar", "-xf", file, "-C", unpacked.home).Run())
	unpacked.refused(api.CodeStoreRefused, "needs the master key "+needed, "ls")
	check(t, os.WriteFile(filepath.Join(unpacked.home, "master.key"), []byte(key), 0o600))
	has(t, unpacked.ok("org", "ls"), "other")
}

func TestAtATerminalTheFirstBackupAsksWhereToSaveTheKey(t *testing.T) {
	h := newFakeHost(t)
	dir := t.TempDir()
	backUp := func(file, typed string) (screen string, code int) {
		cmd := h.command("backup", filepath.Join(dir, file))
		cmd.Env = append(cmd.Env, "HOME="+dir)
		terminal := must(pty.Start(cmd))
		defer terminal.Close()
		must(terminal.WriteString(typed))
		// The read ends with an error once the command has closed the terminal.
		shown, _ := io.ReadAll(terminal)
		_ = cmd.Wait()
		return string(shown), cmd.ProcessState.ExitCode()
	}

	screen, code := backUp("home.tar", "\n")
	equal(t, screen, code, 1)
	screen, code = backUp("home.tar", h.home+"/copy\n~/ramet.key\n")
	equal(t, screen, code, 0)
	has(t, screen, "is in the home", "is saved", "It needs the master key")

	key := filepath.Join(dir, "ramet.key")
	h.refused(api.CodeInvalidRequest, "holds a master key", "backup", key)
	h.another().ok("restore-backup", filepath.Join(dir, "home.tar"), "--key", key)
}
