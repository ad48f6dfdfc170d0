package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// longHistory returns an export of n commits, a minute apart. Every other one is a click
// on a desktop. Only the last 200 have a machine, which is all zeros.
func longHistory(t *testing.T, n int) *bytes.Buffer {
	pages := must(store.Open(vfstest.New(), "/packs", seal.Key{}, store.NewCache(0)))
	shape := api.Shape{VCPU: 1, MaxVCPU: 1, MemoryBytes: 1 << 30, MaxMemoryBytes: 1 << 30, DiskBytes: 20 << 30}
	machine := catalog.Machine{
		Shape: shape, Memory: store.Volume{Size: shape.MemoryBytes},
		Disk: store.Volume{Size: shape.DiskBytes},
	}

	var picture, file bytes.Buffer
	check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1280, 800))))
	writer := pages.NewWriter()
	defer writer.Close()
	screen := must(writer.WriteAll(store.Volume{}, picture.Bytes()))
	machine.Link = must(writer.WriteAll(store.Volume{}, []byte(`{"version":1}`)))
	check(t, writer.Sync())

	w := must(bundle.NewWriter(&file, bundle.Header{Name: "long"}))
	for i := range n {
		c := bundle.Commit{
			ID: catalog.CommitID.New(), Kind: api.KindExec,
			CreatedAt: time.Now().Add(time.Duration(i-n) * time.Minute),
		}
		c.Machine = machine
		c.Expired = i < n-200
		if i%2 == 0 {
			c.Invocation.Command = fmt.Sprintf("step %04d", i)
		} else {
			c.Kind = api.KindDesktop
			c.Message = fmt.Sprintf("click %04d", i)
			c.Screen = screen
			c.Desktop = &api.DesktopStep{DesktopAction: api.DesktopAction{Action: api.DesktopClick}, Width: 1280, Height: 800}
		}
		check(t, w.Commit(t.Context(), pages, c))
	}
	check(t, w.End())
	return &file
}

// web/test/page.js has the steps. The page must be built: see `make web`.
func TestThePageInChromium(t *testing.T) {
	onlyInTestAll(t, "needs the web page, which `make web` builds")
	heavy(t)
	h := newFastHost(t)
	imported := h.feed(longHistory(t, 5000), "import", "-")
	equal(t, imported.stderr, imported.code, 0)
	t.Log(h.outside("node", "--test-reporter=spec", "../web/test/page.js"))
}

// signIn returns the ticket of a new link, and the token that it was traded for.
func (s *team) signIn(h *host) (ticket, token string) {
	s.Helper()
	origin, fragment, _ := strings.Cut(asJSON[ramet.PageLink](h, "ui").URL, "/ui/#")
	equal(s, "the link's origin", origin, s.URL)
	ticket = must(url.ParseQuery(fragment)).Get("ticket")
	has(s, s.send(ticket, "GET", "/v1/branches", ""), "401 ")
	reply := s.send(ticket, "POST", "/ui/token", "")
	var pass struct{ Token string }
	check(s, json.Unmarshal([]byte(reply[strings.Index(reply, "{"):]), &pass))
	return ticket, pass.Token
}

func TestThePagesTokenIsLimited(t *testing.T) {
	onlyInTestAll(t, "needs the web page, which `make web` builds")
	heavy(t)
	s := newFakeTeam(t)
	has(t, s.send("", "GET", "/", ""), "200 ", "<title>Ramet", "default-src 'none'; script-src 'self';",
		"frame-ancestors 'none'")
	has(t, s.send("", "POST", "/ui/tickets", ""), "401 ")
	has(t, s.send("", "GET", "/ui/assets/", ""), "404 ")

	ticket, operator := s.signIn(s.host)
	has(t, s.send(ticket, "POST", "/ui/token", ""), "401 ", "already used")
	has(t, s.send(operator, "GET", "/v1/branches", ""), "200 ")
	forbidden := []string{
		"POST /ui/tickets", "POST /v1/stop", "GET /v1/backup", "POST /v1/orgs/default/keys",
		"GET /v1/secrets", "GET /v1/branches/b/files/content", "GET /metrics",
	}
	for _, route := range forbidden {
		method, path, _ := strings.Cut(route, " ")
		has(t, route+s.send(operator, method, path, ""), route+"403 ")
	}
	has(t, s.send(operator, "DELETE", "/ui/token", ""), "204 ")
	has(t, s.send(operator, "GET", "/v1/branches", ""), "401 ")

	s.ok("org", "create", "acme")
	_, reader := s.signIn(s.as(s.ok("key", "create", "--org", "acme", "--read-only")))
	has(t, s.send(reader, "GET", "/v1/org", ""), `"id":"acme"`)
	has(t, s.send(reader, "GET", "/v1/org", "", api.OrgHeader+": default"), "403 ")
	has(t, s.send(reader, "POST", "/v1/forks", `{"ref": "b"}`), "403 ", "read-only")
	s.ok("org", "rm", "acme", "--force")
	s.ok("org", "create", "acme")
	has(t, s.send(reader, "GET", "/v1/org", ""), "401 ")
}

// A browser would let a guest that once had the origin keep a hold on it.
func TestNoGuestGetsAPortOfThePage(t *testing.T) {
	onlyInTestAll(t, "needs the web page, which `make web` builds")
	heavy(t)
	s := newFakeTeam(t)
	b := s.ok("spawn")
	listened := must(url.Parse(s.URL)).Port()
	s.restart()
	var lent string
	// Other tests may have some of these ports.
	for port := 7701; port <= 7715 && lent == ""; port++ {
		if h := s.ramet("publish", b, fmt.Sprint(port, ":80")); h.code == 0 {
			lent = fmt.Sprint(port)
		}
	}
	s.ok("unpublish", b, "80")
	s.restart()
	taken := must(url.Parse(s.ok("ui", "--no-open"))).Port()
	equal(t, "the page is not at "+lent, lent != "" && taken != lent, true)
	s.restart()
	for _, port := range []string{listened, taken} {
		s.refused(api.CodePortUnavailable, "kept for the web page", "publish", b, port+":80")
	}
}
