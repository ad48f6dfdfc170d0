package e2b

import (
	"net/netip"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// allAddresses is the rule with which E2B denies all outgoing traffic.
const allAddresses = "0.0.0.0/0"

// network is E2B's form of a sandbox's network settings, in requests and in replies.
type network struct {
	AllowOut           []string `json:"allowOut,omitempty"`
	DenyOut            []string `json:"denyOut,omitempty"`
	AllowPublicTraffic *bool    `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost    string   `json:"maskRequestHost,omitempty"`

	// The remaining fields are read only so that a request for their features can be refused.
	ExposeLocalhostPorts *bool          `json:"exposeLocalhostPorts,omitempty"`
	DNSServers           []any          `json:"dnsServers,omitempty"`
	HTTPSPorts           []any          `json:"httpsPorts,omitempty"`
	EgressProxy          any            `json:"egressProxy,omitempty"`
	Rules                map[string]any `json:"rules,omitempty"`
}

// withoutIPv6 returns the rules that are not for IPv6 addresses, which no guest can reach.
func withoutIPv6(rules []string) []string {
	return slices.DeleteFunc(slices.Clone(rules), func(rule string) bool {
		// A rule that does not parse gives a zero value, which is not IPv6.
		prefix, _ := netip.ParsePrefix(rule)
		address, _ := netip.ParseAddr(rule)
		return prefix.Addr().Is6() || address.Is6()
	})
}

// egress translates the settings, and the request's allow_internet_access, into a branch's rules.
// It returns nil if they say nothing about outgoing traffic.
func (n network) egress(internet *bool) (*api.Egress, error) {
	err := refuseFeatures(map[string]bool{
		"hiding loopback ports":      isFalse(n.ExposeLocalhostPorts),
		"a choice of DNS servers":    len(n.DNSServers) > 0,
		"HTTPS ports":                len(n.HTTPSPorts) > 0,
		"an egress proxy":            n.EgressProxy != nil,
		"rules that change requests": len(n.Rules) > 0,
	})
	if err != nil {
		return nil, err
	}
	if n.AllowOut == nil && n.DenyOut == nil && !isFalse(internet) {
		return nil, nil
	}
	allow := withoutIPv6(n.AllowOut)
	deny := withoutIPv6(n.DenyOut)
	// Ramet's deny rules win over its allow rules, so "deny all but these" must become an allowlist.
	if isFalse(internet) || slices.Contains(deny, allAddresses) {
		return &api.Egress{Mode: api.EgressAllowlist, Allow: allow}, nil
	}
	return &api.Egress{Mode: api.EgressOpen, Allow: allow, Deny: deny}, nil
}

// describeNetwork is the reverse of egress.
func describeNetwork(rules api.Egress, rec record) network {
	described := network{
		AllowOut:           rules.Allow,
		DenyOut:            rules.Deny,
		AllowPublicTraffic: new(!rec.hasPrivatePorts()),
		MaskRequestHost:    rec.MaskHost,
	}
	if rules.Mode == api.EgressNone || rules.Mode == api.EgressAllowlist {
		described.DenyOut = append(slices.Clone(rules.Deny), allAddresses)
	}
	return described
}
