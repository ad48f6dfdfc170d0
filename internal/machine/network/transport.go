package network

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// maxServerConnections is how many connections the host opens for the requests in one of the guest's.
const maxServerConnections = 4

// newTransport returns a transport that changes no request, and that still needs a way to dial.
func (h *Host) newTransport() *http.Transport {
	return &http.Transport{
		TLSClientConfig:       &tls.Config{RootCAs: h.Roots},
		TLSHandshakeTimeout:   handshakePatience,
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true,
		MaxConnsPerHost:       maxServerConnections,
	}
}

// Transport returns a transport for the requests that the daemon itself makes for an org. They are
// subject to the same rules as the org's machines, and follow the host's proxy as those do. The
// transport reuses no connection, so each request meets the newest rules.
func (h *Host) Transport(rules func() *Rules) http.RoundTripper { return orgTransport{h, rules} }

type orgTransport struct {
	host  *Host
	rules func() *Rules
}

func (t orgTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	targets, err := t.host.allowedTargets(r.Context(), t.rules(), r.URL)
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	if proxy := t.host.proxyFor(r.URL.Scheme, targets[0]); proxy != nil {
		transport := t.host.newProxyTransport(proxy)
		transport.DisableKeepAlives = true
		return transport.RoundTrip(r)
	}
	transport := t.host.newTransport()
	transport.DisableKeepAlives = true
	transport.DialContext = func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		for _, to := range targets {
			if conn, err = t.host.Dial(ctx, "tcp", to.addr.String()); err == nil {
				break
			}
		}
		return conn, err
	}
	return transport.RoundTrip(r)
}

// allowedTargets returns the addresses of a URL's server that the rules allow. It fails if there is none.
func (h *Host) allowedTargets(ctx context.Context, rules *Rules, u *url.URL) (allowed []target, err error) {
	server := parseSite(u.Host)
	port := cmp.Or(server.port, httpsPort)
	if u.Scheme == "http" {
		port = cmp.Or(server.port, httpPort)
	}
	found, err := h.resolveUnder(ctx, rules, server.name)
	if err != nil {
		return nil, err
	}
	for _, addr := range found.addrs {
		t := target{name: found.name, addr: netip.AddrPortFrom(addr.Unmap(), port), standIn: found.standIn}
		if reason := h.judge(rules, t); reason != "" {
			err = forbidden(t, reason)
		} else if t.standIn && h.proxyFor(u.Scheme, t) == nil {
			err = &net.DNSError{Err: "no such host", Name: t.name, IsNotFound: true}
		} else {
			allowed = append(allowed, t)
		}
	}
	if len(allowed) == 0 {
		return nil, err
	}
	return allowed, nil
}

// resolveUnder returns the addresses of host, which is a name or an address. A name that the rules
// refuse is not looked up.
func (h *Host) resolveUnder(ctx context.Context, rules *Rules, host string) (resolved, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return resolved{addrs: []netip.Addr{addr}}, nil
	}
	found, err := h.resolve(ctx, rules, host)
	if refusal, ok := asRefusedName(err); ok {
		err = forbidden(target{name: refusal.name}, refusal.reason)
	}
	// A rule may be for the name as it was written.
	if rules.refusal(target{name: found.name}) != "" {
		found.name = host
	}
	return found, err
}

func forbidden(t target, reason string) error {
	return api.Errorf(api.CodeForbidden, "refused %s: %s", t, reason)
}
