package tree

import (
	"archive/tar"
	"crypto/sha256"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/ext4"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// imageFile gives the pages of a file system's image to package ext4.
type imageFile struct{ *os.File }

func (f imageFile) Page(_ store.Volume, page int64) ([]byte, error) {
	const pageBytes = 4096
	return io.ReadAll(io.NewSectionReader(f, page*pageBytes, pageBytes))
}

func (imageFile) Refs(store.Volume, int64, int64) ([]store.Ref, error) {
	panic("only a comparison needs refs")
}

// diskOf returns the Disk of the files that a shell line writes, after commands of debugfs have changed those.
func diskOf(t *testing.T, line string, commands ...string) *Disk {
	t.Helper()
	files, image := t.TempDir(), filepath.Join(t.TempDir(), "image")
	script := `(cd "$1"; umask 022; ` + line + `)
		/sbin/mke2fs -q -t ext4 -T ramet -O ^has_journal -d "$1" "$2" 256M
		/sbin/debugfs -w -f - "$2"`
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script, "sh", files, image)
	cmd.Env = append(os.Environ(), "MKE2FS_CONFIG=../../../machine/image/recipe/mke2fs.conf")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	f := must(os.Open(image))
	t.Cleanup(func() { _ = f.Close() })
	return must(NewDisk(must(ext4.Open(t.Context(), imageFile{f}, store.Volume{Size: must(f.Stat()).Size()}))))
}

func TestADiskGivesAllThatACopyKeeps(t *testing.T) {
	ctx := t.Context()
	disk := diskOf(t, "mkdir -m 750 d; printf 1 >d/a; ln d/a d/b; ln -s a d/link; touch socket",
		"sif /d/a mode 0104755", "ea_set /d/a user.note text", "mknod null c 1 3", "sif /socket mode 0140644")
	files := NewView(disk)
	q := Query{Paths: []string{"/"}, Exclude: []string{"null"}}
	got := copied(t, files, q, Empty(), Placement{To: "/", Owner: &Owner{}})
	expect(t, "the whole disk", got, "d/,750 d/link->a d/a=1,4755 d/b=>d/a,4755")

	a := must(files.Stat(ctx, "d/link"))
	if a.Uid != os.Getuid() || a.PAXRecords[attributePrefix+"user.note"] != "text" {
		t.Errorf("the file is %+v", a)
	}
	if must(disk.Digests(ctx, []File{a}))[0] != sha256.Sum256([]byte("1")) {
		t.Error("the digest is not that of the content")
	}
	if null := must(files.Stat(ctx, "null")); null.Typeflag != tar.TypeChar || null.Devmajor != 1 || null.Devminor != 3 {
		t.Errorf("the device is %+v", null)
	}
}
