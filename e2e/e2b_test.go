package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestE2BsOwnSDKs(t *testing.T) {
	onlyInTestAll(t, "needs clients from PyPI or npm, which `make sdks` installs")
	heavy(t)
	t.Parallel()
	python := func(version, style string) []string {
		return []string{built(t, "e2b/"+version+"/bin/python"), "e2b/client.py", style}
	}
	for name, clients := range map[string][][]string{
		"newest": {python("2.68.0", "sync"), python("2.68.0", "async"), {"node", "e2b/client.mjs", "e2b-new"}},
		"2.31":   {python("2.31.0", "sync"), python("2.31.0", "async"), {"node", "e2b/client.mjs", "e2b-old"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFastHost(t)
			for _, client := range clients {
				t.Log(client)
				const withEnv = `eval "$("$RAMET_BIN" e2b env)" && exec "$@" "$RAMET_BIN"`
				h.outside(append([]string{"sh", "-c", withEnv, "sh"}, client...)...)
				equal(t, "VMs left", len(h.vmms()), 0)
			}
			before := h.ok("e2b", "env")
			h.restart()
			front := &e2bClient{T: t, web: http.DefaultClient, url: asJSON[map[string]string](h, "e2b", "env")["E2B_API_URL"]}
			key := regexp.MustCompile(`e2b_\w+`).FindString(before)
			equal(t, "the key after a restart", front.call("GET /v2/sandboxes", "", "X-API-Key: "+key), "200 []\n")
			h.ok("key", "rm", asJSON[[]api.Key](h, "key", "ls")[0].ID)
			has(t, front.call("GET /v2/sandboxes", "", "X-API-Key: "+key), "401 ")
			equal(t, "a revoked key comes back", strings.Contains(h.ok("e2b", "env"), key), false)
		})
	}
}

// e2bClient speaks the protocol by hand.
type e2bClient struct {
	*testing.T
	web      *http.Client
	url, key string
}

// call returns a reply's status and body. A header is "Name: value".
func (c *e2bClient) call(route, body string, headers ...string) string {
	c.Helper()
	method, path, _ := strings.Cut(route, " ")
	req := must(http.NewRequestWithContext(c.Context(), method, c.url+path, strings.NewReader(body)))
	req.Header.Set("X-API-Key", c.key)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
		if name == "Host" {
			req.Host = value
		}
	}
	resp, err := c.web.Do(req)
	check(c, err)
	defer resp.Body.Close()
	return fmt.Sprintf("%d %s", resp.StatusCode, must(io.ReadAll(resp.Body)))
}

type e2bSandbox struct {
	*e2bClient
	SandboxID, EnvdAccessToken, TrafficAccessToken string
}

func (c *e2bClient) create(body string, headers ...string) e2bSandbox {
	c.Helper()
	b := e2bSandbox{e2bClient: c}
	reply := c.call("POST /v2/sandboxes", body, headers...)
	if json.Unmarshal([]byte(strings.TrimPrefix(reply, "201 ")), &b) != nil {
		c.Fatal(reply)
	}
	return b
}

// rest calls the API at a route under the sandbox's own path.
func (b e2bSandbox) rest(route, body string) string {
	return b.call(strings.Replace(route, " ", " /sandboxes/"+b.SandboxID, 1), body)
}

// inside calls a route that E2B serves from within the sandbox, with the sandbox's token.
func (b e2bSandbox) inside(route, body string, headers ...string) string {
	return b.call(route, body,
		append([]string{"E2b-Sandbox-Id: " + b.SandboxID, "X-Access-Token: " + b.EnvdAccessToken}, headers...)...)
}

// run returns what a line printed or, if nothing, the whole reply.
func (b e2bSandbox) run(line string) string {
	process := map[string]any{"cmd": "bash", "args": []string{"-c", line}}
	message := must(json.Marshal(map[string]any{"process": process, "stdin": false}))
	// Connect puts a byte of flags and the length before each message.
	envelope := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	reply := b.inside("POST /process.Process/Start", string(envelope), "Content-Type: application/connect+json")
	var printed []byte
	for _, match := range regexp.MustCompile(`"stdout":"(.*?)"`).FindAllStringSubmatch(reply, -1) {
		printed = append(printed, must(base64.StdEncoding.DecodeString(match[1]))...)
	}
	return cmp.Or(string(bytes.TrimSpace(printed)), reply)
}

// e2b returns a client of the team's --e2b, with a key as Ramet writes it.
func (s *team) e2b(key string) *e2bClient {
	addresses := regexp.MustCompile(`"serving E2B","address":"(.*?)"`).FindAllSubmatch(must(os.ReadFile(s.log)), -1)
	return &e2bClient{T: s.T, web: s.web, url: "https://" + string(addresses[len(addresses)-1][1]), key: key}
}

