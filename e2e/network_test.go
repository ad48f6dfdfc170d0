package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestTheNetworkWorksInAForkAndOldConnectionsFail(t *testing.T) {
	h := newHost(t)
	tcp := serveTCP(t, echo)
	udp := portOf(serveUDP(t, bytes.ToUpper))
	b := h.ok("spawn", "--allow", api.HostName+":"+tcp, "--allow", api.HostName+":"+udp)
	talk := fmt.Sprintf(`exec 3<>/dev/tcp/%[1]s/%[2]s 4<>/dev/udp/%[1]s/%[3]s
		echo tcp >&3; echo udp >&4; read a <&3; echo $a $(head -1 <&4)`, api.HostName, tcp, udp)
	equal(t, "at first", h.sh(b, talk), "tcp UDP")

	// It only reads, so it sends nothing that could draw a reset.
	id := h.ok("exec", b, "--detach", "--", talk+"; echo waiting; read a <&3")
	h.awaitOutput(b, "waiting")
	h.ok("commit", b)
	fork := h.ok("fork", b)
	wantReset := func(what, branch string) {
		r := h.ramet("attach", branch, id)
		equal(t, fmt.Sprint(what, r), r.code == 1 && strings.Contains(r.stderr, "reset"), true)
		equal(t, what, h.sh(branch, talk), "tcp UDP")
	}
	wantReset("in a fork", fork)
	equal(t, "a commit ends no connection", len(asJSON[[]api.Exec](h, "ps", b)), 1)
	h.ok("sleep", b)
	wantReset("after a sleep", b)
}

func TestEgressRules(t *testing.T) {
	heavy(t)
	resolver, asked := serveNames(t)
	h := newHost(t, resolver)
	seen := &record{}
	port, ca := serveTLS(t, seen, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "for "+r.TLS.ServerName)
	})
	held := serveTCP(t, echo)
	fetch := func(branch, name string, args ...string) result {
		return h.ramet(append([]string{
			"exec", branch, "--", "curl", "-sS", "--cacert", "/ca.pem",
			"https://" + name + ":" + port,
		}, args...)...)
	}
	wantRefusal := func(r result, text string) {
		t.Helper()
		equal(t, fmt.Sprint(text, r), r.code != 0 && r.stdout == "" && strings.Contains(r.stderr, "ramet: refused "+text), true)
	}

	b := h.ok("spawn")
	h.ok("cp", ca, b+":/ca.pem")
	wantRefusal(fetch(b, "first.test"), "first.test:"+port+": the host is closed")
	h.ok("network", b, "--network", "allowlist", "--allow", "*.good.test,127.0.0.1:"+port, "--deny", "evil.good.test")
	equal(t, "allowed", fetch(b, "a.good.test"), result{stdout: "for a.good.test"})

	fork := h.ok("fork", b)
	equal(t, "allowed in a fork", fetch(fork, "b.good.test"), result{stdout: "for b.good.test"})
	wantRefusal(fetch(fork, "bad.test"), "bad.test: the branch's allowlist lacks it")
	wantRefusal(fetch(fork, "evil.good.test"), "evil.good.test: the branch's rules deny")
	wantRefusal(fetch(fork, "evil.good.test", "--resolve", "evil.good.test:"+port+":192.0.0.3"), "evil.good.test:"+port)
	for _, name := range []string{"bad.test", "evil", "first.test"} {
		equal(t, "the server heard of "+name, seen.has(name), false)
	}
	equal(t, "the resolver's names", asked.has("a.good.test") && !asked.has("bad.test") && !asked.has("evil"), true)
	equal(t, "listed", strings.Contains(h.ok("network", fork), "bad.test"), true)

	h.ok("network", "--org", "--deny", "b.good.test")
	h.restart(resolver)
	wantRefusal(fetch(fork, "b.good.test"), "b.good.test: the org's rules deny")
	wantRefusal(fetch(h.ok("fork", b, "--network", "none"), "a.good.test"), "a.good.test: the branch's network is off")

	h.ok("network", b, "--allow", "127.0.0.1:"+held)
	wait := h.begin(h.command("exec", b, "--", "exec 3<>/dev/tcp/192.0.0.3/"+held+"; echo open; read <&3"))
	h.awaitOutput(b, "open")
	h.ok("network", b, "--remove", "127.0.0.1:"+held)
	equal(t, "a change ends a connection", wait().code, 1)
	h.refused(api.CodeInvalidRequest, "https://x", "network", b, "--allow", "https://x.test")
}

