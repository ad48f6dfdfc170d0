package network

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
)

const (
	goodRequest = "GET / HTTP/1.1\r\nHost: good.test\r\n\r\n"
	evilRequest = "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"
)

// helloFor returns the first bytes of a TLS client that asks for a name.
func helloFor(name string) string {
	client, server := net.Pipe()
	defer server.Close()
	go func() {
		_, _ = tls.Client(client, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Read(make([]byte, 1))
	}()
	hello := make([]byte, 1<<14)
	n, _ := server.Read(hello)
	return string(hello[:n])
}

// listen starts a server that reads one connection to its end, and then gives all that it got.
func (w *world) listen(address string) <-chan string {
	got := make(chan string, 1)
	w.serveTCP(address, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		got <- string(all)
	})
	return got
}

func TestARuleForANameOpensNoOtherSiteAtItsAddress(t *testing.T) {
	post := "POST / HTTP/1.1\r\nHost: good.test\r\n"
	for what, parts := range map[string][]string{
		"another Host":              {evilRequest},
		"the second request":        {goodRequest + evilRequest},
		"byte by byte":              strings.Split(evilRequest, ""),
		"after blank lines":         {"\r\n\r\n", evilRequest},
		"with bare line feeds":      {"GET / HTTP/1.1\nhost:evil.test\n\n"},
		"a whole URL":               {"GET http://evil.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n"},
		"Host beside a whole URL":   {"GET http://good.test/ HTTP/1.1\r\nHost: evil.test\r\n\r\n"},
		"HTTP/0.9":                  {"GET http://evil.test/\r\n"},
		"no Host":                   {"GET /evil HTTP/1.0\r\n\r\n"},
		"an address for a Host":     {"GET /evil HTTP/1.1\r\nHost: " + sharedAddress + "\r\n\r\n"},
		"two Hosts":                 {post + "Host: evil.test\r\n\r\n"},
		"a space before the colon":  {post + "Host : evil.test\r\n\r\n"},
		"a folded line":             {post + "A: b\r\n Host: evil.test\r\n\r\n"},
		"a name that ends well":     {"GET / HTTP/1.1\r\nHost: evil.test/.good.test\r\n\r\n"},
		"a head that never ends":    {"GET / HTTP/1.1\r\nHost: evil.test\r\n"},
		"a head that is too long":   {post + strings.Repeat("A: b\r\n", 100_000) + "Host: evil.test\r\n\r\n"},
		"a method that is too long": {strings.Repeat("word", 100_000) + evilRequest},
		"a method of digits":        {"1" + evilRequest[3:]},
		"a zero after the version":  {"GET / HTTP/1.1\x00\r\nHost: evil.test\r\n\r\n"},
		"CONNECT":                   {"CONNECT evil.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\n"},
		"after a body":              {post + "Content-Length: 2\r\n\r\nab" + evilRequest},
		"after chunks":              {post + "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n" + evilRequest},
		"after chunks that end ill": {post + "Transfer-Encoding: chunked\r\n\r\n0\r\n\n" + evilRequest},
		"in a body of two lengths":  {post + "Content-Length: 99\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + evilRequest},
		"after an upgrade":          {post + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + evilRequest},
		"after what is no request":  {goodRequest + "\x00\n" + evilRequest},
		"a hello":                   {helloFor("evil.test")},
		"a hello byte by byte":      strings.Split(helloFor("evil.test"), ""),
		"a hello after an alert":    {"\x15\x03\x01\x00\x02\x01\x00" + helloFor("evil.test")},
		"a hello in a tunnel":       {"CONNECT good.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\n", helloFor("evil.test")},
		"a hello without a name":    {helloFor("") + "evil"},
		"a hello of SSL 2":          {"\x80\x1f\x01\x03\x03\x00\x06\x00\x00\x00\x10evil"},
	} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			got := w.listen(sharedAddress + ":80")
			g := w.bootAllowing("good.test", "*.good.test")
			g.say("good.test:80", parts...)
			lacks(t, "what the server got", <-got, "evil")
			has(t, "the refusals", g.refused(), "allowlist lacks")
		})
	}
}

