package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
	"github.com/ramet-vm/ramet/internal/machine/network"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// toSocket returns a proxy that leads to the daemon's socket.
func (h *host) toSocket() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "ramet"
		},
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return ramet.DialHome(ctx, h.home)
			},
		},
	}
}

// serveOffline replaces the host's daemon with one in this process, which has no
// way out: made-up URLs and image names reach nothing.
func (h *host) serveOffline() {
	h.ok("stop")
	cfg, err := daemon.FromEnv("test")
	check(h, err)
	offline := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("offline") }
	cfg.Home = h.home
	cfg.Agent = filepath.Join(filepath.Dir(plain), "ramet-guest")
	cfg.Listen = "127.0.0.1:0"
	cfg.Network = &network.Host{
		Dial: offline, Resolver: &net.Resolver{PreferGo: true, Dial: offline},
		Owns: func(netip.Addr) bool { return false },
	}
	d, err := daemon.Open(h.Context(), cfg,
		slog.New(slog.NewTextHandler(h.Output(), &slog.HandlerOptions{Level: slog.LevelError})))
	check(h, err)
	served := make(chan error)
	go func() { served <- d.Serve(h.Context()) }()
	h.Cleanup(func() { check(h, <-served) })
}

func TestSchemathesisFindsNothing(t *testing.T) {
	onlyInTestAll(t, "needs clients from PyPI or npm, which `make sdks` installs")
	heavy(t)
	h := newFastHost(t)
	// As an org that is not trusted, its pulls go through the dialer too. The
	// one branch takes its whole quota, so that no other machine starts.
	h.ok("org", "set", "default", "--trusted=false", "--vcpu", "1", "--rate", "none")
	h.serveOffline()
	hook := asJSON[api.Webhook](h, "webhook", "add", "http://a.test")
	b := h.ok("spawn")
	exec := asJSON[api.Exec](h, "exec", b, "--", "echo hi")
	spec, err := filepath.Abs("../api/openapi.yaml")
	check(t, err)
	phases := "fuzzing"
	// The coverage phase sends thousands of requests.
	if *soak {
		phases = "coverage," + phases
	}
	run := func(url, config string, args ...string) {
		t.Helper()
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, "schemathesis.toml"), []byte(config), 0o600))
		// Most of what a schema allows names nothing, or is refused for a reason that no schema can give.
		out := local(t, dir, `"$@"`, append([]string{
			built(t, "venv/bin/schemathesis"), "run", spec, "--url", url,
			"--checks", "all", "--exclude-checks", "positive_data_acceptance",
			"--max-examples", fmt.Sprint(scaled(5, 100)), "--phases", phases, "--suppress-health-check", "all",
			"--request-timeout", "300", "--no-color",
		}, args...)...)
		t.Log(strings.TrimSpace(out[strings.LastIndex(out, "Test cases"):]))
	}
	url := asJSON[api.Status](h, "status").URL
	key := "Authorization: Bearer " + h.ok("key", "create")
	// These keep made-up ids, since with real ones they would end the branch, or take long.
	madeUp := "release|hibernate|updateBranch|removeWebhook|streamOutput|exportHistory"
	// With real ids, each of these calls would start machines.
	if !*soak {
		madeUp += "|diff|blame|.*At"
	}
	real := fmt.Sprintf(`phases.fuzzing.extra-data-sources.responses = false
[[operations]]
exclude-operation-id-regex = "^(%[5]s)$"
parameters = {"path.branch" = %[1]q, "path.ref" = %[1]q, "path.exec" = %[2]q, "path.webhook" = %[3]q}
[[operations]]
include-operation-id = "streamOutput" # which for a branch may never end
parameters = {"path.ref" = %[4]q}
`, b, exec.ID, hook.ID, exec.CommitID, madeUp)
	run(url, real, "--header", key, "--exclude-path-regex", "^/v1/(orgs|hosts|stop)")
	equal(t, "the branch was used", h.show(b).Head != exec.CommitID, true)

	operator := httptest.NewServer(h.toSocket())
	defer operator.Close()
	run(operator.URL, "", "--include-path-regex", "^/v1/(orgs|hosts)")
}
