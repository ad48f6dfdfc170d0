package network

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/ramet-vm/ramet/api"
)

// maxRules is stated in docs/limits.md.
const maxRules = 1024

// rule matches a name or a range of addresses, on one port or on all.
type rule struct {
	text   string
	name   string // may start with "*."
	prefix netip.Prefix
	port   uint16
}

var namePattern = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$`)

func plainName(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

func parseRule(text string) (r rule, err error) {
	r.text = strings.TrimSpace(text)
	bad := api.Errorf(api.CodeInvalidRequest, "%.200q is not a rule", text).
		WithHint("Write a name, *.name, an IPv4 address or a range such as 10.0.0.0/8, with an optional :port.")
	target := r.text
	if host, port, err := net.SplitHostPort(target); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if target, r.port = host, uint16(number); err != nil || number == 0 {
			return r, bad
		}
	}
	if addr, err := netip.ParseAddr(target); err == nil {
		target = netip.PrefixFrom(addr, addr.BitLen()).String()
	}
	if r.name, _ = idna.ToASCII(plainName(target)); r.name == api.HostName {
		target = netip.PrefixFrom(loopback, 32).String()
	}
	if r.name == "localhost" {
		return r, bad.WithHint("A guest always reaches its own loopback. For the host's, write %s.", api.HostName)
	}
	if r.prefix, err = netip.ParsePrefix(target); err == nil && r.prefix.Addr().Is4() {
		r.name = ""
	} else if len(r.name) > 253 || !namePattern.MatchString(r.name) {
		return r, bad
	}
	return r, nil
}

func matchName(pattern, name string) bool {
	if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
		return strings.HasSuffix(name, suffix)
	}
	return pattern == name && name != ""
}

// target is what a guest asks for. A lookup has only a name, and a connection to
// an address that it did not look up has none.
type target struct {
	name string
	addr netip.AddrPort
}

func (t target) String() string {
	if !t.addr.IsValid() {
		return t.name
	}
	return net.JoinHostPort(cmp.Or(t.name, t.addr.Addr().String()), strconv.Itoa(int(t.addr.Port())))
}

func (r rule) matches(t target) bool {
	return (r.port == 0 || r.port == t.addr.Port()) && (matchName(r.name, t.name) || r.prefix.Contains(t.addr.Addr()))
}

// Policy is the rules of an org or a branch. The zero Policy is open.
type Policy struct {
	mode        api.EgressMode
	allow, deny []rule
}

// Parse returns a policy, and the same rules with their mode filled in.
func Parse(e api.Egress) (p Policy, _ api.Egress, err error) {
	if e.Mode == "" && len(e.Allow) > 0 {
		e.Mode = api.EgressAllowlist
	}
	e.Mode = cmp.Or(e.Mode, api.EgressOpen)
	if p.mode = e.Mode; len(e.Allow)+len(e.Deny) > maxRules {
		return p, e, api.Errorf(api.CodeInvalidRequest, "there are %d rules", len(e.Allow)+len(e.Deny)).WithHint("Use at most %d.", maxRules)
	}
	for i, text := range slices.Concat(e.Allow, e.Deny) {
		r, err := parseRule(text)
		switch {
		case err != nil:
			return p, e, err
		case i < len(e.Allow):
			p.allow = append(p.allow, r)
		default:
			p.deny = append(p.deny, r)
		}
	}
	return p, e, nil
}

// refuses returns why the policy refuses t, or "".
func (p Policy) refuses(t target) string {
	if p.mode == api.EgressNone {
		return "network is off"
	}
	if i := slices.IndexFunc(p.deny, func(r rule) bool { return r.matches(t) }); i >= 0 {
		return "rules deny " + p.deny[i].text
	}
	if p.mode == api.EgressAllowlist && !slices.ContainsFunc(p.allow, func(r rule) bool {
		if !t.addr.IsValid() { // a lookup has no port yet
			r.port = 0
		}
		return r.matches(t)
	}) {
		return "allowlist lacks it"
	}
	return ""
}

// Rules is all that a machine's traffic is subject to.
type Rules struct {
	Org, Branch Policy
	// Reach allows closed addresses. Unless Confined is set, so do the other two.
	Reach     Policy
	Confined  bool
	Secrets   []Secret
	Authority *Authority // not nil if there is a secret
	Offline   bool       // refuses everything, whatever the policies allow
}

func (r *Rules) refuses(t target) string {
	if r.Offline {
		return "a dry run or a probe has no network without --allow-network"
	}
	if why := r.Org.refuses(t); why != "" {
		return "the org's " + why
	}
	if why := r.Branch.refuses(t); why != "" {
		return "the branch's " + why
	}
	return ""
}

// names reports whether a rule allows t by a range of at least bits, or by its
// name if that may count.
func (r *Rules) names(t target, bits int, byName bool) bool {
	opening := r.Reach.allow
	if !r.Confined {
		opening = slices.Concat(opening, r.Org.allow, r.Branch.allow)
	}
	return slices.ContainsFunc(opening, func(r rule) bool {
		return r.matches(t) && (r.name != "" && byName || r.prefix.Bits() >= bits)
	})
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

var (
	// unroutable is what no rule opens.
	unroutable = prefixes("0.0.0.0/8", "224.0.0.0/3")
	// guarded is link-local addresses, and the others at which clouds serve a host's credentials.
	guarded = prefixes("169.254.0.0/16", "192.0.0.0/24", "100.100.100.200/32", "168.63.129.16/32")
	private = prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15")
)

func find(ranges []netip.Prefix, addr netip.Addr) (bits int, found bool) {
	for _, r := range ranges {
		if r.Contains(addr) {
			return r.Bits(), true
		}
	}
	return 0, false
}

// judge returns why a connection is refused, or "". No name opens the host or a
// guarded address, since whoever owns a name chooses where it points.
func (h *Host) judge(r *Rules, t target) string {
	if why := r.refuses(t); why != "" {
		return why
	}
	addr, rule := t.addr.Addr(), "a rule"
	if r.Confined {
		rule = "the operator"
	}
	if _, found := find(unroutable, addr); found || !addr.Is4() {
		return "it is no IPv4 address of a single host"
	}
	if (addr.IsLoopback() || h.Owns(addr)) && !r.names(t, 32, false) {
		return "the host is closed unless " + rule + " allows its address, or " + api.HostName
	}
	if bits, found := find(guarded, addr); found && !r.names(t, bits, false) {
		return "link-local and metadata addresses are closed unless " + rule + " allows them"
	}
	if bits, found := find(private, addr); found && !h.OpenPrivate && !r.names(t, bits, true) {
		return "private ranges are closed unless " + rule + " allows them"
	}
	return ""
}
