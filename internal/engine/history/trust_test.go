package history

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestAFolderThatCameOnlyForTheHostsCertificatesIsLeftOut(t *testing.T) {
	for added, want := range map[string]string{
		"/etc/ca-certificates /etc/ca-certificates/update.d /etc/mine /etc/ssl /etc/ssl/certs": "/etc/mine",
		"/etc/ssl /etc/ssl/certs /etc/ssl/private":                                             "/etc/ssl /etc/ssl/private",
	} {
		var changes []api.FileChange
		for path := range strings.FieldsSeq(added) {
			changes = append(changes, api.FileChange{Path: path, Change: api.ChangeAdded, After: &api.File{Type: api.FileFolder}})
		}
		var kept []string
		for _, c := range dropTrustFolders(changes) {
			kept = append(kept, c.Path)
		}
		if got := strings.Join(kept, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
