package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// team is a host whose daemon is `ramet serve`, with TLS.
type team struct {
	*host
	api.Status
	ca, log string       // the paths of the daemon's certificate and log
	web     *http.Client // trusts ca
}

// newTeam starts `ramet serve` on real VMs.
func newTeam(t *testing.T, env ...string) *team { return serveTeam(newHost(t, env...)) }

// newFakeTeam starts `ramet serve` on fake VMs.
func newFakeTeam(t *testing.T, env ...string) *team { return serveTeam(newFakeHost(t, env...)) }

// serveTeam replaces a host's private daemon with one that serves the API, SSH and E2B's protocol on free ports.
func serveTeam(h *host) *team {
	t := h.T
	dir := t.TempDir()
	h.ok("stop")
	s := &team{host: h, ca: filepath.Join(dir, "cert.pem"), log: filepath.Join(h.home, ramet.LogName)}
	trust := &tls.Config{RootCAs: selfSign(t, s.ca, s.ca+".key")}
	s.web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: trust}}
	check(t, os.Truncate(s.log, 0))
	s.serve("0")
	return s
}

// serve starts the daemon with its API at address, where "0" means a free port.
func (s *team) serve(address string) {
	s.serveWith("--listen", address, "--ssh", "0", "--e2b", "0", "--tls-cert", s.ca, "--tls-key", s.ca+".key")
}

// serveWith starts `ramet serve` with flags, and waits until it listens.
func (s *team) serveWith(flags ...string) {
	serve := s.command(append([]string{"serve", "--announce", "--log-format", "json"}, flags...)...)
	log, err := os.OpenFile(s.log, os.O_WRONLY|os.O_APPEND, 0)
	check(s, err)
	defer log.Close()
	serve.Path = s.program
	serve.Stderr = log
	// The host's clean-up stops the daemon in order.
	serve.Cancel = nil
	announced, err := serve.StdoutPipe()
	check(s, err)
	check(s, serve.Start())
	var failure *api.Error
	check(s, json.NewDecoder(announced).Decode(&failure))
	equal(s, "the start's failure", failure, nil)
	go func() { _ = serve.Wait() }()
	s.Status = asJSON[api.Status](s.host, "status")
}

// selfSign writes a certificate for the loopback and its key, and returns what trusts it.
func selfSign(t *testing.T, certFile, keyFile string) *x509.CertPool {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	check(t, err)
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	check(t, os.WriteFile(certFile, pem.EncodeToMemory(certificate), 0o600))
	check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return roots
}

// as returns the host as the holder of a key reaches it.
func (s *team) as(key string) *host {
	h := *s.host
	h.env = []string{
		"RAMET_URL=" + s.URL, "RAMET_API_KEY=" + key + "\r\n", "RAMET_CA_FILE=" + s.ca,
		"RAMET_HOME=" + s.TempDir(),
	}
	var err error
	h.client, err = ramet.NewWithConfig(ramet.Config{URL: s.URL, APIKey: key, CAFile: s.ca, AllowPlaintext: true})
	check(s, err)
	return &h
}

// send makes a request with an API key, or with none if key is empty.
// It returns the reply's status, headers and body, as text. A header is "Name: value".
func (s *team) send(key, method, path, body string, headers ...string) string {
	s.Helper()
	req, err := http.NewRequestWithContext(s.Context(), method, s.URL+path, strings.NewReader(body))
	check(s, err)
	req.Header.Set("Content-Type", "application/json")
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	resp, err := s.web.Do(req)
	check(s, err)
	defer resp.Body.Close()
	var text []byte
	if resp.StatusCode != http.StatusSwitchingProtocols {
		text, err = io.ReadAll(resp.Body)
		check(s, err)
	}
	resp.Header.Del("Date")
	return fmt.Sprint(resp.StatusCode, " ", resp.Header, " ", string(text))
}

