package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/ramet-vm/ramet/api"
)

// saveCompressed returns what `docker save | gzip` writes for an image with some names.
func saveCompressed(t *testing.T, img v1.Image, names ...string) *bytes.Buffer {
	refs := map[name.Reference]v1.Image{}
	for _, text := range names {
		ref, err := name.ParseReference(text)
		check(t, err)
		refs[ref] = img
	}
	var saved bytes.Buffer
	w := gzip.NewWriter(&saved)
	check(t, tarball.MultiRefWrite(refs, w))
	check(t, w.Close())
	return &saved
}

func TestAnImageKeepsItsSettingsAndAllItsNames(t *testing.T) {
	h := newFakeHost(t)
	img := makeImage(t, "amd64", v1.Config{
		Entrypoint:   []string{"entry"},
		Cmd:          []string{"serve", "a b"},
		ExposedPorts: map[string]struct{}{"80/tcp": {}, "53/udp": {}},
		Volumes:      map[string]struct{}{"/data": {}},
		Healthcheck:  &v1.HealthConfig{Test: []string{"CMD", "ping"}, Timeout: 2 * time.Second, Retries: 5},
		StopSignal:   "SIGINT",
		Labels:       map[string]string{"team": "db"},
	}, []entry{file("note", "")})
	equal(t, "a load from standard input", h.feed(saveCompressed(t, img, "app:v1", "team/app:latest"), "image", "load", "-").code, 0)
	for _, stored := range []string{"app:v1", "team/app"} {
		shown := h.ok("image", "show", stored)
		for _, want := range []string{
			`["entry"]`, `["serve", "a b"]`, "53/udp 80/tcp", "/data", `["CMD", "ping"], timeout 2s, retries 5`, "SIGINT", "team=db",
		} {
			if !strings.Contains(shown, want) {
				t.Errorf("%s lacks %s:\n%s", stored, want, shown)
			}
		}
	}
	h.refused(api.CodeInvalidRequest, "no ENTRYPOINT or CMD", "spawn", "--start")
}

func TestAServiceRunsInARealGuest(t *testing.T) {
	onlyInTestAll(t, slow)
	h := newFastHost(t)
	const script = `[ -n "$PASSWORD" ] || { echo "no password" >/dev/stderr; exit 3; }
		echo "$1 as $(busybox id -u) in $PWD with $PASSWORD" >/dev/stdout
		busybox sleep 1; exec busybox httpd -f -p 8080 -h /www`
	img := makeImage(t, "amd64", v1.Config{
		User:        "1234",
		WorkingDir:  "/www",
		Entrypoint:  []string{"/bin/sh", "-c", script, "entry"},
		Cmd:         []string{"serving"},
		Healthcheck: &v1.HealthConfig{Test: []string{"CMD-SHELL", "busybox wget -qO- 127.0.0.1:8080"}},
	}, []entry{busybox(t), link(tar.TypeSymlink, "bin/sh", "busybox"), file("www/index.html", "up")})
	// If the load failed, the name is unknown, and a spawn would try to pull it.
	if loaded := h.feed(saveCompressed(t, img, "web:v1"), "image", "load", "-"); loaded.code != 0 {
		t.Fatal(loaded.stderr)
	}

	h.refused(api.CodeServiceFailed, "no password", "spawn", "--image", "web:v1", "--start")
	b := h.ok("spawn", "--image", "web:v1", "--start", "--env", "PASSWORD=open")
	equal(t, "a fork", h.sh(h.ok("fork", b), "busybox cat /var/log/ramet-service.log; busybox wget -qO- 127.0.0.1:8080"),
		"serving as 1234 in /www with open\nup")
}
