package guest

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"
)

// login is an account as a command with guestproto.Start.Login sees it.
type login struct {
	// name is empty for a user id that /etc/passwd lacks.
	name  string
	shell string
}

// findLogin returns the login of a user, which is given as in guestproto.Start and has the id uid.
//
// An account whose shell refuses logins, or is missing, gets the shell that other commands get.
// Whoever can log in may also do so as root, so a refusal would protect nothing, and it would lock
// everybody out of an image that runs as a service's account.
func findLogin(passwdPath, userAndGroup string, uid int) login {
	// Without the file, no account has an entry.
	entries, _ := user.ParsePasswdFileFilter(passwdPath, func(entry user.User) bool { return entry.Uid == uid })
	if len(entries) == 0 {
		return login{shell: shell()}
	}
	// Several names may share an id.
	name, _, _ := strings.Cut(userAndGroup, ":")
	entry := entries[max(0, slices.IndexFunc(entries, func(entry user.User) bool { return entry.Name == name }))]
	refusesLogins := slices.Contains([]string{"nologin", "false", "true"}, filepath.Base(entry.Shell))
	if refusesLogins || unix.Access(entry.Shell, unix.X_OK) != nil {
		return login{name: entry.Name, shell: shell()}
	}
	return login{name: entry.Name, shell: entry.Shell}
}

// commandLine returns the arguments with which sshd would start the shell for a line. A dash in
// front of its name tells a shell that it is a login shell.
func (l login) commandLine(line string) []string {
	name := filepath.Base(l.shell)
	if line == "" {
		return []string{"-" + name}
	}
	return []string{name, "-c", line}
}

// withVariables adds those variables of a login that env lacks. terminal is nil if there is none.
func (l login) withVariables(env []string, terminal *os.File) []string {
	setDefault := func(name, value string) {
		if _, ok := getenv(env, name); !ok && value != "" {
			env = append(env, name+"="+value)
		}
	}
	setDefault("USER", l.name)
	setDefault("LOGNAME", l.name)
	setDefault("SHELL", l.shell)
	path, _ := getenv(env, "PATH")
	setDefault("RAMET_LOGIN_PATH", path)
	if terminal != nil {
		withDescriptor(terminal, func(fd int) {
			if number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN); err == nil {
				setDefault("SSH_TTY", "/dev/pts/"+strconv.Itoa(number))
			}
		})
	}
	return env
}

// pathScriptFile sorts before the image's own scripts, so that what they add to PATH stays.
const pathScriptFile = "/etc/profile.d/00-ramet-path.sh"

// pathScript has to be a file, since nothing else runs between /etc/profile and the user's profile.
const pathScript = `# Ramet writes this file at each boot that finds it missing.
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

// installPathScript runs at the boot, so that no command's diff shows the file. It never fails: an
// image without the folder has no use for the script, and a full disk must still boot.
func installPathScript() error {
	if !exists(pathScriptFile) && os.WriteFile(pathScriptFile, []byte(pathScript), 0o644) != nil {
		// A part of the script would be a syntax error at every login.
		_ = os.Remove(pathScriptFile)
	}
	return nil
}
