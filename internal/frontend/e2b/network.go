package e2b

import (
	"net/netip"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

const everywhere = "0.0.0.0/0"

type network struct {
	AllowOut           []string `json:"allowOut,omitempty"`
	DenyOut            []string `json:"denyOut,omitempty"`
	AllowPublicTraffic *bool    `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost    string   `json:"maskRequestHost,omitempty"`

	ExposeLocalhostPorts *bool          `json:"exposeLocalhostPorts,omitempty"`
	DNSServers           []any          `json:"dnsServers,omitempty"`
	HTTPSPorts           []any          `json:"httpsPorts,omitempty"`
	EgressProxy          any            `json:"egressProxy,omitempty"`
	Rules                map[string]any `json:"rules,omitempty"`
}

// withoutIPv6 drops the rules for what no guest can reach.
func withoutIPv6(rules []string) []string {
	return slices.DeleteFunc(slices.Clone(rules), func(rule string) bool {
		prefix, _ := netip.ParsePrefix(rule)
		address, _ := netip.ParseAddr(rule)
		return prefix.Addr().Is6() || address.Is6()
	})
}

// egress returns nil if nothing is said of it.
func (n network) egress(internet *bool) (*api.Egress, error) {
	if err := refuseAsked(map[string]bool{
		"hiding loopback ports": isFalse(n.ExposeLocalhostPorts), "a choice of DNS servers": len(n.DNSServers) > 0,
		"HTTPS ports": len(n.HTTPSPorts) > 0, "an egress proxy": n.EgressProxy != nil, "rules that change requests": len(n.Rules) > 0,
	}); err != nil || n.AllowOut == nil && n.DenyOut == nil && !isFalse(internet) {
		return nil, err
	}
	e := &api.Egress{Mode: api.EgressOpen, Allow: withoutIPv6(n.AllowOut), Deny: withoutIPv6(n.DenyOut)}
	if isFalse(internet) || slices.Contains(e.Deny, everywhere) {
		e.Mode, e.Deny = api.EgressAllowlist, nil
	}
	return e, nil
}

func describeNetwork(e api.Egress, n note) network {
	view := network{AllowOut: e.Allow, DenyOut: e.Deny, AllowPublicTraffic: new(n.TrafficToken == ""), MaskRequestHost: n.MaskHost}
	if e.Mode == api.EgressNone || e.Mode == api.EgressAllowlist {
		view.DenyOut = append(slices.Clone(e.Deny), everywhere)
	}
	return view
}