func TestKeys(t *testing.T) {
	s := newFakeTeam(t)
	full := asJSON[api.Key](s.host, "key", "create")
	reader := s.ok("key", "create", "--read-only")
	scraper := s.ok("key", "create", "--metrics")
	s.ok("org", "create", "Acme\r")
	other := s.ok("key", "create", "--org", "acme")
	user := s.as(full.Secret)
	guest := s.as(reader)

	b := user.ok("spawn")
	equal(t, "a command", user.sh(b, "echo hi | tee /f"), "hi")
	equal(t, "what a read-only key sees", guest.ok("replay", b)+guest.ok("files", "read", b+":/f"), "hihi")
	guest.refused(api.CodeForbidden, "read-only", "exec", b, "--", "true")
	user.ok("suspend", b)
	guest.refused(api.CodeForbidden, "cannot wake", "files", "read", b+":/f")
	user.refused(api.CodeForbidden, "operator", "stop")
	equal(t, "the host's details", asJSON[api.Status](user, "status").Home, "")
	s.as("").refused(api.CodeUnauthorized, "no API key", "ls")
	untrusting := s.as(reader)
	untrusting.env = append(untrusting.env, "RAMET_CA_FILE=")
	untrusting.refused(api.CodeUnavailable, "certificate", "ls")

	has(t, s.send("", "GET", "/healthz", "")+s.send("", "GET", "/readyz", ""), "] ok\n200 ")
	has(t, s.send("", "GET", "/metrics", ""), "401 ")
	has(t, s.send(scraper, "GET", "/v1/branches", ""), "403 ")
	has(t, s.send(scraper, "GET", "/metrics", ""), `ramet_machines{org="default"} 1`, `ramet_machines{org="acme"} 0`,
		"go_goroutines",
		`ramet_events_total{org="default",type="commit.created"} 2`,
		`ramet_requests_total{operation="startExec",org="default",status="403"} 1`)
	equal(t, "another org's series", strings.Contains(s.send(other, "GET", "/metrics", ""), `"default"`), false)

	// A revocation ends what is open.
	w := user.client.Watch(t.Context())
	defer w.Close()
	w.Subscribe(b, ramet.WatchOptions{})
	_, err := w.Next()
	check(t, err)
	err = user.client.Replay(t.Context(), b, ramet.ReplayOptions{Follow: true}, func(api.Frame) error {
		s.ok("key", "rm", full.ID)
		return nil
	})
	equal(t, "the stream's end", api.CodeOf(err), api.CodeUnauthorized)
	err = nil
	for err == nil {
		_, err = w.Next()
	}
	equal(t, "the socket's end", api.CodeOf(err), api.CodeUnauthorized)
	user.refused(api.CodeUnauthorized, "revoked", "ls")

	s.ok("org", "set", "acme", "--rate", "1")
	var answers []string
	for !slices.Contains(answers, "429") {
		answer := s.send(other, "GET", "/v1/org", "")
		answers = append(answers, answer[:3])
		if answer[:3] != "200" {
			has(t, answer, "rate_limited", "Retry-After")
		}
	}

	s.ok("stop")
	log, err := os.ReadFile(s.log)
	check(t, err)
	has(t, string(log), `"msg":"request","org":"default","key":"`+full.ID+`","operation":"spawn"`)
	for line := range strings.Lines(string(log)) {
		equal(t, line, json.Valid([]byte(line)), true)
	}
	eachFile(t, s.home, func(path string, data []byte) {
		equal(t, "a key in "+path, strings.Contains(string(data), reader), false)
	})
	equal(t, "keys after a restart", len(asJSON[[]api.Key](s.host, "key", "ls")), 2)
}

func TestAClientRidesOutARestart(t *testing.T) {
	heavy(t)
	s := newFakeTeam(t)
	user := s.as(s.ok("key", "create"))
	b := user.ok("spawn")
	waiting := user.begin(user.command("exec", b, "--", "echo before; sleep 3; echo after"))
	user.awaitOutput(b, "before")
	s.ok("stop")
	s.serve(strings.TrimPrefix(s.URL, "https://"))
	equal(t, "result", waiting(), result{stdout: "before\nafter\n"})
}

func TestAnInterruptedSpawnLeavesNothing(t *testing.T) {
	heavy(t)
	s := newTeam(t, noSpares)
	user := s.as(s.ok("key", "create"))
	// A new shape has to boot, which gives the test time to stop the VMM.
	spawn := user.command("spawn", "--memory", "1G")
	ended := s.hang(spawn)
	check(t, spawn.Process.Signal(os.Interrupt))
	ended()
	for _, vmm := range s.vmms() {
		// The daemon may have killed the VMM already.
		_ = syscall.Kill(vmm, syscall.SIGCONT)
	}
	eventually(t, "it is removed", func() bool { return len(asJSON[[]api.Branch](user, "ls")) == 0 })
}

