package ramet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// Making a client sends nothing, so none of these URLs is dialled.
func TestPlainHTTPIsOnlyForTheLoopback(t *testing.T) {
	text, err := os.ReadFile("../conformance/plaintext.json")
	wantCode(t, err, "")
	var cases map[string][]string
	wantCode(t, json.Unmarshal(text, &cases), "")
	try := func(variable string, cfg Config, want api.Code) {
		t.Helper()
		t.Setenv("RAMET_ALLOW_PLAINTEXT", variable)
		_, err := NewWithConfig(cfg)
		if api.CodeOf(err) != want {
			t.Errorf("%+v with the variable %q: got %v, want the code %q", cfg, variable, err, want)
		}
	}
	for _, url := range cases["taken"] {
		try("", Config{URL: url}, "")
	}
	for _, url := range cases["refused"] {
		try("", Config{URL: url}, api.CodeInvalidRequest)
		try("", Config{URL: url, AllowPlaintext: true}, "")
	}
	for _, value := range cases["allowing"] {
		try(value, Config{URL: "http://ramet.example"}, "")
	}
	for _, value := range cases["not_allowing"] {
		try(value, Config{URL: "http://ramet.example"}, api.CodeInvalidRequest)
	}
	for _, value := range cases["malformed"] {
		try(value, Config{URL: "https://ramet.example"}, api.CodeInvalidRequest)
	}
}

func TestARedirectNeverLeadsToPlainHTTP(t *testing.T) {
	for allow, want := range map[string]api.Code{"0": api.CodeInvalidRequest, "1": ""} {
		t.Setenv("RAMET_ALLOW_PLAINTEXT", allow)
		// 0.0.0.0 leads back to the test's server, and does not count as the loopback.
		away := func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "0.0.0.0", 1)+"/moved", http.StatusPermanentRedirect)
		}
		c, s := serve(t, away, ok("{}"))
		c.http.Transport.(*http.Transport).Proxy = nil
		wantCode(t, errorOf(c.Release(t.Context(), "b")), want)
		if want == "" {
			s.want(t, "DELETE /v1/branches/b", "DELETE /moved")
		} else {
			s.want(t, "DELETE /v1/branches/b")
		}
	}
}

// net/http reads the proxy's variables only once, so the client runs in a process of its own.
func TestTheLoopbackIsNeverReachedThroughAProxy(t *testing.T) {
	const urlVariable = "TEST_DAEMON_URL"
	if url := os.Getenv(urlVariable); url != "" {
		c, err := NewWithConfig(Config{URL: url, APIKey: "secret"})
		wantCode(t, err, "")
		defer c.Close()
		wantCode(t, errorOf(c.Status(t.Context())), "")
		return
	}
	daemon, proxy := &script{handlers: []http.HandlerFunc{ok("{}")}}, &script{handlers: []http.HandlerFunc{ok("{}")}}
	daemonServer, proxyServer := httptest.NewServer(daemon), httptest.NewServer(proxy)
	defer daemonServer.Close()
	defer proxyServer.Close()
	client := exec.CommandContext(t.Context(), os.Args[0], fmt.Sprintf("-test.run=^%s$", t.Name()))
	client.Env = []string{
		urlVariable + "=" + strings.Replace(daemonServer.URL, "127.0.0.1", "LOCALHOST", 1), "HTTP_PROXY=" + proxyServer.URL,
	}
	if out, err := client.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	proxy.want(t)
	daemon.want(t, "GET /v1/status")
}
