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

// Transport returns a transport for the requests that the daemon itself makes for an org. They are
// subject to the same rules as the org's machines. The transport reuses no connection, so each
// request meets the newest rules. It uses no proxy, which would hide the real address from the
// rules.
func (h *Host) Transport(rules func() *Rules) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return h.dialUnder(ctx, rules(), address)
		},
		TLSClientConfig:     &tls.Config{RootCAs: h.Roots},
		TLSHandshakeTimeout: time.Minute,
		DisableKeepAlives:   true,
	}
}

// dialUnder connects to the first of a server's addresses that the rules allow and that answers.
func (h *Host) dialUnder(ctx context.Context, rules *Rules, address string) (conn net.Conn, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	name, addrs, err := h.resolveUnder(ctx, rules, host)
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		t := target{name: name, addr: netip.AddrPortFrom(addr.Unmap(), uint16(port))}
		if reason := h.judge(rules, t); reason != "" {
			err = forbidden(t, reason)
			continue
		}
		if conn, err = h.Dial(ctx, "tcp", t.addr.String()); err == nil {
			break
		}
	}
	return conn, err
}

// resolveUnder returns the addresses of host, which is a name or an address. name is empty if host
// is an address. A name that the rules refuse is not looked up.
func (h *Host) resolveUnder(ctx context.Context, rules *Rules, host string) (name string, _ []netip.Addr, _ error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return "", []netip.Addr{addr}, nil
	}
	t := target{name: plainName(host)}
	if t.name == api.HostName {
		return t.name, []netip.Addr{loopback}, nil
	}
	if reason := rules.refusal(t); reason != "" {
		return "", nil, forbidden(t, reason)
	}
	addrs, err := h.Resolver.LookupNetIP(ctx, "ip4", t.name)
	return t.name, addrs, err
}

func forbidden(t target, reason string) error {
	return api.Errorf(api.CodeForbidden, "refused %s: %s", t, reason)
}
