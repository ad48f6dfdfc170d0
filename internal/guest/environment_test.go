package guest

import (
	"slices"
	"testing"

	"github.com/moby/sys/user"
)

func TestAnAccountsOwnGroupIsAmongItsGroupsOnce(t *testing.T) {
	for _, others := range [][]int{{20}, {7, 20}} {
		if got := credential(&user.ExecUser{Gid: 7, Sgids: others}).Groups; !slices.Equal(got, []uint32{7, 20}) {
			t.Errorf("an account of group 7 that is listed in %v has the groups %v", others, got)
		}
	}
}

func TestPipKeepsItsOwnSettingsWithoutAPrivateCA(t *testing.T) {
	want := []string{"SSL_CERT_FILE=ours", "NODE_EXTRA_CA_CERTS=ours", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=ours"}
	if got := withBundleVariables(nil, "ours", false); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoBundleVariableOverridesTheUsers(t *testing.T) {
	for given, want := range map[string]string{"PIP_CERT=mine": "", "REQUESTS_CA_BUNDLE=mine": "mine", "LANG=C": "ours"} {
		env := withBundleVariables([]string{given}, "ours", true)
		if got, _ := getenv(env, "REQUESTS_CA_BUNDLE"); got != want {
			t.Errorf("with %s, REQUESTS_CA_BUNDLE is %q, want %q", given, got, want)
		}
		if !slices.Contains(env, given) || !slices.Contains(env, "NODE_EXTRA_CA_CERTS=ours") {
			t.Errorf("with %s, the variables are %q", given, env)
		}
	}
}
