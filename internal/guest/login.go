package guest

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/loginpath"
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
	setDefault(loginpath.Variable, path)
	if terminal != nil {
		withDescriptor(terminal, func(fd int) {
			if number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN); err == nil {
				setDefault("SSH_TTY", "/dev/pts/"+strconv.Itoa(number))
			}
		})
	}
	return env
}
