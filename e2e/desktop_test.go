package e2e

import (
	"bytes"
	_ "embed"
	"fmt"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// display is a stand-in for an X server. It is embedded because the lab has no testdata.
//
//go:embed testdata/display.py
var display string

func (h *host) screenshot(commit string) []byte {
	return must(h.client.Screenshot(h.Context(), commit))
}

// spawnDisplay returns a branch that runs display.
func (h *host) spawnDisplay(flags ...string) string {
	b := h.ok(append([]string{"spawn"}, flags...)...)
	h.refused(api.CodeNoDesktop, "no display", "desktop", "screenshot", b)
	h.ok("exec", b, "--", "python3", "-Sc", display)
	return b
}

func TestADisplayGoesOnInForksAndAfterASleep(t *testing.T) {
	onlyInTestAll(t, slow)
	h := newHost(t)
	b := h.spawnDisplay()
	typed := h.ok("desktop", "type", b, "é", "--key", "once")
	equal(t, "a repeat", h.ok("desktop", "type", b, "é", "--key", "once"), typed)
	fork := h.ok("fork", b)
	equal(t, "the fork's screen", bytes.Equal(must(h.client.Screen(t.Context(), fork)), h.screenshot(typed)), true)
	h.ok("hibernate", b)
	clicked := h.ok("desktop", "click", b, "3,4")
	h.ok("desktop", "key", fork, "Enter")
	equal(t, "the screen changed", bytes.Equal(h.screenshot(clicked), h.screenshot(typed)), false)
	equal(t, "the branch's input", h.sh(b, "cat /tmp/display.log"), "key e9\nmove 3,4\nbutton 1")
	equal(t, "the fork's", h.sh(fork, "cat /tmp/display.log"), "key e9\nkey ff0d")
	equal(t, "its actions", len(asJSON[[]api.Commit](h, "log", b, "--kind", "desktop")), 2)
	h.refused(api.CodeNotFound, "no screenshot", "desktop", "save", b, filepath.Join(t.TempDir(), "f.png"))
}

func TestScreenshotsAreKeptAndExpiredWithTheirCommits(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.spawnDisplay("--keep-last", "1")
	old := h.ok("desktop", "click", b, "--wait", "0")
	kept := h.ok("desktop", "click", b, "--wait", "0")
	picture := h.screenshot(kept)
	h.ok("gc")
	h.crash()
	h.ok("check", "--read-data")
	equal(t, "after a collection and a crash", bytes.Equal(h.screenshot(kept), picture), true)
	h.refused(api.CodeCommitExpired, old, "desktop", "save", old, filepath.Join(t.TempDir(), "f.png"))
	// The rest is only for the soak, since an import stores the whole image.
	if !*soak {
		return
	}
	file := filepath.Join(t.TempDir(), "b.ramet")
	other := h.another()
	h.ok("export", b, file)
	other.ok("import", file)
	equal(t, "in another home", bytes.Equal(other.screenshot(kept), picture), true)
}

func TestAHalfFilledFormIsInBothForks(t *testing.T) {
	// This test builds and boots the desktop image.
	long(t)
	h := newFastHost(t)
	b := h.ok("spawn", "--image", "desktop")
	h.ok("cp", "testdata/form.html", b+":/srv/index.html")
	h.ok("exec", b, "--detach", "--", "cd /srv; python3 -um http.server -b 127.0.0.1")
	h.awaitOutput(b, "Serving HTTP")
	h.sh(b, "chromium http://127.0.0.1:8000/")
	h.awaitOutput(b, "GET /ready")
	h.ok("desktop", "type", b, "Zoë 山田 🙂\t")
	half := h.ok("desktop", "screenshot", b)
	size := must(png.DecodeConfig(bytes.NewReader(h.screenshot(half))))
	equal(t, "the screen", fmt.Sprint(size.Width, size.Height), "1280 800")

	fork := h.ok("fork", half)
	equal(t, "the fork shows the same",
		bytes.Equal(h.screenshot(h.ok("desktop", "screenshot", fork)), h.screenshot(half)), true)
	for branch, city := range map[string]string{b: "Lisbon", fork: "Oslo"} {
		h.ok("desktop", "type", branch, city)
		h.ok("desktop", "key", branch, "Enter")
		h.awaitOutput(branch, "/?name=Zo%C3%AB+%E5%B1%B1%E7%94%B0+%F0%9F%99%82&city="+city+" ")
		equal(t, "what its server got", strings.Count(h.ramet("replay", branch).stderr, "&city="), 1)
	}
	h.ok("release", fork)
	h.ok("desktop", "click", h.ok("fork", b, "--cold"), "600,400")
}
