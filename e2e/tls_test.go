package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// newUnservedTeam returns a team whose daemon is not started yet.
func newUnservedTeam(t *testing.T) *team {
	h := newFakeHost(t)
	h.ok("stop")
	return &team{host: h, log: filepath.Join(h.home, ramet.LogName)}
}

// reachAt makes the team's clients use another name for this computer.
func (s *team) reachAt(name string) {
	address := must(url.Parse(s.URL))
	address.Host = name + ":" + address.Port()
	s.URL = address.String()
}

func TestAServerMakesItsOwnCertificate(t *testing.T) {
	s := newUnservedTeam(t)
	s.serveWith("--listen", ":0", "--e2b", ":0", "--tls-name", "ramet.example")
	has(t, s.URL, "https://ramet.example:")
	made := s.ramet("key", "create")
	has(t, made.stderr, "export RAMET_URL='"+s.URL+"'", "export RAMET_CA_FILE='"+s.home+"/ca.pem'")
	key := strings.TrimSpace(made.stdout)

	s.ca = filepath.Join(t.TempDir(), "copy.pem")
	check(t, os.WriteFile(s.ca, must(os.ReadFile(s.CAFile)), 0o600))
	s.reachAt("localhost")
	equal(t, "the host's file, as a tenant sees it", asJSON[api.Status](s.as(key), "status").CAFile, "")
	has(t, s.as(key).ok("e2b", "env"), "E2B_API_URL='https://localhost:")

	// The copy stays good after a restart, and after a change of the master key.
	s.ok("rotate-key")
	s.ok("stop")
	s.serveWith("--listen", ":0", "--tls")
	s.reachAt("127.0.0.1")
	s.as(key).ok("ls")
}

func TestPlainHTTPNeedsTheWordOfBothSides(t *testing.T) {
	s := newUnservedTeam(t)
	s.refused(api.CodeInvalidRequest, "in the clear", "serve", "--listen", ":0")
	s.serveWith("--listen", ":0", "--e2b", ":0", "--allow-plaintext")
	// 0.0.0.0 leads to the test's daemon, and does not count as the loopback.
	s.reachAt("0.0.0.0")
	user := s.as(s.ok("key", "create"))
	user.env = append(user.env, "NO_PROXY=*")
	user.refused(api.CodeInvalidRequest, "in the clear", "ls")
	has(t, user.ramet("mcp").stderr, "in the clear")
	user.ok("ls", "--allow-plaintext")
	user.env = append(user.env, "RAMET_ALLOW_PLAINTEXT=1")
	has(t, user.ok("e2b", "env"), "E2B_API_URL='http://0.0.0.0:")
	user.refused(api.CodeInvalidRequest, "in the clear", "ls", "--allow-plaintext=false")
}
