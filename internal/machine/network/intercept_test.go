package network

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/ramet-vm/ramet/api"
)

// value is the value of the tests' secret.
const value = "plum-tree/4471"

// bootWithSecret returns a guest with a secret for good.test, and the secret's placeholder.
func (w *world) bootWithSecret(egress api.Egress, headers ...string) (*guest, string) {
	secret, err := NewSecret("TOKEN", api.SecretRequest{Value: value, Hosts: []string{"good.test"}, Headers: headers})
	must(w.T, err)
	return w.boot(Rules{Branch: policy(w.T, egress), Secrets: []Secret{secret}}), secret.Placeholder
}

// secretSite starts good.test, and returns a guest with a secret for it.
func secretSite(t *testing.T, handler http.HandlerFunc) (w *world, g *guest, placeholder string) {
	w = newWorld(t)
	w.serveWeb(sharedAddress+":443", signedBy(w.ca), handler)
	g, placeholder = w.bootWithSecret(api.Egress{})
	return w, g, placeholder
}

func (g *guest) connectTLS(address string, config *tls.Config) *tls.Conn {
	config.ServerName, _, _ = net.SplitHostPort(address)
	config.RootCAs = g.roots
	return tls.Client(g.connect("tcp", address), config)
}

func TestAValueGoesOnlyIntoCredentialHeaders(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sharedAddress+":443", signedBy(w.ca), func(out http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(out, strings.Contains(r.Header.Get(r.URL.Path[1:]), value))
	})
	gets := func(g *guest, header, placeholder string) bool {
		return g.get(g.client(1), "https://good.test/"+header, header+": x "+placeholder).body == "true"
	}
	g, token := w.bootWithSecret(api.Egress{})
	for header, want := range map[string]bool{
		"Authorization": true, "x-api-key": true, "PRIVATE-TOKEN": true,
		"User-Agent": false, "Cookie": false, "Idempotency-Key": false, "X-Mine": false,
	} {
		equal(t, header, gets(g, header, token), want)
	}
	has(t, "the refusals", g.refused(), "TOKEN in the header X-Mine")

	g, token = w.bootWithSecret(api.Egress{}, "x-mine")
	equal(t, "a named header", gets(g, "X-Mine", token), true)
	equal(t, "one that is not named", gets(g, "Authorization", token), false)
	equal(t, "the refusals", g.refused(), "TOKEN in the header Authorization: its value goes only into X-Mine, "+
		"unless `ramet secret set --header` names others")
}

func TestAValueIsHiddenInEveryPartOfAReply(t *testing.T) {
	for _, version := range []int{1, 2} {
		_, g, token := secretSite(t, func(out http.ResponseWriter, r *http.Request) {
			got := r.Header.Get("Authorization")
			out.Header().Set("Link", got)
			out.WriteHeader(http.StatusEarlyHints)
			out.Header().Set("Trailer", "Announced")
			out.Header().Set("Location", "/?token="+url.QueryEscape(got))
			_, _ = fmt.Fprint(out, got, " ", strings.ReplaceAll(got, "/", `\/`))
			out.Header().Set("Announced", got)
			if version == 1 {
				out.Header().Set(http.TrailerPrefix+"Late", got)
			}
		})
		var early string
		req, err := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
				early = header.Get("Link")
				return nil
			},
		}), http.MethodGet, "https://good.test/", nil)
		must(t, err)
		req.Header.Set("Authorization", token)
		resp, err := g.client(version).Do(req)
		must(t, err)
		body, err := io.ReadAll(resp.Body)
		must(t, err)
		must(t, resp.Body.Close())
		equal(t, "early hints", early, token)
		equal(t, "a header", resp.Header.Get("Location"), "/?token="+token)
		equal(t, "the body", string(body), token+" "+token)
		equal(t, "a trailer", resp.Trailer.Get("Announced"), token)
		lacks(t, "the trailers", fmt.Sprint(resp.Trailer), value)
	}
}

