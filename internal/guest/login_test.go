package guest

import (
	"os"
	"path/filepath"
	"testing"
)

func TestALoginGetsItsAccountsShellIfThatCanBeUsed(t *testing.T) {
	passwd := filepath.Join(t.TempDir(), "passwd")
	err := os.WriteFile(passwd, []byte(`root:x:0:0::/root:/bin/sh
toor:x:0:0::/root:/bin/cat
web:x:1:1::/:/bin/false
gone:x:2:2::/:/no/such/shell
bare:x:3:3::/:
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		user string
		uid  int
		want login
	}{
		{"", 0, login{"root", "/bin/sh"}},
		{"toor:web", 0, login{"toor", "/bin/cat"}},
		{"1", 1, login{"web", shell()}},
		{"gone", 2, login{"gone", shell()}},
		{"bare", 3, login{"bare", shell()}},
		{"4", 4, login{"", shell()}},
	} {
		if got := findLogin(passwd, tc.user, tc.uid); got != tc.want {
			t.Errorf("%q logs in as %+v, want %+v", tc.user, got, tc.want)
		}
	}
}
