package deploy_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/internal/testenv"
)

var install = flag.Bool("install", false, "run TestDeb, which installs the .deb on this system and purges it")

// built returns the one file in dist that matches pattern.
func built(t *testing.T, pattern string) string {
	testenv.OnlyInTestAll(t, "needs the packages, which `make package` builds")
	found := must(filepath.Glob("../dist/" + pattern))
	if len(found) != 1 {
		t.Fatalf("dist has %v for %s. Run: make package", found, pattern)
	}
	return must(filepath.Abs(found[0]))
}

// newHome returns a shell with a new RAMET_HOME, and the user's cache of images.
func newHome(t *testing.T) (s shell, home string) {
	home = t.TempDir()
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "RAMET_URL=") || strings.HasPrefix(v, "RAMET_MASTER_KEY_FILE=")
	})
	return shell{t, append(env, "RAMET_HOME="+home)}, home
}

func asRoot(args ...string) []string {
	if os.Geteuid() != 0 {
		return append([]string{"sudo"}, args...)
	}
	return args
}

func TestTheDebDependsOnWhatRametNeeds(t *testing.T) {
	deb := built(t, "ramet_*_amd64.deb")
	script := must(os.ReadFile("../scripts/install-deps"))
	needed := regexp.MustCompile(`(?m)^set -- (.+) "\$@"$`).FindSubmatch(script)[1]
	depends := shell{T: t}.ok("dpkg-deb", "--field", deb, "Depends")
	equal(t, "what it depends on", strings.Split(depends, ", "), append(strings.Fields(string(needed)), "ca-certificates"))
}

func TestDeb(t *testing.T) {
	if !*install {
		t.Skip("This test installs the .deb on this system and purges it, so only `make test-package` runs it.")
	}
	const ramet, settings, state = "/usr/bin/ramet", "/etc/default/ramet", "/var/lib/ramet"
	deb := built(t, "ramet_*_amd64.deb")
	for _, path := range []string{ramet, settings, state} {
		if exists(path) {
			t.Fatalf("%s exists. This test installs and purges the package, so run it where that is not in use.", path)
		}
	}
	s, home := newHome(t)

	t.Cleanup(func() {
		s.ok(asRoot("dpkg", "--purge", "ramet")...)
		s.ok(asRoot("rm", "-rf", state)...)
	})
	s.ok(asRoot("dpkg", "--install", deb)...)
	equal(t, "what differs from its checksums", s.ok(asRoot("dpkg", "--verify", "ramet")...), "")
	equal(t, "the settings' mode and owner", s.ok("stat", "-c", "%a %U", settings), "600 root")
	s.ok("systemd-analyze", "verify", "ramet.service")
	s.refuses("disabled", "systemctl", "--root=/", "is-enabled", "ramet.service")

	func() {
		defer s.ok(ramet, "stop")
		contains(t, "the demo", s.ok(ramet, "demo"), "The demo's machines are released")
	}()

	// The service is enabled, has been set up, and has state. Then come an upgrade and a purge.
	s.ok(asRoot("systemctl", "--root=/", "enable", "ramet.service")...)
	s.ok(asRoot("sh", "-c", "echo RAMET_SPARES=8 >>"+settings)...)
	s.ok(asRoot("install", "-D", home+"/master.key", state+"/master.key")...)
	s.ok(asRoot("dpkg", "--install", deb)...)
	contains(t, "the settings after an upgrade", s.ok(asRoot("cat", settings)...), "RAMET_SPARES=8")
	contains(t, "the purge", s.ok(asRoot("dpkg", "--purge", "ramet")...), "still in "+state)
	for _, path := range []string{
		ramet, ramet + "-guest", settings, "/usr/share/doc/ramet",
		"/usr/lib/systemd/system/ramet.service", "/etc/systemd/system/multi-user.target.wants/ramet.service",
	} {
		if exists(path) {
			t.Errorf("the purge left %s", path)
		}
	}
	s.ok(asRoot("cmp", home+"/master.key", state+"/master.key")...)
}

func TestTarball(t *testing.T) {
	tarball := built(t, "ramet-*-linux-amd64.tar.gz")
	dir := t.TempDir()
	s, _ := newHome(t)
	s.ok("tar", "-xzf", tarball, "-C", dir, "--strip-components=1")
	for _, name := range []string{"ramet.service", "ramet.env"} {
		s.ok("cmp", name, filepath.Join(dir, name))
	}

	ramet := dir + "/bin/ramet"
	address := "127.0.0.1:" + freePorts(t, 1)[0]
	daemon := s.start(ramet, "serve", "--listen", address)
	get := func(path string) []string {
		return []string{"curl", "-fsSL", "--noproxy", "*", "http://" + address + path}
	}
	until(t, "the daemon", func() error {
		_, err := s.try(get("/readyz")...)
		return err
	})
	contains(t, "the web page", s.ok(get("/")...), "<script")

	branch := s.ok(ramet, "spawn")
	equal(t, "a command's output", s.ok(ramet, "exec", branch, "--", "echo $((6 * 7))"), "42")
	check(daemon.Process.Signal(syscall.SIGTERM))
	if err := daemon.Wait(); err != nil {
		t.Errorf("after SIGTERM, the daemon ended with: %v", err)
	}
}
