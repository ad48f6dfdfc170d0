package e2e

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/ramet-vm/ramet/api"
)

type entry struct {
	tar.Header
	content string
}

func file(name, content string) entry { return entry{tar.Header{Name: name, Mode: 0o644}, content} }

func link(kind byte, name, target string) entry {
	return entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o777}}
}

// busybox is a program that needs no other file, as Alpine's base is.
func busybox(t *testing.T) entry {
	program, err := os.ReadFile("/bin/busybox")
	check(t, err)
	return entry{tar.Header{Name: "bin/busybox", Mode: 0o755}, string(program)}
}

func makeImage(t *testing.T, architecture string, config v1.Config, layers ...[]entry) v1.Image {
	img, err := mutate.ConfigFile(empty.Image,
		&v1.ConfigFile{OS: "linux", Architecture: architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	check(t, err)
	for _, entries := range layers {
		var data bytes.Buffer
		w := tar.NewWriter(&data)
		for _, e := range entries {
			e.Size = int64(len(e.content))
			e.ModTime = time.Unix(1e9, 0)
			check(t, w.WriteHeader(&e.Header))
			_, err := io.WriteString(w, e.content)
			check(t, err)
		}
		check(t, w.Close())
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(data.Bytes())), nil
		})
		check(t, err)
		img, err = mutate.AppendLayers(img, layer)
		check(t, err)
	}
	return img
}

