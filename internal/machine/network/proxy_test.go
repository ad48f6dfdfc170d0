package network

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/relay"
)

const (
	proxyLogin = "me:pear-tree-9"
	// outside is where the proxy finds every name. The host has no route to it.
	outside = "outside"
)

// serveProxy starts a proxy like a company's: it tunnels only to ports 443 and 2222, forwards plain
// HTTP, and shows the request in its error pages.
func (w *world) serveProxy(address, login string) {
	reach := func(hostPort string) string {
		_, port, _ := net.SplitHostPort(hostPort)
		return outside + ":" + port
	}
	w.serveWeb(address, nil, func(out http.ResponseWriter, r *http.Request) {
		w.note("proxy %s %s", r.Method, r.RequestURI)
		switch {
		case login != "" && r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)):
			out.WriteHeader(http.StatusProxyAuthRequired)
		case r.URL.Path == "/error":
			page, _ := httputil.DumpRequest(r, false)
			out.Header().Set("Content-Encoding", r.Header.Get("Accept-Encoding"))
			out.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(out, compress(r.Header.Get("Accept-Encoding"), string(page)))
		case r.URL.Path == "/login":
			http.Error(out, r.Header.Get("Proxy-Authorization"), http.StatusForbidden)
		case r.URL.Path == "/missing":
			http.Error(out, r.URL.RawQuery, http.StatusNotFound)
		case strings.EqualFold(r.Method, http.MethodTrace):
			_ = r.Header.Write(out)
		case r.Method != http.MethodConnect:
			w.tellSite(out, r)
		case !strings.HasSuffix(r.Host, ":443") && !strings.HasSuffix(r.Host, ":2222"):
			http.Error(out, login, http.StatusForbidden)
		default:
			server, err := w.dial(r.Context(), "tcp", reach(r.Host))
			must(w.T, err)
			client, _, _ := http.NewResponseController(out).Hijack()
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			relay.JoinWithin(w.Context(), client.(relay.Conn), server.(relay.Conn))
		}
	})
}

// behindProxy returns a world in which only a proxy reaches the sites, and knows the name far.test.
func behindProxy(t *testing.T, login, noProxy string) *world {
	w := newWorld(t)
	w.serveProxy("proxy.test:3128", proxyLogin)
	w.serveWeb(outside+":443", signedBy(w.ca), func(out http.ResponseWriter, r *http.Request) {
		w.note("%s got %s", r.Host, r.Header.Get("Authorization"))
		w.tellSite(out, r)
	})
	proxy := "http://" + login + "@proxy.test:3128"
	w.host.Proxy = (&httpproxy.Config{HTTPProxy: proxy, HTTPSProxy: proxy, NoProxy: noProxy}).ProxyFunc()
	return w
}

func TestGuestsFollowTheHostsProxy(t *testing.T) {
	w := behindProxy(t, proxyLogin, "")
	g, token := w.bootWithSecret(api.Egress{})
	// The first two share an address, and the host cannot resolve the third.
	_, err := g.Lookup(t.Context(), "also.good.test")
	must(t, err)
	for _, name := range []string{"good.test", "far.test"} {
		for _, version := range []int{1, 2} {
			equal(t, "HTTPS", g.get(g.client(version), "https://"+name+"/", "Authorization: "+token).body, "site "+name)
		}
		equal(t, "the tunnel is to the name", w.saw("proxy CONNECT "+name+":443"), true)
		client := g.client(1)
		for _, path := range []string{":8080/first", ":8080/second"} {
			equal(t, "plain HTTP", g.get(client, "http://"+name+path).body, "site "+name+":8080")
			equal(t, "the proxy got the whole URL", w.saw("proxy GET http://"+name+path), true)
		}
	}
	equal(t, "the secret arrived", w.saw("good.test got "+value), true)
	equal(t, "the refusals", g.refused(), "")
}

