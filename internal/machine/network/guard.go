package network

import (
	"net/netip"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// These ranges are closed even under an open policy.
var (
	// unroutable holds the addresses that no rule opens.
	unroutable = prefixes("0.0.0.0/8", "224.0.0.0/3")
	// metadata holds the link-local addresses, and the other addresses at which clouds serve a
	// host's credentials.
	metadata = prefixes("169.254.0.0/16", "192.0.0.0/24", "100.100.100.200/32", "168.63.129.16/32")
	// private holds the ranges of local networks.
	private = prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15")
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// findRange returns the prefix length of the first range that holds addr.
func findRange(ranges []netip.Prefix, addr netip.Addr) (bits int, found bool) {
	for _, r := range ranges {
		if r.Contains(addr) {
			return r.Bits(), true
		}
	}
	return 0, false
}

// judge returns why a connection is refused, or "" if it is allowed.
//
// The policies must allow the target. The host itself and the metadata and private ranges must also
// be opened by an allow rule that is no wider than the closed range, so 0.0.0.0/0 opens none of
// them. A rule for a name opens a private address. It never opens the host or a metadata address,
// because whoever owns a name chooses where it points.
func (h *Host) judge(r *Rules, t target) string {
	if reason := r.refusal(t); reason != "" {
		return reason
	}
	if t.standIn {
		// Only the host's proxy knows the real address.
		return ""
	}
	addr := t.addr.Addr()
	opener := "a rule"
	if r.Confined {
		opener = "the operator"
	}
	if _, found := findRange(unroutable, addr); found || !addr.Is4() {
		return "it is no IPv4 address of a single host"
	}
	const singleAddress = 32
	if (addr.IsLoopback() || h.Owns(addr)) && !r.opensByAddress(t, singleAddress) {
		return "the host is closed unless " + opener + " allows its address, or " + api.HostName
	}
	if bits, found := findRange(metadata, addr); found && !r.opensByAddress(t, bits) {
		return "link-local and metadata addresses are closed unless " + opener + " allows them"
	}
	if bits, found := findRange(private, addr); found && !h.OpenPrivate && !r.opensByAddress(t, bits) && !r.opensByName(t) {
		return "private ranges are closed unless " + opener + " allows them"
	}
	return ""
}

// openingRules returns the allow rules that may open a closed address.
func (r *Rules) openingRules() []rule {
	if r.Confined {
		return r.Reach.allow
	}
	return slices.Concat(r.Reach.allow, r.Org.allow, r.Branch.allow)
}

// opensByAddress reports whether an opening rule matches t by a prefix that is at least minBits
// long.
func (r *Rules) opensByAddress(t target, minBits int) bool {
	return slices.ContainsFunc(r.openingRules(), func(r rule) bool { return r.matches(t) && r.prefix.Bits() >= minBits })
}

// opensByName reports whether an opening rule matches t by its name.
func (r *Rules) opensByName(t target) bool {
	return slices.ContainsFunc(r.openingRules(), func(r rule) bool { return r.matches(t) && r.name != "" })
}
