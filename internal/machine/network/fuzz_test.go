package network

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ramet-vm/ramet/api"
)

// scripted is a connection that reads from a reader, and keeps what is written to it.
type scripted struct {
	net.Conn
	from    io.Reader
	written bytes.Buffer
}

func (s *scripted) Read(p []byte) (int, error)  { return s.from.Read(p) }
func (s *scripted) Write(p []byte) (int, error) { return s.written.Write(p) }
func (s *scripted) Close() error                { return nil }
func (s *scripted) CloseWrite() error           { return nil }

// Whatever a guest sends, the server gets a start of it in which net/http finds no other site's request.
func FuzzAnAllowlistContains(f *testing.F) {
	post := "POST / HTTP/1.1\r\nHost: good.test\r\n"
	for _, seed := range []string{
		goodRequest + evilRequest,
		post + "Content-Length: 2\r\n\r\nab" + evilRequest,
		post + "Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nab\r\n0\r\nA: b\r\n\r\n" + evilRequest,
		post + "Upgrade: websocket\r\n\r\n" + evilRequest,
		"GET http://good.test/ HTTP/1.0\n\n" + evilRequest,
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x0e\x01\x05\x00\x00\x00\x01\x82\x86\x84\x41\x09good.test",
		helloFor("good.test"),
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, sent string, byteByByte bool) {
		s := &Stack{host: &Host{Owns: func(netip.Addr) bool { return false }}}
		s.rules.Store(&Rules{Branch: policy(t, api.Egress{Allow: []string{"good.test"}})})
		c := &connection{target: target{name: "good.test", addr: netip.MustParseAddrPort(sharedAddress + ":80")}}
		c.life, c.abort = context.WithCancel(t.Context())
		defer c.abort()
		guest, server := &scripted{from: strings.NewReader(sent)}, &scripted{from: strings.NewReader("")}
		if byteByByte {
			guest.from = iotest.OneByteReader(guest.from)
		}
		s.relayTCP(c, guest, server)

		if got := server.written.String(); !strings.HasPrefix(sent, got) || c.refusal == "" && got != sent {
			t.Fatalf("the server got %q", got)
		}
		for requests := bufio.NewReader(&server.written); ; {
			r, err := http.ReadRequest(requests)
			if err != nil || r.ProtoMajor == 2 {
				return
			}
			if parseSite(r.Host).name != "good.test" {
				t.Fatalf("the server got a request for %q", r.Host)
			}
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				return
			}
		}
	})
}
