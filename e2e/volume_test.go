package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// folderWith returns a new local folder that has one file.
func folderWith(t *testing.T, name string, content []byte) string {
	folder := t.TempDir()
	check(t, os.WriteFile(filepath.Join(folder, name), content, 0o644))
	return folder
}

func TestTheVolumeCommands(t *testing.T) {
	h := newFakeHost(t)
	link := filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(folderWith(t, "f", []byte("first")), link))
	equal(t, "create", h.ok("volume", "create", "data", link), "data")
	h.ok("volume", "create", "cache")
	h.ok("spawn", "--name", "a", "--volume", "data:/data", "--volume", "cache:/cache")
	h.sh("a", "echo second > /data/f")
	equal(t, "save", h.ok("volume", "save", "a", "data"), "data@2")
	equal(t, "show", strings.Contains(h.ok("show", "a"), "data@2:/data, cache@1:/cache"), true)
	equal(t, "usage", strings.Contains(h.ok("usage"), "REMOVAL FREES"), true)

	h.ok("spawn", "--name", "b")
	h.ok("volume", "attach", "b", "data@1:/old")
	equal(t, "the earlier version", h.sh("b", "cat /old/f"), "first")
	refused := func(cause string, args ...string) {
		t.Helper()
		if r := h.ramet(args...); r.code == 0 || !strings.Contains(r.stderr, cause) {
			t.Errorf("%v: exited with %d and %q, want %q", args, r.code, r.stderr, cause)
		}
	}
	refused("[volume_changed]", "volume", "save", "b")
	refused("several volumes", "volume", "detach", "a")
	refused("is not a folder", "volume", "create", "file", filepath.Join(link, "f"))
	refused("is a local path", "spawn", "--volume", "./data:/data")
	refused("no options", "spawn", "--volume", "data:/data:ro")
	refused("not the number of a version", "volume", "attach", "b", "cache@latest:/cache")
	equal(t, "save with force", h.ok("volume", "save", "b", "--force"), "data@3")
	h.ok("volume", "detach", "b")
	h.ok("volume", "rm", "cache")
	equal(t, "ls", strings.Join(strings.Fields(h.ok("volume", "ls"))[5:8], " "), "data 3 1")
}

func (x trio) oneOfTwoHostsSavesAVolume() {
	a, b, c := x.a, x.b, x.c
	c.ok("volume", "create", "shared")
	first, second := c.ok("fork", "counting", "--region", "a"), c.ok("fork", "counting", "--region", "b")
	c.ok("volume", "attach", first, "shared:/v")
	c.ok("volume", "attach", second, "shared:/v")
	a.sh(first, "echo from a > /v/f")
	equal(x, "a save through another host", b.ok("volume", "save", first), "shared@2")
	has(x, a.ramet("volume", "save", second).stderr, "[volume_changed]")
	c.ok("release", first)
	c.ok("gc")
	b.ok("volume", "detach", second)
	b.ok("volume", "attach", second, "shared:/v")
	equal(x, "the version on another host", b.sh(second, "cat /v/f"), "from a")
	c.ok("release", second)
	c.ok("volume", "rm", "shared")
}

func TestAVolumeOnRealMachines(t *testing.T) {
	heavy(t)
	const mib = 1 << 20
	h := newHost(t)
	large := make([]byte, 8*mib)
	rand.Read(large)
	folder := folderWith(t, "large", large)
	check(t, os.Chmod(folder, 0o750))
	h.ok("volume", "create", "--archive", "data", folder)
	h.ok("spawn", "--name", "a", "--memory", "512M")
	h.sh("a", "mkdir /srv/data; echo covered > /srv/data/old; ln -s srv/data /data")
	attached := asJSON[api.Commit](h, "volume", "attach", "a", "data:/data")
	equal(t, "the folder", attached.Volumes[0].Path, "/srv/data")
	equal(t, "an attachment stores none of the files", attached.StoredBytes < 2*mib, true)
	equal(t, "the volume's names", h.sh("a", "ls -A /data; echo one > /data/f; echo two > /root/f"), "large")

	var changes []string
	for _, file := range asJSON[api.Diff](h, "diff", "a~2", "a").Files {
		changes = append(changes, string(file.Change)+" "+file.Path)
	}
	equal(t, "the diff", strings.Join(changes, ", "),
		"added /root/f, changed /srv/data, added /srv/data/f, added /srv/data/large, removed /srv/data/old")
	blamed := asJSON[api.Blame](h, "blame", "a:/data/f").Items
	equal(t, "the blame", len(blamed) == 1 && blamed[0].Commit.ID == h.show("a").Head, true)

	equal(t, "the top folder", h.sh("a", "stat -c '%a %u' /data/"), fmt.Sprint("750 ", os.Getuid()))

	h.sh("a", "rm /data/large; cd /data; sleep 1d &")
	equal(t, "a detach while it is in use", strings.Contains(h.ramet("volume", "detach", "a").stderr, "is in use"), true)
	h.ok("volume", "save", "a")
	versions := asJSON[[]api.Volume](h, "volume", "ls")[0].Versions
	equal(t, "a version has nothing of a deleted file", versions[1].Bytes < versions[0].Bytes-7*mib, true)

	equal(t, "the device that a resize2fs would take", h.sh("a", "ls /dev | grep -c vda; true"), "0")
	h.ok("resize", "a", "--disk", "21G")

	h.ramet("exec", "a", "--", "echo unsynced >> /data/f; reboot -f")
	equal(t, "after a reboot", h.sh("a", "cat /data/f; df -BG --output=size / | tail -1 | tr -dc 0-9"), "one\nunsynced\n21")
}