func TestAnE2BSandboxPausesAndResumes(t *testing.T) {
	s := newTeam(t)
	b := s.e2b(s.ok("key", "create")).create(`{"templateID":"default","timeout":9000}`)
	equal(t, "a command", b.run("echo kept >/dev/shm/f; echo $USER"), "root")
	equal(t, "a pause", b.rest("POST /pause", ""), "204 ")
	has(t, b.run("true"), `502 {"code":502,"message":"The sandbox was not found`)
	equal(t, "VMs", s.countVMs(), 0)
	has(t, b.rest("POST /connect", `{"timeout":9000}`), "201 ")
	equal(t, "a file", b.inside("GET /files?path=/dev/shm/f", ""), "200 kept\n")
}

func TestAnE2BSandboxEndsOrPausesAtItsTimeout(t *testing.T) {
	heavy(t)
	s := newFakeTeam(t)
	key := s.ok("key", "create")
	b := s.e2b(key).create(`{"templateID":"default","timeout":9000}`)
	b.run("echo kept >/dev/shm/f")
	equal(t, "a pause", b.rest("POST /pause", ""), "204 ")
	has(t, b.rest("POST /connect", `{"cpuCount":999}`), "400 ")
	equal(t, "VMs after a refused connect", s.countVMs(), 0)
	has(t, b.rest("POST /connect", `{"timeout":9000}`), "201 ")

	wait := make(chan string)
	go func() { wait <- b.run("echo >/began; sleep 86400") }()
	eventually(t, "the command runs", func() bool { return strings.HasPrefix(b.inside("GET /files?path=/began", ""), "200") })
	equal(t, "a timeout", b.rest("POST /timeout", `{"timeout":0}`), "204 ")
	has(t, <-wait, "was not found")
	eventually(t, "it has ended", func() bool { return strings.HasPrefix(b.rest("GET ", ""), "404") })
	equal(t, "VMs", s.countVMs(), 0)

	auto := b.create(`{"templateID":"` + b.SandboxID + `^","timeout":0,"autoPause":true,
		"autoResume":{"enabled":true},"metadata":{"team":"a","odd":"\n"}}`)
	eventually(t, "it pauses by itself", func() bool { return strings.Contains(auto.rest("GET ", ""), `"paused"`) })
	equal(t, "its labels", fmt.Sprint(s.show(auto.SandboxID).Labels), "map[team:a]")
	s.ok("stop")
	s.serve("0")
	auto.e2bClient = s.e2b(key)
	equal(t, "after a restart, a call resumes it", auto.run("cat /dev/shm/f"), "kept")

	s.ok("gc")
	equal(t, "with no retention", s.show(b.SandboxID).State, api.StateHibernated)
	s.ok("sleep", auto.SandboxID)
	s.ok("org", "set", "default", "--keep-ended", "1ms")
	s.ok("gc")
	equal(t, "after the org's retention", s.show(b.SandboxID).State, api.StateReleased)
	equal(t, "one that only slept", auto.run("cat /dev/shm/f"), "kept")
	s.ok("release", auto.SandboxID)
	has(t, auto.run("true"), "502 ")
	has(t, auto.rest("GET ", ""), "404 ")
}

// privateSandbox returns the request for a sandbox whose ports need a token,
// and which may reach nothing but one port of the host.
func privateSandbox(port string) string {
	return `{"templateID":"default","network":{"allowPublicTraffic":false,"denyOut":["0.0.0.0/0","::/0"],` +
		`"allowOut":["` + api.HostName + ":" + port + `"]}}`
}

