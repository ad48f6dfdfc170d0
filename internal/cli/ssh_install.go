package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/api"
)

// These lines surround Ramet's settings in a user's file. The last `Host *` makes the lines that were
// at the top of the file apply to every host again.
const (
	sshSettingsBegin = "# BEGIN ramet. `ramet ssh-config --install` rewrites the settings for *.ramet.\n"
	sshSettingsEnd   = "Host *\n# END ramet\n"
)

// installedSSHSettings has one group, which is Ramet's Host line and the indented lines below it. Other
// lines between the two comments are the user's: an editor adds a host right before the first Host.
var installedSSHSettings = regexp.MustCompile(
	`(?ms)^# BEGIN ramet\b.*?^(Host \*` + regexp.QuoteMeta(sshHostSuffix) + `\r?\n(?:[ \t][^\n]*\n)*).*?^# END ramet\b`)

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

// editSSHConfig replaces the file at path, or the file that it links to, and keeps its mode and owner.
func editSSHConfig(path, settings string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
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
		// This matters under sudo, where it cannot fail. Other users have written their own file.
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			_ = os.Chown(temporary, int(stat.Uid), int(stat.Gid))
		}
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
	lineEnd := "\n"
	if strings.Contains(config, "\r\n") {
		lineEnd = "\r\n"
	}
	withLineEnds := strings.NewReplacer("\n", lineEnd).Replace
	if at := installedSSHSettings.FindStringSubmatchIndex(config); at != nil {
		start, end := at[2], at[3]
		return config[:start] + withLineEnds(settings) + config[end:]
	}
	return withLineEnds(sshSettingsBegin+settings+sshSettingsEnd) + config
}
