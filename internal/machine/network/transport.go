package network

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Transport makes the daemon's own requests for an org, under the rules that a
// machine of it would be. It keeps no connection, so each request meets the
// newest rules, and it uses no proxy, which would hide the address from them.
func (h *Host) Transport(rules func() *Rules) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return h.dialUnder(ctx, rules(), address)
		},
		TLSClientConfig: &tls.Config{RootCAs: h.Roots}, TLSHandshakeTimeout: time.Minute, DisableKeepAlives: true,
	}
}

func (h *Host) dialUnder(ctx context.Context, rules *Rules, address string) (conn net.Conn, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	var t target
	refusal := func(why string) error { return api.Errorf(api.CodeForbidden, "refused %s: %s", t, why) }
	addrs := []netip.Addr{loopback}
	if addr, err := netip.ParseAddr(host); err == nil {
		addrs[0] = addr
	} else if t.name = plainName(host); t.name != api.HostName {
		if why := rules.refuses(t); why != "" {
			return nil, refusal(why)
		}
		if addrs, err = h.Resolver.LookupNetIP(ctx, "ip4", t.name); err != nil {
			return nil, err
		}
	}
	for _, addr := range addrs {
		t.addr = netip.AddrPortFrom(addr.Unmap(), uint16(port))
		if why := h.judge(rules, t); why != "" {
			err = refusal(why)
		} else if conn, err = h.Dial(ctx, "tcp", t.addr.String()); err == nil {
			break
		}
	}
	return conn, err
}
