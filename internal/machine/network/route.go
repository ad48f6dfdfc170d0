package network

import (
	"context"
	"errors"
	"net/url"

	"github.com/ramet-vm/ramet/internal/relay"
)

const httpPort, httpsPort = 80, 443

// route is how the host reaches a target that the rules have allowed.
type route struct {
	to target
	// proxy is nil if the route is direct.
	proxy *url.URL
	// orDirectly makes the route direct if the proxy gives no tunnel.
	orDirectly bool
}

// mayUseProxy reports whether any route to t is not direct.
func (h *Host) mayUseProxy(t target) bool {
	return t.standIn || h.proxyFor("https", t) != nil || h.proxyFor("http", t) != nil
}

// proxyFor returns the proxy for a target, or nil. NO_PROXY may exempt the target by its name or by
// its address.
func (h *Host) proxyFor(scheme string, t target) *url.URL {
	if h.Proxy == nil {
		return nil
	}
	ask := func(host string) *url.URL {
		// The only error is that of a CGI program, which must ignore HTTP_PROXY.
		proxy, _ := h.Proxy(&url.URL{Scheme: scheme, Host: host})
		return proxy
	}
	if !t.standIn {
		// To a proxy, these addresses would mean its own machine.
		_, isMetadata := findRange(metadata, t.addr.Addr())
		if isMetadata || t.addr.Addr().IsLoopback() || h.Owns(t.addr.Addr()) || ask(t.addr.String()) == nil {
			return nil
		}
	}
	return ask(t.String())
}

// dial connects along a route. The connection is reset when ctx ends.
func (h *Host) dial(ctx context.Context, r route) (stream, error) {
	if r.proxy == nil && r.to.standIn {
		return nil, proxyError{errors.New("is not set for this protocol, and the host cannot resolve the name")}
	}
	if r.proxy == nil {
		return h.dialAddress(ctx, r.to.addr.String())
	}
	server, err := h.dialThrough(ctx, r.proxy, r.to.String())
	if err != nil && r.orDirectly && !r.to.standIn {
		if direct, directErr := h.dialAddress(ctx, r.to.addr.String()); directErr == nil {
			return direct, nil
		}
	}
	return server, err
}

// dialAddress connects directly. The connection is reset when ctx ends.
func (h *Host) dialAddress(ctx context.Context, address string) (stream, error) {
	conn, err := h.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	server := conn.(stream)
	return watched{server, context.AfterFunc(ctx, func() { relay.Abort(server) })}, nil
}

// watched is a connection that is reset when a context ends, unless it has been closed before.
type watched struct {
	stream
	stopWatching func() bool
}

// SetLinger resets the connection. relay.Abort calls it just before Close.
func (w watched) SetLinger(int) error {
	relay.Abort(w.stream)
	return nil
}

func (w watched) Close() error {
	if !w.stopWatching() {
		// The reset must come before the close, which would end the connection cleanly.
		relay.Abort(w.stream)
	}
	return w.stream.Close()
}
