package truststore

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

const (
	debianBundle = "/etc/ssl/certs/ca-certificates.crt"
	redHatBundle = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
)

// guest is a root file system in a folder. A Store never parses a certificate, so these tests use
// words for them, and a word's first letter for its hash.
type guest struct {
	*testing.T
	root string
}

// newGuest makes the given files. A text that starts with "-> " makes a link.
func newGuest(t *testing.T, files map[string]string) guest {
	g := guest{t, t.TempDir()}
	g.must(os.Mkdir(g.root+"/dev", 0o755))
	for path, text := range files {
		g.write(path, text)
	}
	return g
}

func (g guest) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

func (g guest) write(path, text string) {
	g.must(os.MkdirAll(filepath.Dir(g.root+path), 0o755))
	if target, ok := strings.CutPrefix(text, "-> "); ok {
		g.must(os.Symlink(target, g.root+path))
	} else {
		g.must(os.WriteFile(g.root+path, []byte(text), 0o644))
	}
}

func (g guest) store(certificates ...string) *Store {
	m := &guestproto.Trust{Certificates: certificates}
	for _, word := range certificates {
		m.Hashes = append(m.Hashes, strings.Repeat(word[:1], 8))
	}
	return New(g.root, m)
}

func (g guest) install(certificates ...string) *Store {
	g.Helper()
	s := g.store(certificates...)
	g.must(s.Install())
	return s
}

func (g guest) want(path, certificates string) {
	g.Helper()
	if got := strings.Join(decode(readFile(g.root+path)), " "); got != certificates {
		g.Errorf("%s has %q, want %q", path, got, certificates)
	}
}

// files returns the disk's files in the form that newGuest takes.
func (g guest) files() map[string]string {
	files := map[string]string{}
	g.must(filepath.WalkDir(g.root+"/etc", func(full string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text := readFile(full)
		if target, err := os.Readlink(full); err == nil {
			text = "-> " + target
		}
		files[strings.TrimPrefix(full, g.root)] = text
		return nil
	}))
	return files
}

// stripped returns the disk's files as a diff sees them.
func (g guest) stripped() map[string]string {
	files := map[string]string{}
	for path, text := range g.files() {
		exists := true
		if MayWrite(path) {
			text, exists = Strip(path, text)
		}
		if exists {
			files[path] = text
		}
	}
	return files
}

var layouts = map[string]map[string]string{
	"Debian": {
		debianBundle:                encode("image"),
		"/etc/ssl/certs/image.pem":  encode("image"),
		"/etc/ssl/certs/iiiiiiii.0": "-> image.pem",
	},
	"Alpine": {debianBundle: strings.TrimSpace(encode("image")), "/etc/ssl/cert.pem": "-> certs/ca-certificates.crt"},
	"Red Hat": {
		redHatBundle:                              encode("image"),
		"/etc/pki/tls/certs/ca-bundle.crt":        "-> ../../ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/certs":                          "-> ../pki/tls/certs",
		"/etc/pki/ca-trust/source/anchors/README": "text",
	},
	"none":    {"/etc/passwd": "root"},
	"desktop": {debianBundle: encode("image"), "/etc/chromium/policies/managed/other.json": "{}"},
}

func TestANewSetReplacesTheOldAndLeavesTheGuestsOwnFilesAsTheyWere(t *testing.T) {
	for name, files := range layouts {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, files)
			g.install("image", "old")
			g.want(BundlePath, "image old")
			g.want("/etc/ssl/certs/oooooooo.0", "old")

			s := g.install("image", "intranet", "new")
			g.want(BundlePath, "image intranet new")
			g.want(strings.TrimPrefix(s.Bundle(), g.root), "image intranet new")
			g.want("/etc/ssl/certs/iiiiiiii.0", "image")
			g.want("/etc/ssl/certs/iiiiiiii.1", "intranet")
			g.want("/etc/ssl/certs/oooooooo.0", "")
			if got := g.stripped(); !maps.Equal(got, files) {
				t.Errorf("a diff sees %q, want %q", got, files)
			}
		})
	}
}

