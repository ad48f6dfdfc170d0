package network

import (
	"context"
	"crypto/sha256"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// namesPerAddress is how many of the names that resolved to an address are remembered.
const namesPerAddress = 16

// resolverPatience is how long a lookup waits for the host's resolver if the proxy can be asked instead.
// Behind a proxy, the resolver may never answer for a name outside, and a guest gives up after 5 seconds.
const resolverPatience = 3 * time.Second

// standIns holds the addresses that are made up for names that only the host's proxy can find. The
// range is reserved, so no real server is in it.
var standIns = netip.MustParsePrefix("240.0.0.0/8")

// standInFor returns the made-up address of a name, which is the same on every host.
func standInFor(name string) netip.Addr {
	sum := sha256.Sum256([]byte(name))
	return netip.AddrFrom4([4]byte{standIns.Addr().As4()[0], sum[0], sum[1], sum[2]})
}

// localDomains hold names that mean something else on each machine, such as its cloud's metadata.
var localDomains = []string{"localhost", "localdomain", "local", "internal"}

// mayStandIn reports whether the host's proxy may be asked for a name that the host cannot resolve.
func (h *Host) mayStandIn(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	if !isName(name) || dot < 0 || slices.Contains(localDomains, name[dot+1:]) {
		return false
	}
	t := target{name: name, addr: netip.AddrPortFrom(standInFor(name), httpsPort), standIn: true}
	return h.proxyFor("https", t) != nil || h.proxyFor("http", t) != nil
}

// resolved is the result of a lookup.
type resolved struct {
	// name is the full name that was found.
	name  string
	addrs []netip.Addr
	// standIn means that the only address is made up.
	standIn bool
}

// resolve returns a name's addresses as the host sees them, if the rules allow the lookup.
func (h *Host) resolve(ctx context.Context, rules *Rules, name string) (found resolved, err error) {
	if name == api.HostName {
		return resolved{name: name, addrs: []netip.Addr{loopback}}, nil
	}
	hasFallback := h.mayStandIn(name) && rules.refusal(target{name: name}) == ""
	if hasFallback {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, resolverPatience)
		defer cancel()
	}
	found.name, err = h.search(rules, name, func(full string) (err error) {
		// A final dot keeps the resolver from searching on its own, but also from finding a single word
		// in the hosts file. So a word gets no dot, unless the resolver's search could find a denied name.
		if strings.Contains(full, ".") || slices.ContainsFunc(h.fullNames(name), rules.denies) {
			full += "."
		}
		found.addrs, err = h.Resolver.LookupNetIP(ctx, "ip4", full)
		return err
	})
	if err != nil && hasFallback {
		return resolved{name: name, addrs: []netip.Addr{standInFor(name)}, standIn: true}, nil
	}
	return found, err
}

func isNotFound(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}

// Lookup returns the addresses that the guest would get for a name. The stack remembers the name
// for each address, so that rules about names can apply to the connections that follow.
func (s *Stack) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	name = plainName(name)
	found, err := s.host.resolve(ctx, s.rules.Load(), name)
	if err != nil {
		s.noteFailedLookup(err)
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, addr := range found.addrs {
		addr = addr.Unmap()
		if addr == loopback {
			// The guest has a loopback of its own, and reaches the host's at hostAddr.
			addr = hostAddr
		}
		found.addrs[i] = addr
		s.rememberNameLocked(addr, name)
		s.rememberNameLocked(addr, found.name)
	}
	return found.addrs, nil
}

// noteFailedLookup records a refusal, if that is what err is.
func (s *Stack) noteFailedLookup(err error) {
	refusal, ok := asRefusedName(err)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &connection{protocol: "dns", target: target{name: refusal.name}, tallies: s.runningTalliesLocked()}
	c.refusal = refusal.reason
	c.addToTalliesLocked()
	// apt asks for a service record of each server, and does without it. That is not worth a message.
	if server := servicePrefix.ReplaceAllString(refusal.name, ""); s.rules.Load().refusal(target{name: server}) != "" {
		s.listRefusalLocked(refusal.name, refusal.reason)
	}
}

var servicePrefix = regexp.MustCompile(`^_https?\._tcp\.`)

// rememberNameLocked makes name the newest of the names of an address.
func (s *Stack) rememberNameLocked(addr netip.Addr, name string) {
	earlier, _ := s.names.Get(addr)
	others := slices.DeleteFunc(slices.Clone(earlier), func(other string) bool { return other == name })
	names := append([]string{name}, others...)
	s.names.Add(addr, names[:min(len(names), namesPerAddress)])
}
