// Package network is a guest's way out: a user-mode stack for each VM, which
// ends its connections and makes the allowed ones again from the host.
package network

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"slices"
	"time"
)

// Host is how all stacks reach the outside.
type Host struct {
	// Dial returns a connection that has CloseWrite, if it is TCP.
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	Resolver *net.Resolver
	// Owns reports whether an address is one of the host's.
	Owns        func(netip.Addr) bool
	Roots       *x509.CertPool // for the servers that get secrets; nil for the system's
	OpenPrivate bool
}

// NewHost returns this host. Unless nameServer is valid, it resolves names as
// its own programs do.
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

// isOwn says yes when it cannot tell.
func isOwn(addr netip.Addr) bool {
	own, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(own, func(a net.Addr) bool {
		subnet, ok := a.(*net.IPNet)
		return ok && subnet.IP.Equal(addr.AsSlice())
	})
}
