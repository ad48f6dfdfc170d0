package history

import (
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/guest/loginpath"
	"github.com/ramet-vm/ramet/internal/guest/netfiles"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// diskImages are small file systems as volumes, whose Root is an index.
type diskImages [][]byte

func (d *diskImages) Page(v store.Volume, page int64) ([]byte, error) {
	return (*d)[v.Root][page*store.PageSize:][:store.PageSize], nil
}

func (d *diskImages) Refs(v store.Volume, first, count int64) (refs []store.Ref, err error) {
	for i := range count {
		page, _ := d.Page(v, first+i)
		refs = append(refs, store.Ref(crc32.ChecksumIEEE(page)))
	}
	return refs, nil
}

// viewOf returns a view whose disk has a copy of a folder.
func (d *diskImages) viewOf(t *testing.T, tree string) *view {
	path := filepath.Join(t.TempDir(), "image")
	pack := exec.CommandContext(t.Context(), "/sbin/mke2fs", "-q", "-t", "ext4", "-T", "ramet", "-O", "^has_journal", "-d", tree, path, "2M")
	pack.Env = []string{"MKE2FS_CONFIG=../../machine/image/recipe/mke2fs.conf"}
	faulttest.Must(t, pack.Run())
	image, err := os.ReadFile(path)
	faulttest.Must(t, err)
	*d = append(*d, image)
	disk, err := ext4.Open(t.Context(), d, store.Volume{Root: store.Ref(len(*d) - 1), Size: int64(len(image))})
	faulttest.Must(t, err)
	return &view{disk: disk}
}

func TestADiffOfTheAgentsFilesInEtcHasOnlyTheUsersEdits(t *testing.T) {
	etc := netfiles.Etc{Root: t.TempDir()}
	write := func(path, content string) { faulttest.Must(t, os.WriteFile(etc.Root+path, []byte(content), 0o644)) }
	faulttest.Must(t, os.MkdirAll(etc.Root+"/etc/profile.d", 0o755))
	write(netfiles.Hostname, "builder\n")
	write(netfiles.Hosts, "203.0.113.9 db\n")
	faulttest.Must(t, os.Symlink("/run/gone", etc.Root+netfiles.ResolvConf))

	var images diskImages
	older := images.viewOf(t, etc.Root)
	wantDiff := func(step, want string) {
		t.Helper()
		newer := images.viewOf(t, etc.Root)
		changes, err := changedFiles(older, newer, "/", new(patcher))
		faulttest.Must(t, err)
		var words []string
		for _, c := range changes {
			// Ramet's files are root's in a guest, but not in a test that another user runs.
			if _, lines, found := strings.Cut(c.Patch, " @@\n"); found || os.Getuid() == 0 {
				words = append(words, strings.Fields(fmt.Sprintln(c.Path, lines))...)
			}
		}
		if got := strings.Join(words, " "); got != want {
			t.Errorf("%s: got %q, want %q", step, got, want)
		}
		older = newer
	}

	faulttest.Must(t, etc.Prepare())
	etc.SetName("br-0123456789abcdef")
	write(loginpath.File, loginpath.Script)
	wantDiff("the first boot", "")
	etc.SetName("br-fedcba9876543210")
	wantDiff("a fork", "")
	write(netfiles.Hostname, "ledger\n")
	write(netfiles.ResolvConf, "nameserver 203.0.113.53\n")
	wantDiff("an edit", "/etc/hostname +ledger /etc/resolv.conf -nameserver 192.0.0.1 +nameserver 203.0.113.53")
	etc.SetName("ledger")
	wantDiff("a fork that has the user's name", "")

	write(netfiles.AdoptedMark, "secret\n")
	wantDiff("a write to the mark", "/etc/.ramet-adopted +secret")
	faulttest.Must(t, os.Remove(etc.Root+netfiles.AdoptedMark))
	wantDiff("the mark's removal", "/etc/.ramet-adopted -secret")
	write(netfiles.ResolvConf, "nameserver 203.0.113.54\n")
	wantDiff("an edit without the mark", "/etc/resolv.conf -nameserver 203.0.113.53 +nameserver 203.0.113.54")
	write(loginpath.File, "evil\n")
	wantDiff("an edit of the script", "/etc/profile.d/00-ramet-path.sh +evil")
}
