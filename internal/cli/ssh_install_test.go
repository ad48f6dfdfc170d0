package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

const (
	oldSSHSettings = "Host *.ramet\n  User old\n"
	newSSHSettings = "Host *.ramet\n  User new\n"
)

func TestAnotherInstallReplacesOnlyRametsSettings(t *testing.T) {
	const own = "Host work\n  User me\n"
	installed := withSSHSettings(own, oldSSHSettings)
	for name, config := range map[string]string{
		"unedited": installed,
		// Editors that add a host put it before the first Host, which is after Ramet's comment.
		"a host before the settings": strings.Replace(installed, "\nHost *.ramet", "\nHost new\n  Port 2\n\nHost *.ramet", 1),
		"a host after the settings":  strings.Replace(installed, "Host *\n", "Host new\n  Port 2\nHost *\n", 1),
		"a line for every host":      strings.Replace(installed, "Host *\n", "Host *\n  Port 2\n", 1),
		"a stray first comment":      sshSettingsBegin + own + installed,
		"the user's own for Ramet":   "Host *.ramet\n  ForwardAgent yes\n" + installed,
		"CRLF":                       strings.ReplaceAll(installed, "\n", "\r\n"),
	} {
		want := strings.Replace(config, "User old", "User new", 1)
		if got := withSSHSettings(config, newSSHSettings); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

// Some people link the file to /dev/null, which root could replace.
func TestAnInstallReplacesNothingButARegularFile(t *testing.T) {
	folder := t.TempDir()
	config, pipe := filepath.Join(folder, "config"), filepath.Join(folder, "pipe")
	faulttest.Must(t, syscall.Mkfifo(pipe, 0o600))
	faulttest.Must(t, os.Symlink(pipe, config))
	if err := editSSHConfig(config, newSSHSettings); err == nil || !strings.Contains(err.Error(), "regular file") {
		t.Errorf("got %v, want a refusal", err)
	}
	if info, err := os.Stat(pipe); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
		t.Errorf("the pipe is now %v, %v", info, err)
	}
}

func TestAnInstallByRootKeepsTheFilesOwner(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can write another user's file")
	}
	const owner = 1234
	config := filepath.Join(t.TempDir(), "config")
	faulttest.Must(t, os.WriteFile(config, nil, 0o600))
	faulttest.Must(t, os.Chown(config, owner, owner))
	faulttest.Must(t, editSSHConfig(config, newSSHSettings))
	var info syscall.Stat_t
	faulttest.Must(t, syscall.Stat(config, &info))
	if info.Uid != owner || info.Gid != owner {
		t.Errorf("the file belongs to %d:%d", info.Uid, info.Gid)
	}
}
