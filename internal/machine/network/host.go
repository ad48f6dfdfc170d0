// Package network connects a guest to the outside. Each VM has a TCP/IP stack in user mode, which
// ends the guest's connections and makes the allowed ones again from the host.
//
// Start with Stack (stack.go), and follow a connection from Stack.acceptTCP (tcp.go):
//
//   - Host.judge (guard.go) decides it by the rules in policy.go, first by its address and the names
//     that the guest looked up for that (lookup.go).
//   - An inspection (inspect.go) has it judged again under each site that the guest names in it.
//   - A router (router.go) sends it directly, or through the host's proxy.
//   - If a secret goes to the site, the connection is decrypted (intercept.go), and the value is put
//     into its requests (reveal.go).
package network

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Host is how all stacks reach the outside. Tests replace its functions.
type Host struct {
	// Dial connects from the host. A TCP connection that it returns must have a CloseWrite method.
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	Resolver *net.Resolver
	// Owns reports whether an address is one of the host's.
	Owns func(netip.Addr) bool
	// Roots verifies the servers that get secrets, and those that Transport reaches. Nil means the
	// system's roots.
	Roots *x509.CertPool
	// OpenPrivate lets guests reach private address ranges without a rule that allows them.
	OpenPrivate bool
	// Proxy returns the proxy through which the host reaches a URL, or nil if it goes directly. The
	// field is nil if the host has no proxy.
	Proxy func(*url.URL) (*url.URL, error)
	// SearchDomains returns the domains under which the host looks for a short name. It may be nil.
	SearchDomains func() []string
}

// NewHost returns a Host that uses this machine's network, and the proxy that its variables name. It
// resolves names at nameServer, or as the machine's own programs do if nameServer is the zero value.
func NewHost(nameServer netip.AddrPort, openPrivate bool) *Host {
	dialer := &net.Dialer{Timeout: time.Minute}
	h := &Host{Dial: dialer.DialContext, Resolver: net.DefaultResolver, Owns: isOwn, OpenPrivate: openPrivate}
	h.SearchDomains = func() []string { return readSearchDomains("/etc/resolv.conf") }
	if proxies := httpproxy.FromEnvironment(); proxies.HTTPSProxy != "" || proxies.HTTPProxy != "" {
		h.Proxy = proxies.ProxyFunc()
	}
	if nameServer.IsValid() {
		h.Resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, nameServer.String())
		}}
	}
	return h
}

// isOwn reports whether one of the host's interfaces has an address. If it cannot tell, it reports
// true, which keeps the address closed.
func isOwn(addr netip.Addr) bool {
	own, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(own, func(a net.Addr) bool {
		subnet, ok := a.(*net.IPNet)
		return ok && subnet.IP.Equal(addr.AsSlice())
	})
}