func compress(coding, text string) string {
	var out bytes.Buffer
	var writer io.WriteCloser
	switch coding {
	case "gzip":
		writer = gzip.NewWriter(&out)
	case "deflate":
		writer = zlib.NewWriter(&out)
	case "br":
		writer = brotli.NewWriterLevel(&out, 1)
	case "zstd":
		writer, _ = zstd.NewWriter(&out)
	default:
		return text
	}
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return out.String()
}

// noise returns text that does not compress well.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

// serveFile returns a handler that sends the stored bytes with their length.
func serveFile(kind, coding, stored string) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		out.Header()["Date"] = nil
		out.Header().Set("Content-Type", kind)
		out.Header().Set("Content-Encoding", coding)
		out.Header().Set("Content-Length", fmt.Sprint(len(stored)))
		out.Header().Set("Asked-For", r.Header.Get("Accept-Encoding")+r.Header.Get("X-Forwarded-For"))
		_, _ = io.WriteString(out, stored)
	}
}

func TestDownloadsKeepTheirBytesAndTheirLength(t *testing.T) {
	for _, coding := range []string{"", "gzip", "deflate", "br", "zstd"} {
		for what, stored := range map[string]string{
			"small":       compress(coding, "row\nplum"),
			"large":       compress(coding, noise(600_000)+strings.Repeat("row\n", 500_000)),
			"mislabelled": "not compressed at all",
		} {
			what += " " + coding
			_, g, token := secretSite(t, serveFile("text/plain", coding, stored))
			got := g.get(g.client(1+len(stored)%2), "https://good.test/", "Authorization: "+token, "Accept-Encoding: br", "X-Forwarded-For: me")
			must(t, got.err)
			equal(t, what+": the bytes are the same", got.body == stored, true)
			equal(t, what+": the length", got.ContentLength, int64(len(stored)))
			equal(t, what+": the coding", got.Header.Get("Content-Encoding"), coding)
			equal(t, what+": the request's headers", got.Header.Get("Asked-For"), "brme")
			equal(t, what+": an added header", got.Header.Get("Date"), "")
		}
	}
}

func TestAValueInADownloadIsHidden(t *testing.T) {
	fetch := func(kind, coding, text string) (reply, string) {
		_, g, token := secretSite(t, serveFile(kind, coding, compress(coding, text)))
		return g.get(g.client(1), "https://good.test/", "Authorization: "+token), token
	}
	filler := noise(400_000)
	for _, coding := range []string{"", "gzip", "deflate", "br", "zstd"} {
		got, token := fetch("application/json", coding, `"`+value+`"`)
		must(t, got.err)
		equal(t, "a small text "+coding, got.body+got.Header.Get("Content-Encoding"), `"`+token+`"`)
		if coding != "" {
			got, _ = fetch("text/plain", coding, filler+value+noise(400_000))
			equal(t, "a value deep in "+coding+" cuts the reply short", got.err, io.ErrUnexpectedEOF)
			equal(t, "it is cut before the value", len(got.body) <= len(compress(coding, filler)), true)
		}
	}
	got, _ := fetch("text/plain", "", filler+value)
	equal(t, "a large text keeps its length", strings.TrimPrefix(got.body, filler), "**************")
	got, _ = fetch("application/x-tar", "", "a"+value+"b")
	equal(t, "and so does other data", got.body, "a**************b")
	got, _ = fetch("text/plain", "compress", "unreadable")
	equal(t, "a coding that cannot be searched", got.StatusCode, http.StatusBadGateway)
}

func grpcMessage(text string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(text)))) + text
}