func TestAllowedTrafficPassesByteForByte(t *testing.T) {
	post := "POST /{x} HTTP/1.1\r\nhOsT:  Also.Good.Test.:80 \r\n"
	for what, parts := range map[string][]string{
		"requests":        {goodRequest + goodRequest, "\r\n", goodRequest},
		"byte by byte":    strings.Split(goodRequest+goodRequest, ""),
		"a body":          {post + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(evilRequest)) + evilRequest + goodRequest},
		"a large body":    {post + "Content-Length: 3000000\r\n\r\n", strings.Repeat("x", 3_000_000), goodRequest},
		"a body cut off":  {post + "Content-Length: 9\r\n\r\nabc"},
		"chunks":          {post + "Transfer-Encoding: Chunked\r\n\r\nA;x=y\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n" + goodRequest},
		"a WebSocket":     {post + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n", "\x81\x05hello" + evilRequest},
		"a hello":         {helloFor("also.good.test"), "anything"},
		"a line of a log": {`10.0.0.1 - - "GET / HTTP/1.1" 200` + "\n"},
		"SSH":             {"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n", evilRequest},
		"Postgres":        {"\x00\x00\x00\x08\x04\xd2\x16\x2f"},
		"MySQL":           {"\x16\x01\x00\x01\x8d\xa6" + strings.Repeat("\x00", 276)},
		"git":             {"0032git-upload-pack /project.git\x00host=good.test\x00"},
		"binary data":     {"u" + strings.Repeat("\x00", 1_000_000)},
	} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			got := w.listen(sharedAddress + ":80")
			g := w.bootAllowing("good.test", "*.good.test")
			g.say("good.test:80", parts...)
			equal(t, "what the server got", <-got, strings.Join(parts, ""))
			equal(t, "the refusals", g.refused(), "")
		})
	}
}

func TestNothingWaitsToBeRecognized(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(sharedAddress+":22", func(conn net.Conn) {
		_, _ = io.WriteString(conn, "banner\n")
		echo(conn)
	})
	for start, g := range map[string]*guest{
		"G":                  w.bootAllowing("good.test"),
		"\xff\xfb\x01":       w.bootAllowing("good.test"),
		"GET / HTTP/1.1\r\n": w.boot(Rules{}),
	} {
		conn := g.connect("tcp", "good.test:22")
		answers := bufio.NewReader(conn)
		banner, _ := answers.ReadString('\n')
		equal(t, "a server that speaks first", banner, "banner\n")
		_, _ = io.WriteString(conn, start)
		echoed, _ := answers.Peek(len(start))
		equal(t, "the answer", string(echoed), start)
	}
}

func TestEveryRequestOfPlainHTTP2IsChecked(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sharedAddress+":80", nil, w.tellSite)
	g := w.bootAllowing("good.test")
	client := g.client(2)
	for range 3 {
		equal(t, "allowed", g.get(client, "http://good.test/", "Long: "+strings.Repeat("x", 40_000)).body, "site good.test")
	}
	equal(t, "another site", g.get(client, "http://good.test/", "Host: evil.test").body, "")
	equal(t, "the server heard of it", w.saw("request for evil.test"), false)
	has(t, "the refusals", g.refused(), "evil.test:80: the branch's allowlist lacks it")
}

func TestARuleForAnAddressOpensEverySiteThere(t *testing.T) {
	for _, sent := range []string{evilRequest, "GET / HTTP/1.0\r\n\r\n", helloFor(""), goodRequest + "\x00"} {
		w := newWorld(t)
		got := w.listen(sharedAddress + ":80")
		w.bootAllowing("good.test", sharedAddress).say("good.test:80", sent)
		equal(t, "what the server got", <-got, sent)
	}
}

func TestANameOpensOneSiteAtAPrivateAddress(t *testing.T) {
	w := newWorld(t)
	w.name("good.test", "10.0.0.1")
	w.serveWeb("10.0.0.1:80", nil, w.tellSite)
	g := w.boot(Rules{Branch: policy(t, api.Egress{Mode: api.EgressOpen, Allow: []string{"good.test"}})})
	equal(t, "that site", g.get(g.client(1), "http://good.test/").body, "site good.test")
	equal(t, "another", g.get(g.client(1), "http://good.test/", "Host: evil.test").body, "")
	has(t, "the refusals", g.refused(), "evil.test:80: private ranges are closed")
}

func TestARulesPortHoldsBehindTheGuestsOwnProxy(t *testing.T) {
	w := newWorld(t)
	got := w.listen(sharedAddress + ":443")
	w.bootAllowing("also.good.test:443", "good.test:443").say("also.good.test:443", "CONNECT good.test:22 HTTP/1.1\r\n\r\n")
	equal(t, "what the proxy got", <-got, "")
}

