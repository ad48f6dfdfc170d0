package image

import (
	"cmp"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/trust"
)

// host is all that a build takes from the machine that it runs on.
type host struct {
	// path is where tools are looked for.
	path []string
	// keyring is the file of Debian's archive keys, the only ones trusted.
	keyring string
	// tempDir holds the tree while it is built. The cache cannot: a build
	// without root runs under subordinate ids, which may not enter a home.
	tempDir string
	// mirror is empty for mmdebstrap's default.
	mirror string
	// certificates returns the CAs that the host trusts, as PEM.
	certificates func() string
	// subIDs are the files that must grant this user subordinate ids. Root
	// needs none.
	subIDs []string
}

func thisHost() host {
	h := host{
		path:    append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin", "/sbin"),
		keyring: "/usr/share/keyrings/debian-archive-keyring.gpg",
		tempDir: os.Getenv("TMPDIR"),
		mirror:  strings.TrimSpace(os.Getenv("RAMET_DEBIAN_MIRROR")),

		certificates: func() string { return trust.ThisHost().Certificates().PEM() },
	}
	if h.tempDir == "" {
		// /tmp is often memory, and often mounted noexec.
		h.tempDir = "/var/tmp"
	}
	if os.Geteuid() != 0 {
		h.subIDs = []string{"/etc/subuid", "/etc/subgid"}
	}
	return h
}

// CheckTools returns an *api.Error with CodeMissingTool if a build could not
// run on this host.
func CheckTools() error {
	return thisHost().check()
}

func (h host) check() error {
	type tool struct{ name, pkg string }
	tools := []tool{{"mmdebstrap", "mmdebstrap"}, {"mke2fs", "e2fsprogs"}, {"mount", "mount"}}
	if len(h.subIDs) > 0 {
		tools = append(tools, tool{"newuidmap", "uidmap"})
	}
	var missing, packages []string
	for _, t := range tools {
		if h.find(t.name) == "" {
			missing = append(missing, t.name)
			packages = append(packages, t.pkg)
		}
	}
	if _, err := os.Stat(h.keyring); err != nil {
		missing = append(missing, h.keyring)
		packages = append(packages, "debian-archive-keyring")
	}
	if len(missing) > 0 {
		return api.Errorf(api.CodeMissingTool, "building the default image needs %s", strings.Join(missing, ", ")).
			WithHint("On Debian or Ubuntu, run `sudo apt-get install %s`.", strings.Join(packages, " "))
	}
	return h.checkSubIDs()
}

// checkSubIDs checks that this user has the subordinate ids that a build without root needs.
func (h host) checkSubIDs() error {
	for _, file := range h.subIDs {
		u, err := user.Current()
		if err != nil {
			return api.Errorf(api.CodeMissingTool, "building the default image without root needs a user name: %v", err).
				WithHint("Run Ramet as a user that /etc/passwd lists.")
		}
		// A file that cannot be read grants nothing.
		data, _ := os.ReadFile(file)
		grants := func(line string) bool { return strings.HasPrefix(line, u.Username+":") }
		if !slices.ContainsFunc(strings.Split(string(data), "\n"), grants) {
			return api.Errorf(api.CodeMissingTool,
				"building the default image without root needs a range of ids for %s in %s", u.Username, file).
				WithHint("Run `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 %s`, "+
					"with another range if a user has that one.", u.Username)
		}
	}
	return nil
}

// mirrorURL keeps out the other things that mmdebstrap takes for a mirror,
// such as a sources.list line, which can turn signature checks off.
var mirrorURL = regexp.MustCompile(`^https?://\S+$`)

func (h host) checkMirror() error {
	if h.mirror == "" || mirrorURL.MatchString(h.mirror) {
		return nil
	}
	// The value is not quoted, because it may hold a password.
	return api.Errorf(api.CodeImageBuildFailed, "RAMET_DEBIAN_MIRROR is not an HTTP or HTTPS URL").
		WithHint("Set it to the URL of the folder that holds a mirror's dists, or unset it. " +
			"Then run `ramet stop`, so that the daemon reads it again.")
}

// find returns the path of a tool, or "" if the host lacks it.
func (h host) find(name string) string {
	for _, dir := range h.path {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	return ""
}

// environ is the tools' environment. Packages' install scripts inherit it, so
// it holds only what downloading needs.
func (h host) environ() []string {
	env := []string{"PATH=" + strings.Join(h.path, ":")}
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		// apt reads only the names in lower case.
		if value := cmp.Or(os.Getenv(name), os.Getenv(strings.ToUpper(name))); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}