func TestAnImageFromARegistry(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	images := newPrivateRegistry(t)
	capable := busybox(t)
	capable.Name = "opt/bin/grep"
	capNetRaw := "\x01\x00\x00\x02\x00\x20" + strings.Repeat("\x00", 14)
	capable.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": capNetRaw}
	ref := images.push("app", makeImage(t, "amd64",
		v1.Config{Env: []string{"PATH=/opt/bin:/bin", "COLOUR=teal"}, WorkingDir: "/work", User: "ann"}, []entry{
			busybox(t), link(tar.TypeSymlink, "bin/sh", "busybox"),
			file("etc/passwd", "root:x:0:0::/:\nann:x:1234:56::/home/ann:\n"), file("etc/hosts", "203.0.113.9 own"),
			file("etc/hostname", "builder"), file("etc/resolv.conf", "nameserver 203.0.113.53"),
			file("t/gone", ""), file("t/gone-folder/f", ""), file("t/opaque/old", ""), file("t/opaque/sub/old", ""),
			file("t/was-folder/f", ""), file("t/was-file", ""),
			file("t/first", "shared"), link(tar.TypeLink, "t/second", "t/first"), link(tar.TypeSymlink, "t/via", "/t/opaque"),
		}, []entry{
			file("t/.wh.gone", ""), file("t/.wh.gone-folder", ""), file("t/opaque/sub/new", "n"),
			file("t/opaque/.wh..wh..opq", ""), file("t/via/through", ""),
			file("t/was-folder", "f"),
			{Header: tar.Header{Typeflag: tar.TypeDir, Name: "t/was-file/", Mode: 0o1770, Uid: 7}},
			{Header: tar.Header{Name: "t/setuid", Mode: 0o6755, Uid: 70000, Gid: 80000}},
			capable,
			{Header: tar.Header{Typeflag: tar.TypeChar, Name: "t/null", Mode: 0o666, Devmajor: 1, Devminor: 3}},
			file("../../t/escaped", ""),
		}))

	h.env = []string{"DOCKER_CONFIG=" + t.TempDir(), "HOME=" + t.TempDir()}
	h.refused(api.CodeImageUnavailable, "401", "spawn", "--image", ref)
	h.env = images.logIn()
	h.refused(api.CodeNotFound, "other", "spawn", "--image", images.address+"/other")
	h.refused(api.CodeImageUnavailable, "arm64", "spawn", "--image", images.push("arm", makeImage(t, "arm64", v1.Config{})))
	b := h.ok("spawn", "--image", ref)

	root := func(line string) string { return h.ok("exec", b, "--user", "0", "--", line) }
	const list = `cd /t; busybox find . -mindepth 1 | busybox sort | busybox xargs busybox stat -c '%n %A %u:%g %h'
		busybox stat -c '%t:%T %Y' null`
	equal(t, "the tree", root(list), `./escaped -rw-r--r-- 0:0 1
./first -rw-r--r-- 0:0 2
./null crw-rw-rw- 0:0 1
./opaque drwxr-xr-x 0:0 3
./opaque/sub drwxr-xr-x 0:0 2
./opaque/sub/new -rw-r--r-- 0:0 1
./opaque/through -rw-r--r-- 0:0 1
./second -rw-r--r-- 0:0 2
./setuid -rwsr-sr-x 70000:80000 1
./via lrwxrwxrwx 0:0 1
./was-file drwxrwx--T 7:0 2
./was-folder -rw-r--r-- 0:0 1
1:3 1000000000`)
	equal(t, "its hosts, but not its name or its name server",
		h.sh(b, "busybox tail -qn1 /etc/hostname /etc/resolv.conf /etc/hosts"), b+"\nnameserver 192.0.0.1\n203.0.113.9 own")
	equal(t, "an extended attribute gives CAP_NET_RAW", h.sh(b, "/opt/bin/grep CapEff /proc/self/status"),
		"CapEff:\t0000000000002000")
	equal(t, "modules load on demand",
		root(`busybox truncate -s 1M /f; busybox losetup -f /f && busybox grep -c ^loop /proc/modules`), "1")

	const settings, want = "echo $COLOUR $PATH $PWD $(busybox id -un) $HOME", "teal /opt/bin:/bin /work ann /home/ann"
	equal(t, "in an exec", h.sh(b, settings), want)
	equal(t, "over SSH", h.ok("ssh", b, "--", settings), want)
	equal(t, "in a shell", strings.Contains(h.feed(strings.NewReader(settings+"; exit\n"), "shell", b).stdout, want), true)
	h.feed(strings.NewReader(""), "files", "write", b+":up/loaded")
	equal(t, "uploads", h.sh(b, "busybox stat -c %u:%g /work/up /work/up/loaded"), "1234:56\n1234:56")
	synced := t.TempDir()
	local(t, synced, "mkdir d; touch d/f; ln -s f d/l")
	h.ok("sync", synced, b+":new/synced")
	equal(t, "what a sync makes", h.sh(b, "busybox find /work/new | busybox xargs busybox stat -c %u:%g | busybox uniq"), "1234:56")

	images.Close()
	equal(t, "another form of a stored name", h.sh(h.ok("spawn", "--image", ref+":latest"), settings), want)
	equal(t, "listed", asJSON[[]api.Image](h, "image", "ls")[0].Name, ref)
	h.ok("image", "rm", ref)
	equal(t, "removed", len(asJSON[[]api.Image](h, "image", "ls")), 0)
	h.ok("sleep", b)
	h.ok("gc")
	equal(t, "in a fork", h.sh(h.ok("fork", b), settings), want)
}

func TestAnImageFromAFileWithNoShell(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	dir := t.TempDir()
	img := makeImage(t, "amd64", v1.Config{}, []entry{busybox(t), file("note", "no shell")})
	folder, err := layout.Write(dir+"/layout", empty.Index)
	check(t, err)
	check(t, folder.AppendImage(img))
	check(t, tarball.WriteToFile(dir+"/saved.tar", name.MustParseReference("app:v1"), img))

	b := h.ok("spawn", "--image", dir+"/layout")
	equal(t, "argv", h.ok("exec", b, "--", "busybox", "cat", "note"), "no shell")
	equal(t, "a shell line", h.ramet("exec", b, "--", "true").code, 127)
	equal(t, "files", h.ok("files", "read", b+":/note"), "no shell")
	equal(t, "a saved file", h.ok("image", "load", dir+"/saved.tar"), "app:v1")
	equal(t, "stored", len(asJSON[[]api.Image](h, "image", "ls")), 2)
	// If the load failed, the name is unknown, and a spawn would try to pull it.
	if t.Failed() {
		return
	}
	equal(t, "by its name", h.ok("files", "read", h.ok("spawn", "--image", "app:v1")+":note"), "no shell")
	h.refused(api.CodeImageUnavailable, "cannot read", "spawn", "--image", dir+"/layout/index.json")
}
