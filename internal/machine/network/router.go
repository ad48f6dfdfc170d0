package network

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ramet-vm/ramet/internal/machine/network/sniff"
	"github.com/ramet-vm/ramet/internal/relay"
)

// router chooses the route for one of the guest's TCP connections, and dials along it. Behind the host's
// proxy, the route depends on the guest's first message.
type router struct {
	stack *Stack
	c     *connection
	// admitted is the target as it was allowed, before the guest had named any site.
	admitted target
	// route is final once settled is true. Until then it is the route for a protocol such as SSH.
	route   route
	settled bool
	// tunnelRequest is the CONNECT request that the guest sent to its own proxy, or nil.
	tunnelRequest []byte
}

// newRouter returns a router. If direct is true, it has nothing to choose.
func newRouter(s *Stack, c *connection, direct bool) *router {
	r := &router{stack: s, c: c, admitted: c.target, settled: direct}
	r.admitted.name = s.host.fullName(c.target.name, c.lookedUp)
	r.route = route{to: r.admitted}
	if !direct {
		// Many proxies tunnel only to web ports, and the host's own SSH and database clients go directly.
		r.route.proxy = s.host.proxyFor("https", r.admitted)
		r.route.orDirectly = true
	}
	return r
}

// forHello returns the route for a connection that starts with a TLS hello for name.
func (r *router) forHello(name string) route {
	to, _ := r.targetFor(name)
	return route{to: to, proxy: r.stack.host.proxyFor("https", to)}
}

// forRequest returns the route for a connection that starts with a request in plain HTTP. If forwards
// is true, the route's proxy must be given the requests themselves, and not be asked for a tunnel.
func (r *router) forRequest(request *sniff.Request) (_ route, forwards bool) {
	site := parseSite(request.Host)
	to, known := r.targetFor(site.name)
	proxy := r.stack.host.proxyFor("http", to)
	// A proxy sends a request to the site that it names, so that must be where the guest connected to.
	// Nor does a proxy pass on a switch of protocols.
	namesTarget := request.Host == "" || known && cmp.Or(site.port, httpPort) == to.addr.Port()
	switches := request.Upgrade != "" && !ignoredUpgrade.MatchString(request.Upgrade)
	forwards = proxy != nil && namesTarget && request.Destination == "" && !switches
	return route{to: to, proxy: proxy, orDirectly: true}, forwards
}

// targetFor returns the target that the host's proxy is asked for when the guest names a site. That is
// the site only if it is known to be at the address that was judged. Otherwise a guest could name any
// site, and the proxy would take it there.
func (r *router) targetFor(name string) (_ target, known bool) {
	t := r.admitted
	if slices.Contains(r.c.lookedUp, name) {
		t.name = r.stack.host.fullName(name, r.c.lookedUp)
		return t, true
	}
	return t, !t.standIn && name == t.addr.Addr().String()
}

// settle makes a route final, and reports whether it differs from the one so far.
func (r *router) settle(final route) (changed bool) {
	changed = final != r.route
	r.route = final
	r.settled = true
	return changed
}

// dial makes a new connection to the server, which ends with the guest's connection at the latest. If
// the guest has opened a tunnel through its own proxy, dial opens the same again.
func (r *router) dial() (stream, error) {
	server, err := r.stack.host.dial(r.c.life, r.route)
	if err != nil || r.tunnelRequest == nil {
		return server, err
	}
	if err := openTunnel(server, r.tunnelRequest); err != nil {
		relay.Abort(server)
		return nil, err
	}
	return server, nil
}

// fail resets both sides. If the host's proxy is the cause, it tells the user.
func (r *router) fail(cause error) {
	if failure, ok := errors.AsType[proxyError](cause); ok && r.c.life.Err() == nil {
		r.stack.listRefusal(r.route.to.String(), failure.Error())
	}
	r.c.abort()
}
