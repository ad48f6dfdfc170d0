package network

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func policy(t *testing.T, e api.Egress) Policy {
	p, _, err := Parse(e)
	must(t, err)
	return p
}

// attempt has a guest open a TCP connection. It returns the address that the host
// dialed, or else why it refused. Nothing is really dialed.
func attempt(t *testing.T, openPrivate bool, rules Rules, name, to string) string {
	dialed := make(chan string, 1)
	h := &Host{
		OpenPrivate: openPrivate,
		Owns:        func(a netip.Addr) bool { return a.String() == "203.0.113.9" || a.String() == "10.0.0.9" },
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			dialed <- address
			return nil, errors.New("refused")
		},
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)
	must(t, err)
	remote := netip.MustParseAddrPort(to)
	guest := os.NewFile(uintptr(ends[0]), "guest")
	defer guest.Close()
	var state State
	if name != "" {
		state.Names = []resolvedAddress{{remote.Addr(), []string{name}}}
	}
	s := h.Attach(os.NewFile(uintptr(ends[1]), "card"), state, &rules)
	defer s.Close()

	frame := slices.Concat(frameHeader, make([]byte, 40))
	ip := header.IPv4(frame[len(frameHeader):])
	ip.Encode(&header.IPv4Fields{
		TotalLength: 40, TTL: 64, Protocol: 6,
		SrcAddr: tcpip.AddrFrom4(guestproto.GuestIP), DstAddr: tcpip.AddrFrom4(remote.Addr().As4()),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	header.TCP(ip.Payload()).Encode(&header.TCPFields{
		SrcPort: 4000, DstPort: remote.Port(), DataOffset: 20, Flags: header.TCPFlagSyn, WindowSize: 1024,
	})
	_, err = guest.Write(frame)
	must(t, errors.Join(err, guest.SetReadDeadline(time.Now().Add(time.Minute))))
	_, err = guest.Read(frame)
	must(t, err)
	if !header.TCP(ip.Payload()).Flags().Contains(header.TCPFlagRst) {
		t.Fatalf("%s was not reset", to)
	}
	if refusals := s.Refusals(time.Time{}); len(refusals) > 0 && len(dialed) == 0 {
		return refusals[0].Reason
	}
	return "dialed " + <-dialed
}

func TestWhatAGuestCanReach(t *testing.T) {
	open := func(allow ...string) api.Egress { return api.Egress{Mode: api.EgressOpen, Allow: allow} }
	only := func(allow ...string) api.Egress { return api.Egress{Allow: allow} }
	for _, c := range []struct {
		private        bool
		org, branch    api.Egress
		name, to, want string
	}{
		{to: "198.51.100.1:443", want: "dialed 198.51.100.1:443"},
		{to: "10.1.2.3:80", want: "private ranges"},
		{to: "100.64.0.1:80", want: "private ranges"},
		{private: true, to: "10.1.2.3:80", want: "dialed"},
		{branch: open("0.0.0.0/0"), to: "192.168.1.1:80", want: "private ranges"},
		{branch: open("192.168.1.0/24"), to: "192.168.1.1:80", want: "dialed"},
		{branch: only("git.corp.test"), name: "git.corp.test", to: "172.16.0.1:22", want: "dialed"},

		{private: true, to: "169.254.169.254:80", want: "link-local"},
		{private: true, to: "100.100.100.200:80", want: "metadata"},
		{private: true, branch: open("0.0.0.0/0", "rebound.test"), name: "rebound.test", to: "169.254.169.254:80", want: "link-local"},
		{org: open("169.254.169.254:80"), to: "169.254.169.254:80", want: "dialed"},
		{private: true, to: "203.0.113.9:22", want: "the host is closed"},
		{private: true, branch: open("10.0.0.0/8"), to: "10.0.0.9:22", want: "the host is closed"},
		{branch: open("10.0.0.9"), to: "10.0.0.9:22", want: "dialed"},
		{private: true, to: "192.0.0.3:22", want: "the host is closed"},
		{branch: only("rebound.test"), name: "rebound.test", to: "192.0.0.3:22", want: "the host is closed"},
		{branch: only("Host.Ramet.Internal:80"), to: "192.0.0.3:80", want: "dialed 127.0.0.1:80"},
		{branch: open(api.HostName + ":80"), to: "192.0.0.3:22", want: "the host is closed"},
		{private: true, to: "192.0.0.1:80", want: "link-local"},
		{branch: open("0.0.0.1"), to: "0.0.0.1:80", want: "no IPv4 address"},

		{branch: only("*.a.test"), name: "x.y.a.test", to: "198.51.100.1:1", want: "dialed"},
		{branch: only("*.a.test"), name: "nota.test", to: "198.51.100.1:1", want: "branch's allowlist"},
		{branch: only("a.test"), to: "198.51.100.1:1", want: "branch's allowlist"},
		{branch: only(" A.test.:443\r"), name: "a.test", to: "198.51.100.1:443", want: "dialed"},
		{branch: only("a.test:443"), name: "a.test", to: "198.51.100.1:80", want: "branch's allowlist"},
		{org: only("b.test"), branch: only("a.test"), name: "a.test", to: "198.51.100.1:1", want: "org's allowlist"},
		{org: api.Egress{Deny: []string{"198.51.100.0/24"}}, branch: only("a.test"), name: "a.test", to: "198.51.100.1:1", want: "org's rules deny"},
		{branch: api.Egress{Mode: api.EgressNone, Allow: []string{"0.0.0.0/0"}}, to: "198.51.100.1:1", want: "network is off"},
	} {
		rules := Rules{Org: policy(t, c.org), Branch: policy(t, c.branch)}
		if got := attempt(t, c.private, rules, c.name, c.to); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestWhatIsNoRule(t *testing.T) {
	for _, text := range []string{
		"", "*", "https://a.test", "a.test/path", "a.test:0", "a.test:65536",
		"10.0.0.0/33", "10.0.0.256", "::1", "a b", "localhost:80", "a.*.test",
	} {
		if _, _, err := Parse(api.Egress{Deny: []string{text}}); api.CodeOf(err) != api.CodeInvalidRequest {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestWhatTheDaemonReachesForAnOrg(t *testing.T) {
	errDialed := errors.New("dialed")
	h := &Host{
		Owns: func(netip.Addr) bool { return false },
		Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errDialed },
		// Names come from the hosts file alone.
		Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("looked up")
		}},
	}
	opens := func(allow ...string) Policy { return policy(t, api.Egress{Mode: api.EgressOpen, Allow: allow}) }
	for _, c := range []struct {
		rules    Rules
		to, want string
	}{
		{Rules{}, "198.51.100.1:443", "dialed"},
		{Rules{}, "169.254.169.254:80", "link-local"},
		{Rules{}, "[::ffff:169.254.169.254]:80", "link-local"},
		{Rules{}, "[::1]:80", "no IPv4"},
		{Rules{}, "0.0.0.0:80", "no IPv4"},
		{Rules{}, "localhost:80", "the host is closed"},
		{Rules{Org: opens("127.0.0.1:80")}, "localhost:80", "dialed"},
		{Rules{Org: opens("127.0.0.1:80")}, api.HostName + ":81", "the host is closed"},
		{Rules{Org: policy(t, api.Egress{Deny: []string{"a.test"}})}, "A.test.:443", "rules deny"},
		{Rules{Confined: true, Org: opens("10.0.0.0/8")}, "10.1.2.3:80", "unless the operator"},
		{Rules{Confined: true, Reach: opens("10.1.0.0/16")}, "10.1.2.3:80", "dialed"},
		{Rules{Reach: opens("10.1.0.0/16"), Org: policy(t, api.Egress{Mode: api.EgressNone})}, "10.1.2.3:80", "network is off"},
	} {
		transport := h.Transport(func() *Rules { return &c.rules })
		if err := (&guest{T: t}).get(&http.Client{Transport: transport}, "http://"+c.to).err; !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.to, err, c.want)
		}
	}
}
