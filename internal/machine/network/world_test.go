package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/pki"
)

// sharedAddress is where the world's names lead, unless a test says otherwise.
const sharedAddress = "198.51.100.1"

// world is a host's surroundings. Its dialer leads only to the servers that the test has started.
type world struct {
	*testing.T
	host *Host
	// ca signs the servers' certificates, and the host trusts it.
	ca *pki.Authority

	mu sync.Mutex
	// servers gives the real address, on the loopback, of each address in the world.
	servers map[string]string
	// names gives each name's address.
	names map[string]string
	log   []string
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, ca: newAuthority(t), servers: map[string]string{}, names: map[string]string{}}
	for _, name := range []string{"good.test", "also.good.test", "evil.test"} {
		w.names[name] = sharedAddress
	}
	w.host = &Host{Dial: w.dial, Owns: func(netip.Addr) bool { return false }, Roots: poolOf(w.ca)}
	nameServer := w.serveUDP("", w.answerQuery)
	w.host.Resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", nameServer)
	}}
	return w
}

func newAuthority(t *testing.T) *pki.Authority {
	a, err := pki.NewAuthority()
	must(t, err)
	return a
}

func poolOf(authorities ...*pki.Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, a := range authorities {
		pool.AppendCertsFromPEM([]byte(a.PEM()))
	}
	return pool
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, fmt.Sprintf(format, args...))
}

// saw reports whether a server has noted a line with the text in it.
func (w *world) saw(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.log, func(line string) bool { return strings.Contains(line, text) })
}

func (w *world) place(address string, real net.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.servers[address] = real.String()
}

func (w *world) name(name, address string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.names[name] = address
}

func (w *world) dial(ctx context.Context, network, address string) (net.Conn, error) {
	w.mu.Lock()
	real, found := w.servers[address]
	w.mu.Unlock()
	if !found {
		return nil, errors.New("no route to " + address)
	}
	return new(net.Dialer).DialContext(ctx, network, real)
}

func (w *world) answerQuery(query []byte) []byte {
	var m dns.Message
	_ = m.Unpack(query)
	q := m.Questions[0]
	w.note("lookup %s", q.Name)
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	w.mu.Lock()
	address, found := w.names[plainName(q.Name.String())]
	w.mu.Unlock()
	if found {
		m.Answers = []dns.Resource{{
			Header: dns.ResourceHeader{Name: q.Name, Class: q.Class},
			Body:   &dns.AResource{A: netip.MustParseAddr(address).As4()},
		}}
	} else {
		m.RCode = dns.RCodeNameError
	}
	answer, _ := m.Pack()
	return answer
}

// serveUDP returns the server's real address.
func (w *world) serveUDP(address string, answer func([]byte) []byte) string {
	conn, err := new(net.ListenConfig).ListenPacket(w.Context(), "udp", "127.0.0.1:0")
	must(w.T, err)
	w.Cleanup(func() { _ = conn.Close() })
	w.place(address, conn.LocalAddr())
	go func() {
		for buf := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(answer(buf[:n]), from)
		}
	}()
	return conn.LocalAddr().String()
}

func (w *world) serveTCP(address string, serve func(net.Conn)) {
	listener, err := new(net.ListenConfig).Listen(w.Context(), "tcp", "127.0.0.1:0")
	must(w.T, err)
	w.Cleanup(func() { _ = listener.Close() })
	w.place(address, listener.Addr())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// serveWeb starts a server of HTTP/1 and HTTP/2. If config is nil it has no TLS.
func (w *world) serveWeb(address string, config *tls.Config, handler http.HandlerFunc) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = discardLog
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetHTTP2(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	w.place(address, server.Listener.Addr())
	if config != nil {
		config.NextProtos = []string{"h2", "http/1.1"}
		server.Listener = tls.NewListener(server.Listener, config)
	}
	server.Start()
	w.Cleanup(server.Close)
}

// signedBy returns a server's TLS settings, with a certificate for whatever name is asked for.
func signedBy(a *pki.Authority) *tls.Config {
	return &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return a.Issue(hello.ServerName)
	}}
}

// tellSite is a handler that answers with the site that was asked for.
func (w *world) tellSite(out http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.note("request for %s", r.Host)
	_, _ = fmt.Fprintf(out, "site %s%s", r.Host, body)
}

// guest is a TCP/IP stack at the other end of a Stack's network card.
type guest struct {
	*testing.T
	*Stack
	ip   *stack.Stack
	card *os.File
	// roots holds the world's authority and the org's.
	roots *x509.CertPool
}