func TestTwoWayStreamsAreNotHeldBack(t *testing.T) {
	_, g, token := secretSite(t, func(out http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(out)
		_ = control.EnableFullDuplex()
		out.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		for buf := make([]byte, 100); control.Flush() == nil; {
			n, err := r.Body.Read(buf)
			_, _ = out.Write(bytes.ReplaceAll(buf[:n], []byte("tell-the-token"), []byte(r.Header.Get("Authorization"))))
			if err != nil {
				return
			}
		}
	})
	for _, c := range []struct {
		version    int
		kind       string
		sent, want []string
	}{
		{
			2, "application/grpc",
			[]string{grpcMessage("stop"), grpcMessage("a plum-tree"), grpcMessage("tell-the-token")},
			[]string{grpcMessage("stop"), grpcMessage("a plum-tree"), grpcMessage("**************")},
		},
		{2, "application/octet-stream", []string{"stop", "rest"}, []string{"stop", "rest"}},
		{1, "text/event-stream", []string{"stop", "tell-the-token"}, []string{"stop", token}},
	} {
		body, send := io.Pipe()
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://good.test/", body)
		must(t, err)
		req.Header = http.Header{"Authorization": {token}, "Content-Type": {c.kind}}
		resp, err := g.client(c.version).Do(req)
		must(t, err)
		for i, message := range c.sent {
			_, _ = io.WriteString(send, message)
			got := make([]byte, len(c.want[i]))
			_, err := io.ReadFull(resp.Body, got)
			must(t, err)
			equal(t, c.kind, string(got), c.want[i])
		}
		must(t, send.Close())
		must(t, resp.Body.Close())
	}
}

func TestAValueInACompressedGRPCMessageEndsTheStream(t *testing.T) {
	compressed := func(text string) string { return "\x01" + grpcMessage(compress("gzip", text))[1:] }
	harmless := compressed("first") + grpcMessage("second") + compressed("")
	_, g, token := secretSite(t, func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Type", "application/grpc")
		out.Header().Set("Grpc-Encoding", "gzip")
		_, _ = io.WriteString(out, harmless+compressed(strings.Repeat(r.Header.Get("Authorization"), 9)))
	})
	got := g.get(g.client(2), "https://good.test/", "Authorization: "+token)
	equal(t, "the stream failed", got.err != nil, true)
	equal(t, "before the last message's data", got.body[:max(0, len(got.body)-5)], harmless)
	has(t, "the refusals", g.refused(), "the rest of a reply from good.test")
	must(t, g.get(g.client(2), "https://good.test/").err)
}

// gRPC reports a failure in headers that end their stream. It takes an empty DATA frame after them
// for a broken server.
func TestAReplyOfOnlyHeadersStaysSo(t *testing.T) {
	_, g, _ := secretSite(t, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/grpc")
		out.Header().Set("Grpc-Status", "5")
	})
	conn := g.connectTLS("good.test:443", &tls.Config{NextProtos: []string{"h2"}})
	_, err := io.WriteString(conn, http2.ClientPreface)
	must(t, err)
	framer := http2.NewFramer(conn, conn)
	must(t, framer.WriteSettings())
	for id := uint32(1); id < 400; id += 2 {
		var block bytes.Buffer
		for _, field := range [][2]string{{":method", "POST"}, {":scheme", "https"}, {":authority", "good.test"}, {":path", "/"}} {
			must(t, hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}))
		}
		must(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true}))
		for {
			frame, err := framer.ReadFrame()
			must(t, err)
			if headers, ok := frame.(*http2.HeadersFrame); ok {
				if !headers.StreamEnded() {
					t.Fatalf("the headers of stream %d do not end it", id)
				}
				break
			}
		}
	}
}

