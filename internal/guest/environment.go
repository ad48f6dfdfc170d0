package guest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// lookupUser resolves a name, a number, or a user:group pair in the guest's own account files, as
// Docker does.
func lookupUser(name string) (*user.ExecUser, error) {
	return user.GetExecUserPath(name, &user.ExecUser{Home: "/"}, "/etc/passwd", "/etc/group")
}

// credential lists an account's own group among its groups, as a login and Docker do. A setgid program
// would otherwise lose that group.
func credential(account *user.ExecUser) *syscall.Credential {
	c := &syscall.Credential{Uid: uint32(account.Uid), Gid: uint32(account.Gid), Groups: []uint32{uint32(account.Gid)}}
	for _, gid := range account.Sgids {
		if gid != account.Gid {
			c.Groups = append(c.Groups, uint32(gid))
		}
	}
	return c
}

// workingFolder returns the folder in which a process is to run. A relative cwd starts at the
// image's workDir. If the image has none it starts at the user's home, or at / if that is missing.
func workingFolder(cwd, workDir, home string) string {
	switch {
	case filepath.IsAbs(cwd):
		return cwd
	case workDir != "":
		return filepath.Join(workDir, cwd)
	case exists(home):
		return filepath.Join(home, cwd)
	default:
		return filepath.Join("/", cwd)
	}
}

// commandLine returns the program and the arguments that m asks for.
func commandLine(m *guestproto.Start) []string {
	switch {
	case len(m.Argv) > 0:
		return m.Argv
	case m.Line == "":
		return []string{shell()}
	default:
		return []string{shell(), "-c", "--", m.Line}
	}
}

func shell() string {
	if unix.Access("/bin/bash", unix.X_OK) == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

func getenv(env []string, name string) (string, bool) {
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// lookPath finds a program in the PATH of env. exec.LookPath would search the agent's own PATH.
func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	failure := error(unix.ENOENT)
	path, _ := getenv(env, "PATH")
	for _, dir := range filepath.SplitList(path) {
		candidate := filepath.Join(dir, name)
		if info, err := os.Stat(candidate); err == nil && !info.IsDir() {
			if info.Mode()&0o111 != 0 {
				return candidate, nil
			}
			failure = unix.EACCES
		}
	}
	return "", failure
}

// environment returns the variables that the host sent, and defaults for those that Docker would
// add.
func environment(m *guestproto.Start, home string) []string {
	env := slices.Clone(m.Env)
	setDefault := func(name, value string) {
		if _, ok := getenv(env, name); !ok {
			env = append(env, name+"="+value)
		}
	}
	setDefault("HOME", home)
	setDefault("HOSTNAME", unix.ByteSliceToString(uname().Nodename[:]))
	if m.Rows > 0 {
		setDefault("TERM", "xterm")
	}
	return env
}

// bundleVariables point the programs that bring their own CA certificates to the system's. curl and
// git need none, and theirs would override a user's SSL_CERT_FILE or http.sslCAInfo.
var bundleVariables = []struct {
	name string
	// overrides are the variables that programs ignore once this one is set.
	overrides []string
	// intrusive says that the variable overrides a program's own settings too, such as pip's --cert
	// and pip.conf, so it is set only where it is needed.
	intrusive bool
}{
	{name: "SSL_CERT_FILE"},
	{name: "NODE_EXTRA_CA_CERTS"},
	{name: "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"},
	{name: "AWS_CA_BUNDLE", overrides: []string{"REQUESTS_CA_BUNDLE"}, intrusive: true},
	{name: "REQUESTS_CA_BUNDLE", overrides: []string{"CURL_CA_BUNDLE", "PIP_CERT"}, intrusive: true},
	{name: "PIP_CERT", overrides: []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}, intrusive: true},
}

// withBundleVariables adds each of the bundleVariables that would override nothing in env.
// privateCA is as in guestproto.Start.
func withBundleVariables(env []string, bundle string, privateCA bool) []string {
	given := env
	isGiven := func(name string) bool {
		_, ok := getenv(given, name)
		return ok
	}
	for _, v := range bundleVariables {
		if (privateCA || !v.intrusive) && !isGiven(v.name) && !slices.ContainsFunc(v.overrides, isGiven) {
			env = append(env, v.name+"="+bundle)
		}
	}
	return env
}
