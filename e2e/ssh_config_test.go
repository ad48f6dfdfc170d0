package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// ownSSHConfig is a user's configuration, with values that are wrong for Ramet.
const ownSSHConfig = `ServerAliveInterval 77
Host *
  User me
  Port 2200
  ProxyCommand false
  ProxyUseFdpass yes
  IdentitiesOnly no
  PubkeyAuthentication no
  PreferredAuthentications password
  PubkeyAcceptedKeyTypes rsa-sha2-512
  HostKeyAlgorithms rsa-sha2-512
  UserKnownHostsFile /dev/null
  ControlMaster auto
  ControlPath /nowhere/%r
  ForwardAgent yes
  BatchMode yes
`

func TestTheInstalledSSHSettingsWinOverTheUsersOwn(t *testing.T) {
	heavy(t)
	home := t.TempDir()
	h := newFakeHost(t, "HOME="+home)
	h.ok("spawn", "--name", "dev")
	config, linked := filepath.Join(home, ".ssh", "config"), filepath.Join(home, "dotfile")
	equal(t, "the path of a new file", h.ok("ssh-config", "--install"), config)
	equal(t, "its modes", local(t, home, "stat -c %a .ssh .ssh/config"), "700\n600")

	check(t, os.WriteFile(linked, []byte(ownSSHConfig), 0o640))
	local(t, home, "ln -sf ../dotfile .ssh/config")
	// ssh does not go by HOME, so it is told the file.
	settingsOf := func(host string) string { return local(t, home, `ssh -T -G -F .ssh/config "$1"`, host) }
	before := settingsOf("elsewhere")
	h.ok("ssh-config", "--install")
	equal(t, "another host's settings", settingsOf("elsewhere"), before)
	has(t, settingsOf("dev.ramet"), "user default\n", "ssh-proxy", "identitiesonly yes\n",
		"controlmaster false\n", "forwardagent no\n", "serveraliveinterval 77\n")
	equal(t, "a login", local(t, home, "ssh -n -F .ssh/config dev.ramet whoami"), "root")
	equal(t, "the linked file's mode", local(t, home, "test -L .ssh/config; stat -c %a dotfile"), "640")

	installed := string(must(os.ReadFile(linked)))
	equal(t, "the user's lines are kept", strings.HasSuffix(installed, ownSSHConfig), true)
	edited := "Host dev.ramet\n  ForwardAgent yes\n" + installed
	check(t, os.WriteFile(linked, []byte(strings.Replace(edited, "User default", "User stale", 1)), 0))
	h.ok("ssh-config", "--install")
	equal(t, "the file after another install", string(must(os.ReadFile(linked))), edited)
}
