package cli

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"

	"github.com/ramet-vm/ramet/api"
)

// These lines surround Ramet's settings in a user's file. The last `Host *` makes the lines that were
// at the top of the file apply to every host again.
const (
	sshSettingsBegin = "# BEGIN ramet. `ramet ssh-config --install` rewrites these lines.\n"
	sshSettingsEnd   = "Host *\n# END ramet\n"
)

var installedSSHSettings = regexp.MustCompile(`(?ms)^# BEGIN ramet\b.*?^# END ramet\r?(\n|\z)`)

// installSSHSettings puts settings into the user's ~/.ssh/config, and returns that file's path.
func installSSHSettings(settings string) (path string, err error) {
	home, err := os.UserHomeDir()
	if err == nil {
		path = filepath.Join(home, ".ssh", "config")
		err = editSSHConfig(path, settings)
	}
	if err != nil {
		return "", api.Errorf(api.CodeHostUnsupported, "cannot change ~/.ssh/config: %v", err).
			WithHint("Put what `ramet ssh-config` prints above every other Host in that file.")
	}
	return path, nil
}

// editSSHConfig replaces the file at path, or the file that it links to, and keeps its mode.
func editSSHConfig(path, settings string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// This creates a missing file, and fails for one that its owner has made read-only.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return writeWhole(path, []byte(withSSHSettings(string(old), settings)), func(temporary, path string) error {
		if err := os.Chmod(temporary, info.Mode()); err != nil {
			return err
		}
		return os.Rename(temporary, path)
	})
}

// withSSHSettings returns a configuration with settings at its top, since ssh takes the first value that
// it finds. Settings that were installed before are replaced where they are, so that whatever the user has
// put above them still wins.
func withSSHSettings(config, settings string) string {
	block := sshSettingsBegin + settings + sshSettingsEnd
	if at := installedSSHSettings.FindStringIndex(config); at != nil {
		return config[:at[0]] + block + config[at[1]:]
	}
	return block + config
}
