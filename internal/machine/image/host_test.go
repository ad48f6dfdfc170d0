package image

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestMissingToolsAreNamedWithTheirPackages(t *testing.T) {
	f := newFakeHost(t)
	f.path, f.subIDs = f.path[:1], []string{f.write("subuid", "")}
	check(os.Remove(f.keyring))
	check(os.Remove(f.find("mmdebstrap")))
	check(os.Chmod(f.find("mke2fs"), 0o644))
	_, err := f.try()
	wantRefusal(t, err, api.CodeMissingTool, "mmdebstrap, mke2fs, newuidmap, "+f.keyring,
		"`sudo apt-get install mmdebstrap e2fsprogs uidmap debian-archive-keyring`.")
	f.wantOnly()
}

func TestToolsAreNotTakenFromARelativePath(t *testing.T) {
	f := newFakeHost(t)
	t.Chdir(f.dir)
	f.path = []string{"bin", ""}
	wantRefusal(t, f.check(), api.CodeMissingTool, "mmdebstrap", "mmdebstrap")
}

func TestABuildWithoutRootNeedsSubordinateIDs(t *testing.T) {
	f, name := newFakeHost(t), must(user.Current()).Username
	f.write("bin/newuidmap", "")
	grant := "other:100000:65536\n" + name + ":165536:65536\n"
	f.subIDs = []string{f.write("subuid", grant), f.write("subgid", name+"2:100000:65536\n")}
	wantRefusal(t, f.check(), api.CodeMissingTool, filepath.Join(f.dir, "subgid"), "sudo usermod")
	f.write("subgid", grant)
	if err := f.check(); err != nil {
		t.Errorf("with both ranges: %v", err)
	}
}

func TestABadMirrorIsRefusedBeforeAnyChange(t *testing.T) {
	f := newFakeHost(t)
	for _, f.mirror = range []string{
		"mirror.invalid/debian", "ftp://mirror.invalid/debian", "/srv/debian", "-", "http://",
		"deb [trusted=yes] http://mirror.invalid/debian trixie main",
		"http://mirror.invalid/debian trixie main",
		"http://mirror.invalid/a\nhttp://mirror.invalid/b",
	} {
		_, err := f.try()
		wantRefusal(t, err, api.CodeImageBuildFailed, "RAMET_DEBIAN_MIRROR", "unset it")
		f.wantOnly()
	}
}

func TestAptGetsTheProxyInWhicheverCaseTheHostHasIt(t *testing.T) {
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		t.Setenv(name, "")
		t.Setenv(strings.ToUpper(name), "upper")
	}
	t.Setenv("no_proxy", "lower")
	want := "http_proxy=upper https_proxy=upper no_proxy=lower"
	if got := strings.Join(thisHost().environ()[1:], " "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAptTrustsWhatTheHostDoes(t *testing.T) {
	f := newFakeHost(t)
	f.certificates = func() string { return "the host's bundle" }
	f.write("trouble", `cat "$(sed -n 's/.*Acquire::https::CAInfo "\([^"]*\)".*/\1/p' "$here/builds")" >"$here/trusted"`)
	f.image(1, nil)
	if got := f.read("trusted"); got != "the host's bundle" {
		t.Errorf("apt trusts %q", got)
	}
}

func TestTheToolGetsTheMirrorAndOnlyTheProxyVariables(t *testing.T) {
	t.Setenv("RAMET_DEBIAN_MIRROR", " https://mirror.invalid/debian\r\n")
	t.Setenv("http_proxy", "http://proxy.invalid")
	t.Setenv("RAMET_API_KEY", "secret")
	f := newFakeHost(t)
	f.mirror = thisHost().mirror
	f.image(1, nil)
	if args := f.read("builds"); !strings.HasSuffix(args, "/tree https://mirror.invalid/debian\n") {
		t.Errorf("the arguments do not end with the mirror: %s", args)
	}
	if env := f.read("env"); !strings.Contains(env, "http_proxy=http://proxy.invalid") || strings.Contains(env, "RAMET_") {
		t.Errorf("the environment is:\n%s", env)
	}
}