func TestQuotas(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	h.ok("org", "set", "default", "--vcpu", "2", "--memory", "5gb")
	b := h.ok("spawn")
	h.refused(api.CodeQuotaExceeded, "3 vCPUs", "fork", b, "-n", "2")
	h.refused(api.CodeQuotaExceeded, "memory", "resize", b, "--memory", "6G")
	h.ok("sleep", b)
	forks := strings.Fields(h.ok("fork", b, "-n", "2"))
	h.refused(api.CodeQuotaExceeded, "3 vCPUs", "resume", b)
	h.ok("release", forks[0])
	h.ok("resume", b)

	used := asJSON[api.Org](h, "org", "show").Used
	equal(t, "vCPUs and memory", fmt.Sprint(used.VCPU, used.MemoryBytes), fmt.Sprint(2, 4<<30))
	h.ok("org", "set", "default", "--storage", fmt.Sprint(used.StoredBytes+8<<20))
	h.sh(forks[1], "head -c 16M /dev/urandom >/dev/shm/f")
	h.refused(api.CodeQuotaExceeded, "stores", "exec", b, "--", "true")
	eventually(t, "the machines sleep", func() bool { return len(asJSON[[]api.Branch](h, "ls", "--state", "hibernated")) == 2 })
	has(t, h.ok("log", b), "its quota is")
	h.ok("release", forks[1])
	h.ok("gc")
	h.sh(b, "true")

	h.ok("sleep", b)
	var onDisk int64
	eachFile(t, filepath.Join(h.home, "orgs"), func(_ string, data []byte) { onDisk += int64(len(data)) })
	equal(t, "stored bytes", asJSON[api.Org](h, "org", "show").Used.StoredBytes, onDisk)
}

func TestAnotherOrgsGuestReachesTheHostOnlyIfTheOperatorAllows(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	h.ok("org", "create", "acme")
	h.env = append(h.env, "RAMET_ORG=acme")
	port := serveTCP(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "hello\n") })
	target := api.HostName + ":" + port
	b := h.ok("spawn", "--allow", target)
	line := "cat </dev/tcp/" + api.HostName + "/" + port
	has(t, h.ramet("exec", b, "--", line).stderr, "unless the operator allows")
	h.ok("org", "set", "acme", "--reach", target)
	equal(t, "once the operator allows it", h.sh(b, line), "hello")
}

func TestAnotherOrgHasItsOwnMachinesAndCannotOpenTheHost(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	h.ok("org", "create", "acme")
	operator := h.env
	h.env = append(h.env, "RAMET_ORG=acme")
	b := h.ok("spawn")
	h.refused(api.CodeImageUnavailable, "unless the operator allows", "image", "pull", "127.0.0.1:"+serveTCP(t, echo)+"/app")
	h.refused(api.CodeForbidden, "trusted", "publish", b, "127.0.0.1:8080:80")

	h.env = operator
	h.refused(api.CodeNotFound, b, "show", b)
	h.refused(api.CodeOrgNotEmpty, "branches (1)", "org", "rm", "acme")
	h.ok("org", "rm", "acme", "--force")
	_, err := os.Stat(filepath.Join(h.home, "orgs", "acme"))
	equal(t, "nothing is left", errors.Is(err, os.ErrNotExist) && h.countVMs() == 0, true)
	h.restart()
	equal(t, "orgs", len(asJSON[[]api.Org](h, "org", "ls")), 1)
}

func TestADaemonUnderNohupOutlivesItsTerminal(t *testing.T) {
	h := newFakeHost(t)
	h.ok("stop")
	serve := h.command("serve", "--announce")
	serve.Path = must(exec.LookPath("nohup"))
	serve.Args = []string{"nohup", h.program, "serve", "--announce"}
	// The host's clean-up stops the daemon in order.
	serve.Cancel = nil
	announced := must(serve.StdoutPipe())
	check(t, serve.Start())
	var failure *api.Error
	check(t, json.NewDecoder(announced).Decode(&failure))
	equal(t, "the start's failure", failure, nil)
	go func() { _ = serve.Wait() }()

	// The kernel drops an ignored signal, so this needs no wait for a stop that does not come.
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", serve.Process.Pid)))
	mask := regexp.MustCompile(`SigIgn:\t(\w+)`).FindSubmatch(status)[1]
	ignored := must(strconv.ParseUint(string(mask), 16, 64))
	equal(t, "the daemon ignores SIGHUP", ignored&(1<<(syscall.SIGHUP-1)) != 0, true)
}