func TestNewRulesApplyToOpenConnections(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(sharedAddress+":80", echo)
	g := w.boot(Rules{})
	works := func(conn net.Conn, text string) bool {
		_, _ = io.WriteString(conn, text)
		_, err := io.ReadFull(conn, make([]byte, len(text)))
		return err == nil
	}
	open := func(start string) net.Conn {
		conn := g.connect("tcp", "good.test:80")
		equal(t, "while the network is open", works(conn, start), true)
		return conn
	}
	web, ssh, other, nameless := open(goodRequest), open("SSH-2.0-x\r\n"), open(helloFor("evil.test")), open(helloFor(""))
	g.SetRules(&Rules{Branch: policy(t, api.Egress{Allow: []string{"good.test"}})})
	equal(t, "SSH", works(ssh, "more"), true)
	equal(t, "an allowed request", works(web, goodRequest), true)
	equal(t, "another site's request", works(web, evilRequest), false)
	equal(t, "another site's TLS", works(other, "more"), false)
	equal(t, "TLS without a name", works(nameless, "more"), false)
}

func TestQUICNeedsARuleForItsAddress(t *testing.T) {
	w := newWorld(t)
	w.serveUDP(sharedAddress+":4433", func(datagram []byte) []byte { return datagram })
	initial := "\xc3\x00\x00\x00\x01" + strings.Repeat("\x00", 1200)
	firstAnswer := func(g *guest, datagram string) string {
		conn := g.connect("udp", "good.test:4433")
		_, _ = io.WriteString(conn, datagram)
		for answer := make([]byte, 2000); g.refused() == ""; {
			must(t, conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
			if n, _ := conn.Read(answer); n > 0 {
				return string(answer[:n])
			}
		}
		return g.refused()
	}
	g := w.bootAllowing("good.test")
	media := "\x80\x60\x12\x34\x56" + strings.Repeat("\x00", 1200)
	equal(t, "another protocol", firstAnswer(g, media), media)
	equal(t, "QUIC", firstAnswer(g, initial), "good.test:4433: QUIC needs a rule for the address, and the branch's allowlist lacks it")
	equal(t, "with the address allowed", firstAnswer(w.bootAllowing("good.test", sharedAddress), initial), initial)
}

func TestDecryptedRequestsAreChecked(t *testing.T) {
	for _, version := range []int{1, 2} {
		w := newWorld(t)
		w.serveWeb(sharedAddress+":443", signedBy(w.ca), func(out http.ResponseWriter, r *http.Request) {
			w.note("%s got %s%s", r.Host, r.Header.Get("Authorization"), r.Header.Get("Upgrade"))
		})
		g, token := w.bootWithSecret(api.Egress{Allow: []string{"good.test", "*.good.test"}})
		client := g.client(version)
		status := func(headers ...string) int { return g.get(client, "https://good.test/", headers...).StatusCode }

		equal(t, "a site that the rules refuse", status("Host: evil.test"), http.StatusMisdirectedRequest)
		has(t, "the refusals", g.refused(), "evil.test:443: the branch's allowlist lacks it")
		equal(t, "an allowed site", status("Host: also.good.test"), http.StatusOK)
		equal(t, "the secret for that site", status("Host: also.good.test", "Authorization: "+token), http.StatusMisdirectedRequest)
		has(t, "the refusals", g.refused(), `to send secrets of good.test: the request is for "also.good.test"`)
		equal(t, "the secret's own site", status("Authorization: "+token), http.StatusOK)
		equal(t, "other sites got too much", w.saw("evil.test got") || w.saw("also.good.test got "+value), false)
		if version == 1 {
			opaque := g.connectTLS("good.test:443", &tls.Config{})
			_, _ = io.WriteString(opaque, "GET x:https://evil.test/ HTTP/1.0\r\nHost: good.test\r\nAuthorization: "+token+"\r\n\r\n")
			_, _ = io.ReadAll(opaque)
			equal(t, "a URL inside a URL got through", w.saw("evil.test got"), false)
			equal(t, "an upgrade to HTTP/2", status("Connection: Upgrade", "Upgrade: h2c"), http.StatusOK)
			equal(t, "the server was asked for it", w.saw("h2c"), false)
		}
	}
}