// pythonServer answers a line with itself, once its client has finished writing
// or has asked for a page.
const pythonServer = `python3 -c '
import os, socket, threading
def serve(c):
    data = b""
    while not data.endswith(b"\r\n\r\n") and (more := c.recv(1 << 16)):
        data += more
    if b"Upgrade: websocket" in data:
        c.sendall(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        c.sendall(c.recv(99).upper())
    elif data.startswith(b"GET"):
        c.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + open("/page", "rb").read())
    else:
        c.sendall(data)
    c.close()
s = socket.create_server(("127.0.0.1", 80), backlog=512)
print("listening", flush=True)
if not os.fork():
    while True:
        threading.Thread(target=serve, args=s.accept()[:1]).start()'`

// forward returns the local address of `ramet forward`.
func (h *host) forward(branch, port string) string {
	cmd := h.command("forward", branch, "0:"+port)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	check(h, err)
	check(h, cmd.Start())
	h.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	check(h, err)
	return strings.TrimSpace(line)
}

func dial(t *testing.T, address string) ramet.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	check(t, err)
	return conn.(ramet.Conn)
}

// halfClose returns the answer to data, which comes only after its end.
func halfClose(t *testing.T, conn ramet.Conn, data string) string {
	defer conn.Close()
	_, err := io.WriteString(conn, data)
	check(t, err)
	check(t, conn.CloseWrite())
	answer, err := io.ReadAll(conn)
	check(t, err)
	return string(answer)
}

func TestForwardedAndPublishedPorts(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn", "--network", "none")
	h.sh(b, "printf one >/page; "+pythonServer)
	forwarded := h.forward(b, "80")
	published := h.ok("publish", b, "80")
	for _, address := range []string{forwarded, published} {
		equal(t, "a page", get(t, address), "one")
		large := strings.Repeat("0123456789", 100_000)
		equal(t, "a half-closed client", halfClose(t, dial(t, address), large) == large, true)
	}
	open := dial(t, forwarded)
	h.sh(b, "true")
	equal(t, "through a commit", halfClose(t, open, "still here"), "still here")
	_, err := h.client.Dial(t.Context(), b, 81)
	equal(t, "a closed port", api.CodeOf(err), api.CodePortUnavailable)
	equal(t, "a fork's ports", len(h.show(h.ok("fork", b)).Ports), 0)

	h.restart()
	equal(t, "asleep", h.show(b).State, api.StateHibernated)
	socket := dial(t, published)
	defer socket.Close()
	_, err = io.WriteString(socket, "GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n")
	check(t, err)
	reply, err := http.ReadResponse(bufio.NewReader(socket), nil)
	check(t, err)
	defer reply.Body.Close()
	equal(t, "an upgrade wakes it", fmt.Sprint(reply.StatusCode, halfClose(t, socket, "frame")), "101FRAME")

	h.refused(api.CodePortUnavailable, "in use", "publish", b, forwarded+":81")
	h.ok("unpublish", b, "80")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", published)
	check(t, err)
	check(t, listener.Close())
}

func TestManyConnections(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	const size = 64 << 10
	many := scaled(200, 2000)
	short := serveTCP(t, echo)
	long := serveTCP(t, func(c net.Conn) { _, _ = c.Write(make([]byte, size)) })
	b := h.ok("spawn", "--allow", "127.0.0.1:"+short, "--allow", "127.0.0.1:"+long)
	equal(t, "outward", h.ok("exec", b, "--", "python3", "-c", `
import socket, sys
def connect(port):
    s = socket.socket()
    s.connect(("192.0.0.3", int(port)))
    return s
echoed = 0
for i in range(int(sys.argv[3])):
    with connect(sys.argv[1]) as s:
        s.send(b"x")
        s.shutdown(socket.SHUT_WR)
        echoed += s.recv(2) == b"x"
downloads = [connect(sys.argv[2]) for i in range(200)]
print(echoed, sum(len(s.makefile("rb").read()) for s in downloads))`, short, long, fmt.Sprint(many)), fmt.Sprint(many, 200*size))

	h.sh(b, "head -c 64K /dev/zero >/page; "+pythonServer)
	address := h.ok("publish", b, "80")
	for i := range many {
		if text := fmt.Sprint(i); halfClose(t, dial(t, address), text) != text {
			t.Fatalf("connection %d got another answer", i)
		}
	}
	sizes := make(chan int)
	for range 200 {
		go func() { sizes <- len(get(t, address)) }()
	}
	for range 200 {
		equal(t, "a download", <-sizes, 64<<10)
	}
}
