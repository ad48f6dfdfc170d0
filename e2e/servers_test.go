package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	dns "golang.org/x/net/dns/dnsmessage"

	"github.com/ramet-vm/ramet/internal/pki"

	"github.com/ramet-vm/ramet/api"
)

// record is a list of what a test's server saw. It is safe for concurrent use.
type record struct {
	mu    sync.Mutex
	lines []string
}

func (r *record) add(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, line)
}

func (r *record) has(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(strings.Join(r.lines, "\n"), text)
}

func portOf(addr net.Addr) string {
	_, port, _ := net.SplitHostPort(addr.String())
	return port
}

// serveUDP returns the address of a server on the loopback.
func serveUDP(t *testing.T, answer func([]byte) []byte) net.Addr {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { check(t, conn.Close()) })
	go func() {
		for buf := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(answer(buf[:n]), from)
		}
	}()
	return conn.LocalAddr()
}

// serveNames returns the setting for a resolver to which every name is the loopback.
func serveNames(t *testing.T) (variable string, asked *record) {
	asked = &record{}
	return "RAMET_DNS=" + serveUDP(t, func(query []byte) []byte {
		var m dns.Message
		_ = m.Unpack(query)
		m.Response = true
		m.RecursionAvailable = true
		m.Additionals = nil
		for _, q := range m.Questions {
			asked.add(q.Name.String())
			m.Answers = append(m.Answers, dns.Resource{
				Header: dns.ResourceHeader{Name: q.Name, Class: q.Class},
				Body:   &dns.AResource{A: [4]byte{127, 0, 0, 1}},
			})
		}
		answer, _ := m.Pack()
		return answer
	}).String(), asked
}

// serveTCP returns the port of a server on the loopback.
func serveTCP(t *testing.T, serve func(net.Conn)) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { check(t, listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return portOf(listener.Addr())
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// serveTLS returns the port of a server for every name, and the file of its CA.
func serveTLS(t *testing.T, seen *record, handler http.HandlerFunc) (port, ca string) {
	authority, err := pki.NewAuthority()
	check(t, err)
	ca = filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(ca, []byte(authority.PEM()), 0o644))
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		seen.add("hello " + hello.ServerName)
		return authority.Issue(hello.ServerName)
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return portOf(server.Listener.Addr()), ca
}

// get returns the body of the page at an address, or else the text of the error.
func get(t *testing.T, address string) string {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address, nil)
	check(t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	if err != nil {
		return fmt.Sprint(err)
	}
	return string(page)
}

// gate is a meeting point for guests. The shell command in line waits until enough of them have run it.
// A guest must be allowed to reach port on the host.
type gate struct{ port, line string }

// serveGate returns a gate that opens when so many guests wait at it.
func serveGate(t *testing.T, guests int64) gate {
	var come atomic.Int64
	open := make(chan struct{})
	port := serveTCP(t, func(net.Conn) {
		if come.Add(1) == guests {
			close(open)
		}
		select {
		case <-open:
		case <-t.Context().Done():
		}
	})
	return gate{port, "{ read </dev/tcp/" + api.HostName + "/" + port + "; true; }"}
}
