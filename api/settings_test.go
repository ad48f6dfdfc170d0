package api

import (
	"reflect"
	"strings"
	"testing"
)

func TestStricterRules(t *testing.T) {
	rules := func(mode EgressMode, allow, deny string) (e Egress) {
		e.Mode = mode
		e.Allow = append(e.Allow, strings.Fields(allow)...)
		e.Deny = append(e.Deny, strings.Fields(deny)...)
		return e
	}
	for _, c := range []struct{ a, b, want Egress }{
		{rules(EgressOpen, "", ""), rules(EgressNone, "", ""), rules(EgressNone, "", "")},
		{rules(EgressAllowlist, "a", ""), rules(EgressNone, "", ""), rules(EgressNone, "", "")},
		{rules(EgressOpen, HostName, "x"), rules(EgressAllowlist, "a", "x"), rules(EgressAllowlist, "a", "x")},
		{rules(EgressAllowlist, "a b", ""), rules(EgressAllowlist, "b c", "x"), rules(EgressAllowlist, "b", "x")},
		{rules(EgressAllowlist, "a", ""), rules(EgressAllowlist, "b", ""), rules(EgressAllowlist, "", "")},
		{rules(EgressOpen, HostName, ""), rules(EgressOpen, "", "x"), rules(EgressOpen, "", "x")},
	} {
		for _, got := range []Egress{Stricter(c.a, c.b), Stricter(c.b, c.a)} {
			if !reflect.DeepEqual(got, c.want) {
				t.Errorf("%v and %v: got %v, want %v", c.a, c.b, got, c.want)
			}
		}
	}
}
