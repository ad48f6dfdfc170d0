package network

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

func TestShortNamesResolveByTheHostsSearchDomains(t *testing.T) {
	w := newWorld(t)
	w.host.SearchDomains = func() []string { return []string{"lab.test", "corp.test"} }
	w.name("wiki.corp.test", sharedAddress)
	w.name("db.eu.corp.test", sharedAddress)
	w.name("good.test.lab.test", "198.51.100.99")
	w.serveWeb(sharedAddress+":80", nil, w.tellSite)
	for _, c := range []struct {
		rules   api.Egress
		name    string
		refusal string
	}{
		{name: "wiki"},
		{name: "db.eu"},
		{name: "good.test"},
		{rules: api.Egress{Allow: []string{"wiki"}}, name: "wiki"},
		{rules: api.Egress{Allow: []string{"*.corp.test:80"}}, name: "wiki"},
		{api.Egress{Allow: []string{"good.test"}}, "wiki", "wiki: the branch's allowlist lacks it"},
		{api.Egress{Deny: []string{"wiki.corp.test"}}, "wiki", "wiki.corp.test: the branch's rules deny wiki.corp.test"},
		{api.Egress{Deny: []string{"wiki"}}, "wiki", "wiki: the branch's rules deny wiki"},
	} {
		g := w.boot(Rules{Branch: policy(t, c.rules)})
		equal(t, fmt.Sprint(c), g.get(g.client(1), "http://"+c.name).body == "site "+c.name, c.refusal == "")
		equal(t, fmt.Sprint(c), g.refused(), c.refusal)
	}
	_, err := w.bootAllowing("good.test").Lookup(t.Context(), "smuggled")
	equal(t, "a refused name reached the resolver", err == nil || w.saw("smuggled"), false)
}

func TestALookupOfAnAllowedNamesServiceFailsQuietly(t *testing.T) {
	w := newWorld(t)
	g := w.bootAllowing("good.test")
	for _, name := range []string{"_http._tcp.good.test", "_http._tcp.evil.test"} {
		_, err := g.records(t.Context(), name, dns.TypeSRV)
		equal(t, name, responseCode(dns.TypeSRV, err), dns.RCodeNameError)
	}
	equal(t, "the resolver was asked", w.saw("lookup"), false)
	equal(t, "the refusals", g.refused(), "_http._tcp.evil.test: the branch's allowlist lacks it")
}

func TestSearchDomainsAreReadAsTheResolverReadsThem(t *testing.T) {
	for text, want := range map[string]string{
		"nameserver 192.0.2.1\n":                   "[]",
		"search a.test. B.test\r\noptions ndots:5": "[a.test b.test]",
		"search a.test\ndomain b.test\n# search c": "[b.test]",
		"search .\n": "[]",
		"search a.test # set by the administrators": "[a.test]",
	} {
		path := filepath.Join(t.TempDir(), "resolv.conf")
		must(t, os.WriteFile(path, []byte(text), 0o600))
		equal(t, text, fmt.Sprint(readSearchDomains(path)), want)
	}
}

func TestOnlyTheGatewayAnswersAPing(t *testing.T) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)
	must(t, err)
	card := os.NewFile(uintptr(ends[0]), "guest")
	defer card.Close()
	defer new(Host).Attach(os.NewFile(uintptr(ends[1]), "card"), State{}, nil).Close()
	frame := slices.Concat(frameHeader, make([]byte, 28))
	ip := header.IPv4(frame[len(frameHeader):])
	for _, to := range [][4]byte{{198, 51, 100, 1}, guestproto.Gateway} {
		ip.Encode(&header.IPv4Fields{
			TotalLength: 28, TTL: 64, Protocol: 1, SrcAddr: tcpip.AddrFrom4(guestproto.GuestIP), DstAddr: tcpip.AddrFrom4(to),
		})
		ip.SetChecksum(^ip.CalculateChecksum())
		ping := header.ICMPv4(ip.Payload())
		ping.SetType(header.ICMPv4Echo)
		ping.SetChecksum(0)
		ping.SetChecksum(^checksum.Checksum(ping, 0))
		_, err = card.Write(frame)
		must(t, err)
	}
	must(t, card.SetReadDeadline(time.Now().Add(patience)))
	_, err = card.Read(frame)
	must(t, err)
	equal(t, "the first answer's sender", address(ip.SourceAddress()), gateway)
	equal(t, "its type", header.ICMPv4(ip.Payload()).Type(), header.ICMPv4EchoReply)
}
