// Package network connects a guest to the outside. Each VM has a TCP/IP stack in user mode, which
// ends the guest's connections and makes the allowed ones again from the host.
//
// Start with Stack (stack.go), and follow a connection through Stack.acceptTCP (forward.go).
// Host.judge (guard.go) decides every connection, by the rules in policy.go. dns.go answers the
// guest's lookups, and intercept.go puts secrets into its HTTPS requests.
package network

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"slices"
	"time"
)

// Host is how all stacks reach the outside. Tests replace its functions.
type Host struct {
	// Dial connects from the host. A TCP connection that it returns must implement relay.Conn.
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	Resolver *net.Resolver
	// Owns reports whether an address is one of the host's.
	Owns func(netip.Addr) bool
	// Roots verifies the servers that get secrets, and those that Transport reaches. Nil means the
	// system's roots.
	Roots *x509.CertPool
	// OpenPrivate lets guests reach private address ranges without a rule that allows them.
	OpenPrivate bool
}

// NewHost returns a Host that uses this machine's network. It resolves names at nameServer, or as
// the machine's own programs do if nameServer is the zero value.
func NewHost(nameServer netip.AddrPort, openPrivate bool) *Host {
	dialer := &net.Dialer{Timeout: time.Minute}
	h := &Host{Dial: dialer.DialContext, Resolver: net.DefaultResolver, Owns: isOwn, OpenPrivate: openPrivate}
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