func TestAValueIsHiddenInAWebSocket(t *testing.T) {
	frame := func(text string) string { return "\x81" + string(byte(len(text))) + text }
	_, g, token := secretSite(t, func(out http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(out).Hijack()
		defer conn.Close()
		got := r.Header.Get("Authorization")
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nAsked-For: %s\r\n\r\n%s%s",
			got, r.Header.Get("Sec-WebSocket-Extensions"), frame(got), frame("a plum-tree"))
		echo(conn)
	})
	conn := g.connectTLS("good.test:443", &tls.Config{})
	_, _ = fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: good.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Extensions: permessage-deflate\r\nAuthorization: %s\r\n\r\n", token)
	in := bufio.NewReader(conn)
	resp, err := http.ReadResponse(in, nil)
	must(t, err)
	defer resp.Body.Close()
	equal(t, "the status", resp.Status, "101 Switching Protocols")
	equal(t, "the compression that was asked for", resp.Header.Get("Asked-For"), "")
	want := frame("**************") + frame("a plum-tree")
	got, _ := in.Peek(len(want))
	equal(t, "the frames", string(got), want)
}

func TestWhatCannotTakeASecretStillWorks(t *testing.T) {
	w := newWorld(t)
	g, token := w.bootWithSecret(api.Egress{})
	greet := func(conn net.Conn) {
		config := signedBy(w.ca)
		config.NextProtos = []string{"imap"}
		secured := tls.Server(conn, config)
		_, _ = io.WriteString(secured, "* OK\n")
		echo(secured)
	}
	w.serveTCP(sharedAddress+":993", greet)
	for _, protocols := range [][]string{nil, {"imap"}} {
		conn := g.connectTLS("good.test:993", &tls.Config{NextProtos: protocols})
		lines := bufio.NewReader(conn)
		greeting, _ := lines.ReadString('\n')
		_, _ = io.WriteString(conn, "a1 NOOP\n")
		answer, _ := lines.ReadString('\n')
		equal(t, fmt.Sprint("another protocol, announced as ", protocols), greeting+answer, "* OK\na1 NOOP\n")
	}

	tellHeader := func(out http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(out, r.Header.Get("Authorization") == value, len(r.TLS.PeerCertificates))
	}
	own, err := w.ca.Issue("client")
	must(t, err)
	for i, c := range []struct {
		asks tls.ClientAuthType
		want string
	}{{tls.RequireAnyClientCert, "false 1"}, {tls.RequestClientCert, "true 0"}} {
		config := signedBy(w.ca)
		config.ClientAuth = c.asks
		w.serveWeb(fmt.Sprint(sharedAddress, ":", 8000+i), config, tellHeader)
		client := g.client(1)
		client.Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{*own}
		equal(t, c.asks.String(), g.get(client, fmt.Sprint("https://good.test:", 8000+i), "Authorization: "+token).body, c.want)
	}

	stranger := newAuthority(t)
	g.roots.AppendCertsFromPEM([]byte(stranger.PEM()))
	w.serveWeb(sharedAddress+":443", signedBy(stranger), tellHeader)
	equal(t, "a server that only the guest trusts", g.get(g.client(1), "https://good.test/", "Authorization: "+token).body, "false 0")
	has(t, "the refusals", g.refused(), "unknown authority")
}

func TestASecretGoesThroughTheGuestsOwnProxy(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(outside+":443", signedBy(w.ca), func(out http.ResponseWriter, r *http.Request) {
		w.note("%s got %s", r.Host, r.Header.Get("Authorization"))
		// The next request needs a new connection, and so a new tunnel.
		out.Header().Set("Connection", "close")
	})
	w.name("proxy.test", "198.51.100.2")
	w.serveProxy("198.51.100.2:3128", "")
	g, token := w.bootWithSecret(api.Egress{Allow: []string{"proxy.test:3128", "good.test:443"}})
	client := g.client(1)
	client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test:3128"})
	for _, word := range []string{"first ", "second "} {
		must(t, g.get(client, "https://good.test/", "Authorization: "+word+token).err)
		equal(t, "the server got the value", w.saw("good.test got "+word+value), true)
	}
	equal(t, "a site that the rules lack", g.get(client, "https://evil.test/").err != nil, true)
	equal(t, "the proxy heard of it", w.saw("evil.test"), false)
}