// serveSOCKS starts a SOCKS 5 proxy that wants a login, and takes only names.
func (w *world) serveSOCKS(address string) {
	w.serveTCP(address, func(client net.Conn) {
		read := func(n int) []byte {
			data := make([]byte, n)
			_, _ = io.ReadFull(client, data)
			return data
		}
		field := func(after int) string { return string(read(int(read(after + 1)[after]))) }
		field(1)
		_, _ = io.WriteString(client, "\x05\x02")
		login := field(1) + ":" + field(0)
		_, _ = io.WriteString(client, "\x01\x00")
		name := field(4)
		port := binary.BigEndian.Uint16(read(2))
		w.note("socks %s %s:%d", login, name, port)
		server, err := w.dial(w.Context(), "tcp", fmt.Sprint(outside, ":", port))
		if err == nil {
			_, _ = io.WriteString(client, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
			relay.JoinWithin(w.Context(), client.(relay.Conn), server.(relay.Conn))
		}
	})
}

func TestAProxyMaySpeakSOCKSOrTLS(t *testing.T) {
	w := behindProxy(t, proxyLogin, "")
	w.serveWeb(outside+":80", nil, w.tellSite)
	w.serveSOCKS("proxy.test:1080")
	w.serveTCP("proxy.test:443", func(client net.Conn) {
		if proxy, err := w.dial(t.Context(), "tcp", "proxy.test:3128"); err == nil {
			relay.JoinWithin(t.Context(), tls.Server(client, signedBy(w.ca)), proxy.(relay.Conn))
		}
	})
	for _, scheme := range []string{"socks5", "https"} {
		proxy := scheme + "://" + proxyLogin + "@proxy.test"
		host := *w.host
		host.Proxy = (&httpproxy.Config{HTTPProxy: proxy, HTTPSProxy: proxy}).ProxyFunc()
		w.host = &host
		g, token := w.bootWithSecret(api.Egress{})
		for _, url := range []string{"http://far.test", "https://far.test", "https://good.test"} {
			has(t, scheme+" to "+url, g.get(g.client(1), url, "Authorization: "+scheme+token).body, "site ")
		}
		equal(t, "the secret arrived", w.saw("good.test got "+scheme+value), true)
	}
	equal(t, "the SOCKS proxy got the name", w.saw("socks "+proxyLogin+" far.test:443"), true)
}

func TestTheHelloChoosesAmongTheNamesOfAnAddress(t *testing.T) {
	w := behindProxy(t, proxyLogin, "")
	g := w.boot(Rules{})
	for _, name := range []string{"good.test", "also.good.test"} {
		_, err := g.Lookup(t.Context(), name)
		must(t, err)
	}
	g.say(sharedAddress+":443", helloFor("good.test"))
	equal(t, "a name that was looked up", w.saw("proxy CONNECT good.test:443"), true)
	g.say(sharedAddress+":443", helloFor("intranet.test"))
	g.say(sharedAddress+":80", "GET / HTTP/1.1\r\nHost: intranet.test\r\n\r\n")
	g.say(sharedAddress+":80", goodRequest+"GET http://intranet.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n")
	conn := g.connect("tcp", sharedAddress+":80")
	_, _ = io.WriteString(conn, goodRequest+"GET x:http://intranet.test/ HTTP/1.0\r\nHost: good.test\r\n\r\n")
	_, _ = io.ReadAll(conn)
	g.say(sharedAddress+":80", "GET / HTTP/1.1\r\nHost: good.test:22\r\n\r\n")
	equal(t, "a destination that the rules never saw", w.saw("intranet.test") || w.saw("good.test:22"), false)
}

func TestPlainHTTPNeedsNoTunnel(t *testing.T) {
	w := behindProxy(t, proxyLogin, "")
	w.host.SearchDomains = func() []string { return []string{"good.test"} }
	g := w.boot(Rules{})
	for _, c := range []struct {
		to, request, want string
		delay             time.Duration
	}{
		{"far.test:80", "GET /" + strings.Repeat("x", 50_000) + " HTTP/1.0\r\nHost: far.test\r\n\r\n", "site far.test", 0},
		{"far.test:80", "GET / HTTP/1.0\r\nHost: far.test\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", "site far.test", 0},
		{"far.test:81", "GET / HTTP/1.0\r\n\r\n", "site far.test:81", 0},
		{"far.test:81", "GET / HTTP/1.0\r\nHost: far.test:81\r\n\r\n", "site far.test:81", 2 * silenceTime},
		{"also:80", "GET / HTTP/1.0\r\nHost: also\r\n\r\n", "site also.good.test", 0},
	} {
		conn := g.connect("tcp", c.to)
		time.Sleep(c.delay)
		_, _ = io.WriteString(conn, c.request)
		answer, _ := io.ReadAll(conn)
		has(t, fmt.Sprintf("%.60q", c.request), string(answer), c.want)
	}
	equal(t, "the refusals", g.refused(), "")
}

func TestOtherProtocolsTryTheProxyAndThenGoDirectly(t *testing.T) {
	w := behindProxy(t, proxyLogin, "")
	greet := func(text string) func(net.Conn) {
		return func(conn net.Conn) { _, _ = io.WriteString(conn, text+"\n") }
	}
	w.serveTCP(outside+":2222", greet("through the proxy"))
	w.serveTCP(sharedAddress+":22", greet("directly"))
	g := w.boot(Rules{})
	for address, want := range map[string]string{"far.test:2222": "through the proxy\n", "good.test:22": "directly\n"} {
		greeting, _ := bufio.NewReader(g.connect("tcp", address)).ReadString('\n')
		equal(t, address, greeting, want)
	}
	g.say("far.test:22", "SSH-2.0-x\r\n")
	equal(t, "the refusals", g.refused(), "far.test:22: the host's proxy answered 403 Forbidden")
}

func TestNoProxyIsFollowed(t *testing.T) {
	w := behindProxy(t, proxyLogin, ".near.test,203.0.113.0/24")
	w.name("a.near.test", "198.51.100.7")
	w.name("ranged.test", "203.0.113.7")
	g := w.boot(Rules{})
	for name, address := range map[string]string{"a.near.test": "198.51.100.7", "ranged.test": "203.0.113.7"} {
		w.serveWeb(address+":443", signedBy(w.ca), w.tellSite)
		equal(t, "directly", g.get(g.client(1), "https://"+name).body, "site "+name)
	}
	equal(t, "the proxy was used", w.saw("proxy "), false)
	_, err := g.Lookup(t.Context(), "unknown.near.test")
	has(t, "an unknown name", fmt.Sprint(err), "no such host")
}

func TestRulesApplyToTheDestinationBehindAProxy(t *testing.T) {
	w := behindProxy(t, proxyLogin, "")
	w.name("private.test", "10.0.0.1")
	w.name("metadata.test", "169.254.169.254")
	open := w.boot(Rules{})
	for _, name := range []string{"private.test", "metadata.test", "metadata.google.internal", "a.localhost", "intranet", "0x7f.0x1", "240.1.2.3"} {
		equal(t, name, open.get(open.client(1), "https://"+name).err != nil, true)
	}
	equal(t, "the proxy was asked", w.saw("proxy "), false)

	g := w.bootAllowing("far.test")
	equal(t, "allowed", g.get(g.client(1), "https://far.test").body, "site far.test")
	equal(t, "not allowed", g.get(g.client(1), "https://other.test").body, "")
	client := g.client(1)
	equal(t, "allowed in plain HTTP", g.get(client, "http://far.test").body, "site far.test")
	lacks(t, "the next request", g.get(client, "http://far.test", "Host: other.test").body, "site")
	equal(t, "the proxy heard of it", w.saw("other.test"), false)
}

func TestTheProxysPasswordStaysOnTheHost(t *testing.T) {
	w := behindProxy(t, proxyLogin, "")
	g := w.boot(Rules{})
	for _, page := range []reply{
		g.get(g.client(1), "http://far.test/error"),
		g.get(g.client(1), "http://far.test/error", "Accept-Encoding: gzip"),
		g.get(g.client(1), "http://far.test/login"),
	} {
		equal(t, "an error page", page.body, "ramet: this page is left out, because it shows the login of the host's proxy\n")
	}
	conn := g.connect("tcp", "far.test:80")
	_, _ = io.WriteString(conn, "trace / HTTP/1.0\r\nHost: far.test\r\n\r\n")
	traced, _ := io.ReadAll(conn)
	lacks(t, "a trace", string(traced), "Basic")
	equal(t, "a page of guesses", g.get(g.client(1), "http://far.test/missing?pear-tree-8,pear-tree-9").body, "pear-tree-8,pear-tree-9\n")

	g = behindProxy(t, "me:wrong-word", "").boot(Rules{})
	equal(t, "with a wrong password", g.get(g.client(1), "https://far.test").err != nil, true)
	equal(t, "the refusals", g.refused(), "far.test:443: the host's proxy answered 407 Proxy Authentication Required")
	equal(t, "in plain HTTP", g.get(g.client(1), "http://far.test").StatusCode, http.StatusProxyAuthRequired)
	has(t, "the refusals", g.refused(), "far.test:80: the host's proxy answered 407")
}

func TestTheDaemonsRequestsFollowTheProxy(t *testing.T) {
	w := behindProxy(t, proxyLogin, "")
	w.name("private.test", "10.0.0.1")
	client := &http.Client{Transport: w.host.Transport(func() *Rules { return &Rules{} })}
	g := &guest{T: t}
	equal(t, "HTTPS", g.get(client, "https://far.test").body, "site far.test")
	equal(t, "plain HTTP", g.get(client, "http://good.test").body, "site good.test")
	lacks(t, "an error page", g.get(client, "http://good.test/error").body, "Basic")
	has(t, "a closed address", fmt.Sprint(g.get(client, "https://private.test").err), "private ranges are closed")
}