func TestUninstallLeavesOnlyTheGuestsOwnFiles(t *testing.T) {
	for name, files := range layouts {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, files)
			g.must(g.install("image", "intranet").Uninstall())
			if got := g.files(); !maps.Equal(got, files) {
				t.Errorf("the disk has %q, want %q", got, files)
			}
		})
	}
}

func TestDebiansOpenSSLFindsTheBundleWithoutItsProgram(t *testing.T) {
	g := newGuest(t, map[string]string{"/etc/debian_version": "13"})
	g.install("host")
	g.want("/usr/lib/ssl/cert.pem", "host")
}

func TestAUsersAdditionsStay(t *testing.T) {
	g := newGuest(t, layouts["Debian"])
	s := g.install("old")
	if !s.Installed() {
		t.Error("every command would install the certificates again")
	}
	g.write(debianBundle, readFile(g.root+debianBundle)+encode("mine"))
	g.must(os.Chmod(g.root+debianBundle, 0o640))
	g.want(BundlePath, "image old mine")
	g.install("new")
	g.want(debianBundle, "image new mine")
	if got := g.stripped()[debianBundle]; got != encode("image")+encode("mine") {
		t.Errorf("a diff sees %q", got)
	}
	if info, err := os.Stat(g.root + debianBundle); err != nil || info.Mode() != 0o640 {
		t.Errorf("the bundle's mode is lost: %v", err)
	}
}

func TestABundleThatWasCutInsideTheSectionLosesNothingLater(t *testing.T) {
	cut := encode("image") + sectionStart + encode("mine")
	g := newGuest(t, map[string]string{debianBundle: cut})
	g.install("old")
	g.install("new")
	g.want(debianBundle, "image mine new")
}

func TestTheCertificatesComeBackAfterTheBundleIsRebuiltOrRemoved(t *testing.T) {
	g := newGuest(t, layouts["Debian"])
	s := g.install("host", "image")
	g.write(debianBundle, encode("image")+encode("mine"))
	inRoot := strings.NewReplacer("/etc/", g.root+"/etc/", "/dev/", g.root+"/dev/").Replace(readFile(g.root + hookPath))
	for range 2 {
		g.must(exec.CommandContext(t.Context(), "sh", "-c", inRoot).Run())
		g.want(debianBundle, "image mine host image")
	}

	g.must(os.Remove(g.root + debianBundle))
	if s.Installed() {
		t.Error("the removal went unnoticed")
	}
	g.must(s.Install())
	g.want(debianBundle, "host image")
}

func TestACertificateThatP11KitCopiedIsStillWithdrawn(t *testing.T) {
	g := newGuest(t, layouts["Red Hat"])
	s := g.install("image", "old")
	g.want(anchorFiles[0], "old")
	// update-ca-trust builds the bundle from the anchors.
	g.write(redHatBundle, encode("old")+encode("image"))
	g.must(s.Install())
	g.want(anchorFiles[0], "old")
	g.install("new")
	g.want(redHatBundle, "image new")
	g.want(anchorFiles[0], "new")
}

func TestChromiumGetsAPolicy(t *testing.T) {
	g := newGuest(t, layouts["desktop"])
	g.install("host", "org")
	var policy struct{ CACertificates [][]byte }
	g.must(json.Unmarshal([]byte(readFile(g.root+policyFiles[0])), &policy))
	if got := fmt.Sprintf("%s", policy.CACertificates); got != "[host org]" {
		t.Errorf("the policy has %s", got)
	}
}

func TestABundleThatCannotBeWrittenIsKeptInMemory(t *testing.T) {
	g := newGuest(t, layouts["Debian"])
	g.write(debianBundle+".ramet~/in the way", "")
	s := g.store("host")
	if err := s.Install(); err == nil || s.Bundle() != g.root+BundlePath {
		t.Errorf("got %v, and the bundle %s", err, s.Bundle())
	}
	g.want(BundlePath, "image host")
}
