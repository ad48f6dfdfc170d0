package api

import "slices"

// RefVia returns the ref BRANCH@{COMMIT}. It names the commit, and a machine that starts from it
// takes the branch's settings.
func RefVia(branch, commit string) string { return branch + "@{" + commit + "}" }

// Stricter combines two sets of rules whose modes are filled in, as a branch's are. The result has
// the stricter mode with its allow rules, and the deny rules of both. If the modes are the same, it
// has the allow rules that both have.
func Stricter(a, b Egress) Egress {
	strictness := map[EgressMode]int{EgressOpen: 0, EgressAllowlist: 1, EgressNone: 2}
	if strictness[b.Mode] > strictness[a.Mode] {
		a, b = b, a
	}
	combined := Egress{Mode: a.Mode, Deny: slices.Clone(a.Deny)}
	for _, rule := range a.Allow {
		if a.Mode != b.Mode || slices.Contains(b.Allow, rule) {
			combined.Allow = append(combined.Allow, rule)
		}
	}
	for _, rule := range b.Deny {
		if !slices.Contains(combined.Deny, rule) {
			combined.Deny = append(combined.Deny, rule)
		}
	}
	return combined
}
