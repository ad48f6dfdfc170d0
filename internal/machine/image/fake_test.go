package image

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// fakeMmdebstrap copies a prepared tree, and keeps its records in the folder
// above its own. It runs that folder's trouble file in the middle of a build.
const fakeMmdebstrap = `#!/bin/sh
set -eu
here=${0%/bin/*}
case "$1 $2" in
"--unshare-helper sh") echo packed >"$5"; exit ;;
"--unshare-helper find") shift; exec "$@" ;;
esac
echo "$*" >>"$here/builds"
env >"$here/env"
while [ "$1" != -- ]; do shift; done
cp -R "$here/tree" "$3"
echo "I: downloading packages with apt..." >&2
. "$here/trouble"
echo "I: extracting archives..." >&2
echo "I: downloading packages again" >&2
echo "I: installing remaining packages inside the chroot..." >&2
echo "I: running --customize-hook in shell" >&2
`

// fakeHost is a host whose tools need no network and no privilege.
type fakeHost struct {
	host
	t          *testing.T
	dir, cache string
}

func newFakeHost(t *testing.T) *fakeHost {
	dir := t.TempDir()
	f := &fakeHost{t: t, dir: dir, cache: filepath.Join(dir, "the cache")}
	f.host = host{
		path:    []string{filepath.Join(dir, "bin"), "/usr/bin", "/bin"},
		keyring: f.write("keyring", "keys"),
		tempDir: t.TempDir(),

		certificates: func() string { return "" },
	}
	f.write("bin/mmdebstrap", fakeMmdebstrap)
	f.write("bin/mke2fs", "")
	f.write("bin/mount", "")
	f.write("builds", "")
	f.write("trouble", "")
	f.write("tree/boot/vmlinuz-6.0-test", string(testBzImage()))
	check(os.CopyFS(filepath.Join(dir, "tree/usr/lib/modules/6.0-test"), moduleTree()))
	return f
}

func (f *fakeHost) write(name, text string) (path string) {
	path = filepath.Join(f.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(text), 0o755))
	return path
}

func (f *fakeHost) read(name string) string {
	return string(must(os.ReadFile(filepath.Join(f.dir, name))))
}

func (f *fakeHost) try() (*Image, error) {
	return f.host.image(f.t.Context(), defaultFlavor, f.cache, nil)
}

// image gets the image, which must take the count of builds to builds and
// leave nothing else behind.
func (f *fakeHost) image(builds int, report func(Progress)) *Image {
	f.t.Helper()
	img, err := f.host.image(f.t.Context(), defaultFlavor, f.cache, report)
	if err != nil {
		f.t.Fatal(err)
	}
	if got := strings.Count(f.read("builds"), "\n"); got != builds {
		f.t.Errorf("there were %d builds, want %d", got, builds)
	}
	f.wantOnly("", ".lock")
	return img
}

// wantOnly checks that there is no scratch folder, and that the cache holds
// just the image folder's name with each of these suffixes.
func (f *fakeHost) wantOnly(suffixes ...string) {
	f.t.Helper()
	var want []string
	for _, suffix := range suffixes {
		want = append(want, must(defaultFlavor.dir(f.cache))+suffix)
	}
	got := append(must(filepath.Glob(f.cache+"/images/*")), must(filepath.Glob(f.tempDir+"/*"))...)
	if !slices.Equal(got, want) {
		f.t.Errorf("found %q, want %q", got, want)
	}
}

// wantRefusal checks err's code, and that its message and hint hold those texts.
func wantRefusal(t *testing.T, err error, code api.Code, message, hint string) {
	t.Helper()
	e, ok := errors.AsType[*api.Error](err)
	if !ok || e.Code != code || !strings.Contains(e.Message, message) || !strings.Contains(e.Hint, hint) {
		t.Fatalf("got %#v, want %s with %q and the hint %q", err, code, message, hint)
	}
}
