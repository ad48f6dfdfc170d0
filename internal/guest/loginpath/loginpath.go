// Package loginpath has the script that keeps an image's PATH in a login shell. The agent installs it,
// and a host that compares commits leaves it out.
package loginpath

import "os"

// Variable carries a login's PATH past /etc/profile, to Script.
const Variable = "RAMET_LOGIN_PATH"

// File sorts before the image's own scripts, so that what they add to PATH stays.
const File = "/etc/profile.d/00-ramet-path.sh"

// Mode is the permissions of File.
const Mode = 0o644

// Script has to be a file, since nothing else runs between /etc/profile and the user's profile.
const Script = `# Ramet writes this file at each boot that finds it missing.
# /etc/profile resets PATH. In an SSH login, this puts the image's or the branch's PATH in front again.
if [ -n "${RAMET_LOGIN_PATH-}" ]; then
	ramet_rest=$PATH:
	PATH=$RAMET_LOGIN_PATH
	while [ -n "$ramet_rest" ]; do
		case :$PATH: in
		*:"${ramet_rest%%:*}":*) ;;
		*) PATH=$PATH:${ramet_rest%%:*} ;;
		esac
		ramet_rest=${ramet_rest#*:}
	done
	unset ramet_rest
fi
`

// Install runs at the boot, so that no command's diff shows the file. It never fails: an
// image without the folder has no use for the script, and a full disk must still boot.
func Install() error {
	if _, err := os.Lstat(File); err == nil {
		return nil
	}
	if err := os.WriteFile(File, []byte(Script), Mode); err != nil {
		// A part of the script would be a syntax error at every login.
		_ = os.Remove(File)
	}
	return nil
}
