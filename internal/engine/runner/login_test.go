package runner

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func TestAnImagesHomeAndUserHoldOnlyForItsOwnAccount(t *testing.T) {
	const all, shared = "HOME=/app PATH=/opt/bin USER=app", "PATH=/opt/bin"
	for _, tc := range []struct{ imageUser, login, want string }{
		{"app:staff", "app", all},
		{"", "root", all},
		{"app", "root", shared},
		{"", "kim", shared},
	} {
		got := imageEnvForLogin(catalog.Image{User: tc.imageUser, Env: strings.Fields(all)}, tc.login)
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%q in an image of %q gets %q, want %s", tc.login, tc.imageUser, got, tc.want)
		}
	}
}
