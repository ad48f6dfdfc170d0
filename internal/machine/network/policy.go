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
	"github.com/ramet-vm/ramet/internal/pki"
)

// maxRules is the most rules that one policy may have. docs/reference/limits.md states it.
const maxRules = 1024

// rule matches a name or a range of addresses.
type rule struct {
	// text is the rule as the user wrote it.
	text string
	// name may start with "*.". It is empty in a rule for addresses.
	name string
	// prefix is not valid in a rule for a name.
	prefix netip.Prefix
	// port is 0 in a rule for all ports.
	port uint16
}

// maxNameLength is the length of the longest name in the DNS.
const maxNameLength = 253

var namePattern = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$`)

// plainName returns a name in the form in which names are compared: in lower case, and without a
// final dot.
func plainName(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

// isName reports whether text, in its plain form, is the name of one host. An address is not.
func isName(text string) bool {
	return len(text) <= maxNameLength && namePattern.MatchString(text) && !strings.HasPrefix(text, "*")
}

// parseRule reads one entry of a list of allowed or denied targets.
func parseRule(text string) (r rule, err error) {
	r.text = strings.TrimSpace(text)
	bad := api.Errorf(api.CodeInvalidRequest, "%.200q is not a rule", text).
		WithHint("Write a name, *.name, an IPv4 address or a range such as 10.0.0.0/8, with an optional :port.")
	target := r.text
	if host, port, err := net.SplitHostPort(target); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return r, bad
		}
		target = host
		r.port = uint16(number)
	}
	if addr, err := netip.ParseAddr(target); err == nil {
		target = netip.PrefixFrom(addr, addr.BitLen()).String()
	}
	r.name, _ = idna.ToASCII(plainName(target))
	if r.name == api.HostName {
		// A connection to the host's name is judged by the host's loopback address.
		target = netip.PrefixFrom(loopback, 32).String()
	}
	if r.name == "localhost" {
		return r, bad.WithHint("A guest always reaches its own loopback. For the host's, write %s.", api.HostName)
	}
	if r.prefix, err = netip.ParsePrefix(target); err == nil && r.prefix.Addr().Is4() {
		r.name = ""
	} else if len(r.name) > maxNameLength || !namePattern.MatchString(r.name) {
		return r, bad
	}
	return r, nil
}

// matchName reports whether a name matches a pattern, which may start with "*.". The empty name
// matches nothing.
func matchName(pattern, name string) bool {
	if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
		return strings.HasSuffix(name, suffix)
	}
	return pattern == name && name != ""
}

// target is what a guest asks to reach. The target of a lookup has only a name. The target of a
// connection has an address, and a name too if the guest looked the address up or named the site
// in a TLS hello or a request.
type target struct {
	name string
	addr netip.AddrPort
	// standIn means that the address is made up, because only the host's proxy can find the name.
	standIn bool
	// onwardPort is the port that the guest asked its own proxy at addr for, or 0.
	onwardPort uint16
}

func (t target) String() string {
	if !t.addr.IsValid() {
		return t.name
	}
	return net.JoinHostPort(cmp.Or(t.name, t.addr.Addr().String()), strconv.Itoa(int(t.addr.Port())))
}

func (r rule) matches(t target) bool {
	if r.name != "" {
		return matchName(r.name, t.name) && (r.port == 0 || r.port == cmp.Or(t.onwardPort, t.addr.Port()))
	}
	return r.prefix.Contains(t.addr.Addr()) && (r.port == 0 || r.port == t.addr.Port())
}

// Policy is the rules of an org or a branch. The zero Policy is open.
type Policy struct {
	mode        api.EgressMode
	allow, deny []rule
	// hasNames is true if any rule is for a name.
	hasNames bool
}

// Parse checks and compiles rules. It also returns e with its mode filled in: an allowlist if e
// allows anything, and otherwise open.
func Parse(e api.Egress) (p Policy, _ api.Egress, err error) {
	if e.Mode == "" && len(e.Allow) > 0 {
		e.Mode = api.EgressAllowlist
	}
	e.Mode = cmp.Or(e.Mode, api.EgressOpen)
	p.mode = e.Mode
	if count := len(e.Allow) + len(e.Deny); count > maxRules {
		return p, e, api.Errorf(api.CodeInvalidRequest, "there are %d rules", count).WithHint("Use at most %d.", maxRules)
	}
	if p.allow, err = parseRules(e.Allow); err != nil {
		return p, e, err
	}
	p.deny, err = parseRules(e.Deny)
	p.hasNames = slices.ContainsFunc(slices.Concat(p.allow, p.deny), func(r rule) bool { return r.name != "" })
	return p, e, err
}

// parseRules stops at the first text that is not a rule, and returns the rules before it with the
// error.
func parseRules(texts []string) (rules []rule, _ error) {
	for _, text := range texts {
		r, err := parseRule(text)
		if err != nil {
			return rules, err
		}
		rules = append(rules, r)
	}
	return rules, nil
}

// refusal returns why the policy refuses t, or "" if it allows t.
func (p Policy) refusal(t target) string {
	if p.mode == api.EgressNone {
		return "network is off"
	}
	if i := slices.IndexFunc(p.deny, func(r rule) bool { return r.matches(t) }); i >= 0 {
		return "rules deny " + p.deny[i].text
	}
	if p.mode == api.EgressAllowlist && !p.listsAsAllowed(t) {
		return "allowlist lacks it"
	}
	return ""
}

// listsAsAllowed reports whether one of the allow rules matches t.
func (p Policy) listsAsAllowed(t target) bool {
	return slices.ContainsFunc(p.allow, func(r rule) bool {
		if !t.addr.IsValid() {
			// A lookup has no port yet, so a rule for any one port allows it.
			r.port = 0
		}
		return r.matches(t)
	})
}

// Rules is everything that a machine's traffic is subject to. A Rules must not be changed once a
// stack has it.
type Rules struct {
	// Org and Branch must both allow a target.
	Org, Branch Policy
	// Reach is the operator's list of the addresses that are opened though they are closed by
	// default. Only its allow rules count. See Host.judge.
	Reach Policy
	// Confined means that only Reach opens such addresses. Otherwise the allow rules of Org and
	// Branch open them too.
	Confined bool
	Secrets  []Secret
	// Authority signs the certificates that a guest sees for the hosts of secrets.
	Authority *pki.Authority
	// Offline refuses everything, whatever the policies allow.
	Offline bool
}

// dependOnNames reports whether a server's name can change how a connection to it is treated.
func (r *Rules) dependOnNames() bool {
	return len(r.Secrets) > 0 || r.Org.hasNames || r.Branch.hasNames || r.Reach.hasNames
}

// denies reports whether a deny rule matches a name.
func (r *Rules) denies(name string) bool {
	matches := func(r rule) bool { return r.matches(target{name: name}) }
	return slices.ContainsFunc(r.Org.deny, matches) || slices.ContainsFunc(r.Branch.deny, matches)
}

// secretsFor returns the secrets that may be sent to the server with this name.
func (r *Rules) secretsFor(name string) []Secret {
	return slices.DeleteFunc(slices.Clone(r.Secrets), func(s Secret) bool { return !s.goesTo(name) })
}

// refusal returns why the org's or the branch's policy refuses t, or "" if both allow it. A
// connection must pass Host.judge, which checks more.
func (r *Rules) refusal(t target) string {
	if r.Offline {
		return "a dry run or a probe has no network without --allow-network"
	}
	if reason := r.Org.refusal(t); reason != "" {
		return "the org's " + reason
	}
	if reason := r.Branch.refusal(t); reason != "" {
		return "the branch's " + reason
	}
	return ""
}