func TestE2BKeepsToKeysAndTokens(t *testing.T) {
	heavy(t)
	s := newFakeTeam(t)
	s.ok("org", "create", "other")
	key := s.ok("key", "create")
	owner := s.e2b(key)
	reader := s.e2b(s.ok("key", "create", "--read-only"))
	intruder := s.e2b(s.ok("key", "create", "--org", "other"))
	request := privateSandbox(serveTCP(t, echo))
	b := owner.create(request, "Idempotency-Key: k")
	equal(t, "a repeat", owner.create(request, "Idempotency-Key: k"), b)

	routes := []string{
		"GET ", "DELETE ", "GET /metrics", "POST /pause", "POST /connect",
		"POST /timeout", "POST /fork", "POST /snapshots", "PUT /network",
	}
	for _, route := range routes {
		got := e2bSandbox{e2bClient: intruder, SandboxID: b.SandboxID}.rest(route, "{}")
		equal(t, route+" of another org's", got,
			e2bSandbox{e2bClient: intruder, SandboxID: unknown(b.SandboxID)}.rest(route, "{}"))
		has(t, got, `404 {"code":404,`)
		has(t, e2bSandbox{e2bClient: s.e2b(""), SandboxID: b.SandboxID}.rest(route, "{}"), "401 ")
		read := e2bSandbox{e2bClient: reader, SandboxID: b.SandboxID}.rest(route, "{}")
		equal(t, route+" is forbidden to a read-only key: "+read, strings.HasPrefix(read, "403"),
			!strings.HasPrefix(route, "GET"))
		equal(t, route+" gives a read-only key a token: "+read, strings.Contains(read, "Token"), false)
	}
	equal(t, "their list", intruder.call("GET /v2/sandboxes", ""), "200 []\n")
	has(t, intruder.call("POST /v2/sandboxes", `{"templateID":"`+s.show(b.SandboxID).Head+`"}`), "404 ")
	has(t, e2bSandbox{e2bClient: owner, SandboxID: b.SandboxID}.run("true"), "401 ")
	has(t, owner.call("GET /files?path=/etc/passwd&signature=v1_x", ""), "401 ")
	has(t, owner.call("POST /v3/templates", "{}"), `501 {"code":501,"message":"Ramet does not serve POST /v3/templates`)
	has(t, b.rest("POST /pause", `{"memory":false}`), "501 ")
	has(t, b.rest("POST /timeout", `{"timeout":"soon"}`), "400 ")

	s.ok("tag", b.SandboxID, "mine")
	has(t, b.rest("POST /snapshots", `{"name":"mine"}`), "409 ")
	has(t, owner.call("DELETE /templates/mine", ""), "404 ")
	equal(t, "snapshots", owner.call("GET /snapshots", ""), "200 []\n")

	env := asJSON[map[string]string](s.as(reader.key), "e2b", "env")
	equal(t, "a key's own variables", env["E2B_SANDBOX_URL"], owner.url)
	has(t, s.e2b(env["E2B_API_KEY"]).call("DELETE /sandboxes/"+b.SandboxID, ""), "403 ")
}

func TestAnE2BSandboxsRulesFilesAndPorts(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	s := newTeam(t)
	owner := s.e2b(s.ok("key", "create"))
	server := serveTCP(t, echo)
	b := owner.create(privateSandbox(server))

	talk := "exec 2>/dev/null 3<>/dev/tcp/" + api.HostName + "/" + server + " && echo open || echo closed"
	equal(t, "what is allowed", b.run(talk), "open")
	equal(t, "a change of the rules", b.rest("PUT /network", `{"allow_internet_access":false}`), "204 ")
	equal(t, "afterwards", b.run(talk), "closed")

	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() { has(t, b.inside(fmt.Sprint("POST /files?path=/a/b/c/d/", i), "x"), "200 ") })
	}
	writers.Wait()
	b.run("ln -s a/new /dangling; ln -s loop /loop")
	has(t, b.inside("POST /files?path=/dangling", "x"), "200 ")
	has(t, b.inside("POST /files?path=/loop", "x"), "400 ")
	has(t, b.inside("POST /files?path=/proc/sys/vm/swappiness", "7"), "200 ")
	equal(t, "what was written", b.run("echo $(stat -c '%F %a' /dangling /a/new; cat /proc/sys/vm/swappiness)"),
		"symbolic link 777 regular file 644 7")

	b.run("mkdir /small; mount -t tmpfs -o size=4k none /small")
	has(t, b.inside("POST /files?path=/small/f", strings.Repeat("x", 1<<16)), "507 ")
	cut := "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"/etc/passwd\"\r\n\r\nhalf"
	has(t, b.inside("POST /files", cut, "Content-Type: multipart/form-data; boundary=b"), "400 ")
	has(t, b.inside("GET /files?path=/etc/passwd", ""), "200 root:")

	b.run("echo page >/page; " + pythonServer + " >/dev/null 2>&1")
	host := "80-" + b.SandboxID + ".localhost"
	has(t, owner.call("GET /", "", "Host: "+host), "403 ")
	equal(t, "a private port",
		owner.call("GET /", "", "Host: "+host, "E2b-Traffic-Access-Token: "+b.TrafficAccessToken), "200 page\n")
	req := must(http.NewRequestWithContext(t.Context(), "GET", owner.url, nil))
	req.Host = host
	req.Header = http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"},
		"E2b-Traffic-Access-Token": {b.TrafficAccessToken},
	}
	resp, err := s.web.Do(req)
	check(t, err)
	defer resp.Body.Close()
	equal(t, "an upgrade", resp.StatusCode, http.StatusSwitchingProtocols)
	must(io.WriteString(resp.Body.(io.Writer), "both ways\n"))
	equal(t, "its bytes", must(bufio.NewReader(resp.Body).ReadString('\n')), "BOTH WAYS\n")
}
