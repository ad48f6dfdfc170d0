package guest

import (
	"slices"
	"testing"
)

func TestNoBundleVariableOverridesTheUsers(t *testing.T) {
	for given, want := range map[string]string{"PIP_CERT=mine": "", "REQUESTS_CA_BUNDLE=mine": "mine", "LANG=C": "ours"} {
		env := withBundleVariables([]string{given}, "ours")
		if got, _ := getenv(env, "REQUESTS_CA_BUNDLE"); got != want {
			t.Errorf("with %s, REQUESTS_CA_BUNDLE is %q, want %q", given, got, want)
		}
		if !slices.Contains(env, given) || !slices.Contains(env, "NODE_EXTRA_CA_CERTS=ours") {
			t.Errorf("with %s, the variables are %q", given, env)
		}
	}
}