func (w *world) boot(rules Rules) *guest {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK, 0)
	must(w.T, err)
	rules.Authority = newAuthority(w.T)
	g := &guest{
		T:     w.T,
		Stack: w.host.Attach(os.NewFile(uintptr(ends[1]), "card"), State{}, &rules),
		card:  os.NewFile(uintptr(ends[0]), "guest"),
		roots: poolOf(w.ca, rules.Authority),
		ip: stack.New(stack.Options{
			NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
			TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
		}),
	}
	link := channel.New(queuedPackets, guestproto.MTU, "")
	_ = g.ip.CreateNIC(1, link)
	own := tcpip.AddrFrom4(guestproto.GuestIP).WithPrefix()
	_ = g.ip.AddProtocolAddress(1, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: own}, stack.AddressProperties{})
	g.ip.SetRouteTable(g.stack.GetRouteTable())
	go func() {
		for p := link.ReadContext(w.Context()); p != nil; p = link.ReadContext(w.Context()) {
			_, _ = g.card.Write(slices.Concat(append([][]byte{frameHeader}, p.AsSlices()...)...))
			p.DecRef()
		}
	}()
	go func() {
		for frame := make([]byte, 1<<16); ; {
			n, err := g.card.Read(frame)
			if err != nil {
				return
			}
			p := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(frame[len(frameHeader):n])})
			link.InjectInbound(ipv4.ProtocolNumber, p)
			p.DecRef()
		}
	}()
	w.Cleanup(func() {
		g.Close()
		_ = g.card.Close()
		g.ip.Destroy()
	})
	return g
}

func (w *world) bootAllowing(allow ...string) *guest {
	return w.boot(Rules{Branch: policy(w.T, api.Egress{Allow: allow})})
}

// patience is how long a guest waits for something that should come at once.
const patience = 20 * time.Second

func (g *guest) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	host, port, _ := net.SplitHostPort(address)
	if net.ParseIP(host) == nil {
		addrs, err := g.Lookup(ctx, host)
		if err != nil {
			return nil, err
		}
		host = addrs[0].String()
	}
	to := netip.MustParseAddrPort(host + ":" + port)
	full := tcpip.FullAddress{Addr: tcpip.AddrFrom4(to.Addr().As4()), Port: to.Port()}
	if network == "udp" {
		conn, err = gonet.DialUDP(g.ip, nil, &full, ipv4.ProtocolNumber)
	} else {
		conn, err = gonet.DialContextTCP(ctx, g.ip, full, ipv4.ProtocolNumber)
	}
	if err != nil {
		return nil, err
	}
	g.Cleanup(func() { _ = conn.Close() })
	return conn, conn.SetDeadline(time.Now().Add(patience))
}

func (g *guest) connect(network, address string) net.Conn {
	g.Helper()
	conn, err := g.dial(g.Context(), network, address)
	must(g.T, err)
	return conn
}

// say sends the parts one by one, ends its writing, and returns all that comes back.
func (g *guest) say(address string, parts ...string) string {
	g.Helper()
	conn := g.connect("tcp", address)
	for _, part := range parts {
		_, _ = io.WriteString(conn, part)
		time.Sleep(time.Millisecond)
	}
	_ = conn.(*gonet.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

// client returns an HTTP client of the guest, which speaks HTTP/1 or HTTP/2.
func (g *guest) client(version int) *http.Client {
	transport := &http.Transport{
		DialContext:        g.dial,
		TLSClientConfig:    &tls.Config{RootCAs: g.roots},
		DisableCompression: true,
		Protocols:          new(http.Protocols),
	}
	transport.Protocols.SetHTTP1(version == 1)
	transport.Protocols.SetHTTP2(version == 2)
	transport.Protocols.SetUnencryptedHTTP2(version == 2)
	return &http.Client{Transport: transport}
}

// reply is a reply with its body read. err is why the request or the reading failed.
type reply struct {
	http.Response
	body string
	err  error
}

// get makes a request with the given headers, each written as "Name: value".
func (g *guest) get(client *http.Client, url string, headers ...string) reply {
	req, err := http.NewRequestWithContext(g.Context(), http.MethodGet, url, nil)
	must(g.T, err)
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	req.Host = req.Header.Get("Host")
	resp, err := client.Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{*resp, string(body), err}
}

// refused returns the guest's refusals as text.
func (g *guest) refused() (text string) {
	var lines []string
	for _, r := range g.Refusals(time.Time{}) {
		lines = append(lines, r.Target+": "+r.Reason)
	}
	return strings.Join(lines, "\n")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func has(t *testing.T, what, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%s: %.300q lacks %q", what, text, want)
	}
}

func lacks(t *testing.T, what, text, unwanted string) {
	t.Helper()
	if strings.Contains(text, unwanted) {
		t.Errorf("%s: %.300q has %q", what, text, unwanted)
	}
}
