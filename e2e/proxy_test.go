package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	dns "golang.org/x/net/dns/dnsmessage"

	"github.com/ramet-vm/ramet/internal/relay"
)

// company is a network whose resolver knows no name, and whose only way out is a proxy. The proxy wants
// a password, decrypts everything with a CA of its own, and answers for every site itself.
type company struct {
	// env has the variables of a host in that network.
	env      []string
	password string
	// seen has a line for each request that got through, with its Authorization.
	seen *record
}

func serveCompany(t *testing.T, sites http.Handler) company {
	c := company{password: rand.Text(), seen: &record{}}
	answer := func(w http.ResponseWriter, r *http.Request) {
		c.seen.add(r.Host + r.URL.Path + " " + r.Header.Get("Authorization"))
		sites.ServeHTTP(w, r)
	}
	port, ca := serveTLS(t, c.seen, answer)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+c.login():
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method != http.MethodConnect:
			answer(w, r)
		case !strings.HasSuffix(r.Host, ":443"):
			w.WriteHeader(http.StatusForbidden)
		default:
			client, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			relay.JoinWithin(t.Context(), client.(*net.TCPConn), dial(t, "127.0.0.1:"+port))
		}
	}))
	t.Cleanup(proxy.Close)
	resolver := serveUDP(t, func(query []byte) []byte {
		var m dns.Message
		_ = m.Unpack(query)
		m.Response, m.RecursionAvailable, m.RCode = true, true, dns.RCodeNameError
		reply, _ := m.Pack()
		return reply
	})
	address := "http://ann:" + c.password + "@" + proxy.Listener.Addr().String()
	c.env = []string{
		"HTTPS_PROXY=" + address, "HTTP_PROXY=" + address, "NO_PROXY=", "no_proxy=",
		"SSL_CERT_FILE=" + ca, "RAMET_DNS=" + resolver.String(),
	}
	return c
}

func (c company) login() string {
	return base64.StdEncoding.EncodeToString([]byte("ann:" + c.password))
}

// packageIndex serves a stand-in for flask, as a Python package index would.
func packageIndex(t *testing.T, sites *http.ServeMux) {
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for path, content := range map[string]string{
		"flask.py":                     "print('from the index')\n",
		"flask-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: flask\nVersion: 1.0\n",
		"flask-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"flask-1.0.dist-info/RECORD":   "",
	} {
		_, err := io.WriteString(must(archive.Create(path)), content)
		check(t, err)
	}
	check(t, archive.Close())
	const path = "/flask-1.0-py3-none-any.whl"
	sites.HandleFunc("/simple/flask/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<html><a href="https://files.test%s">flask</a></html>`, path)
	})
	sites.HandleFunc("files.test"+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(wheel.Bytes()) })
}

// imageRegistry serves an image with busybox, as registry.test/app.
func imageRegistry(t *testing.T, sites *http.ServeMux) {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	sites.Handle("registry.test/", images)
	direct := httptest.NewServer(images)
	defer direct.Close()
	image := makeImage(t, "amd64", v1.Config{}, []entry{busybox(t), link(tar.TypeSymlink, "bin/sh", "busybox")})
	check(t, remote.Write(must(name.ParseReference(direct.Listener.Addr().String()+"/app")), image))
}

func TestTheReadmesExampleWorksBehindACompanysProxy(t *testing.T) {
	heavy(t)
	sites := http.NewServeMux()
	packageIndex(t, sites)
	imageRegistry(t, sites)
	sites.HandleFunc("api.test/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	company := serveCompany(t, sites)
	h := newFastHost(t, company.env...)

	printed := h.runBlock(t.TempDir(), readmeExample(t)).stdout
	has(t, printed, "/dev/shm/note")
	if !regexp.MustCompile(`(?m)^one\n\d+ sleep 1d$`).MatchString(printed) {
		t.Errorf("the restored machine lacks the note or the process:\n%s", printed)
	}
	equal(t, "pip", h.sh("box", "python3 -c 'import flask'"), "from the index")

	h.ok("network", "box", "--network", "allowlist", "--allow", "api.test")
	equal(t, "set", h.feed(strings.NewReader("plum-tree-4471"), "secret", "set", "TOKEN", "--host", "api.test"), result{})
	equal(t, "a secret", h.sh("box", `curl -sS -H "Authorization: $TOKEN" https://api.test/`), "hello")
	equal(t, "the server got its value", company.seen.has("api.test/ plum-tree-4471"), true)
	has(t, h.ramet("exec", "box", "--", "curl -sS -H Host:other.test http://api.test/").stderr, "ramet: refused other.test:80")
	equal(t, "the proxy heard of it", company.seen.has("other.test"), false)

	app := h.ok("spawn", "--image", "registry.test/app")
	equal(t, "plain HTTP in an OCI image", h.sh(app, "busybox wget -qO- http://api.test/"), "hello")
	h.ok("stop")
	equal(t, "the proxy's password in the pages", len(h.decrypted(company.password, company.login())), 0)
}
