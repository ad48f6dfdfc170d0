package ramet

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/ramet-vm/ramet/internal/sparse/sparsetar"
)

func archiveOf(t *testing.T, headers ...tar.Header) *sparsetar.Reader {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, h := range headers {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
	}
	return sparsetar.NewReader(&data)
}

func TestAGuestCannotWriteOutsideADownload(t *testing.T) {
	top := tar.Header{Typeflag: tar.TypeDir, Name: "t", Mode: 0o755}
	file := func(name string) tar.Header { return tar.Header{Name: name, Mode: 0o4777} }
	link := func(kind byte, name, to string) tar.Header {
		return tar.Header{Typeflag: kind, Name: name, Linkname: to}
	}
	for name, tree := range map[string]func(outside string) []tar.Header{
		"dots":             func(string) []tar.Header { return []tar.Header{top, file("t/../victim")} },
		"a sibling":        func(string) []tar.Header { return []tar.Header{top, file("victim")} },
		"an absolute name": func(d string) []tar.Header { return []tar.Header{top, file(d + "/victim")} },
		"through a link": func(d string) []tar.Header {
			return []tar.Header{top, link(tar.TypeSymlink, "t/l", d), file("t/l/victim")}
		},
		"through a link up": func(string) []tar.Header {
			return []tar.Header{top, link(tar.TypeSymlink, "t/l", ".."), file("t/l/new")}
		},
		"onto a link": func(string) []tar.Header {
			return []tar.Header{top, link(tar.TypeSymlink, "t/l", "../victim"), file("t/l")}
		},
		"a hard link": func(string) []tar.Header {
			return []tar.Header{top, link(tar.TypeLink, "t/l", "t/../victim"), file("t/l")}
		},
		"a link at the top": func(string) []tar.Header { return []tar.Header{link(tar.TypeSymlink, "t", "."), file("t/victim")} },
		"a hard link there": func(string) []tar.Header { return []tar.Header{link(tar.TypeLink, "t", "victim")} },
		"more than a file":  func(string) []tar.Header { return []tar.Header{file("victim"), file("victim")} },
		"a folder on a link": func(string) []tar.Header {
			return []tar.Header{top, link(tar.TypeSymlink, "t/l", ".."), {Typeflag: tar.TypeDir, Name: "t/l", Mode: 0o777}}
		},
	} {
		dir := t.TempDir()
		victim := filepath.Join(dir, "victim")
		if err := errors.Join(os.WriteFile(victim, []byte("mine"), 0o600), os.Chmod(dir, 0o700)); err != nil {
			t.Fatal(err)
		}
		// Some of the archives are harmless, and unpack without an error.
		_ = unpack(archiveOf(t, tree(dir)...), filepath.Join(dir, "copy"), false)
		content, _ := os.ReadFile(victim)
		_ = filepath.Walk(dir, func(path string, info fs.FileInfo, _ error) error {
			inside, _ := filepath.Rel(filepath.Join(dir, "copy"), path)
			outside := !filepath.IsLocal(inside)
			createdOutside := outside && path != dir && path != victim
			openedUp := outside && info.Mode().Perm()&0o077 != 0
			setuid := info.Mode()&fs.ModeSetuid != 0
			linkedToVictim := !outside && info.Mode().IsRegular() && info.Size() == int64(len("mine"))
			if createdOutside || openedUp || setuid || linkedToVictim || string(content) != "mine" {
				t.Errorf("%s: %s is %v, and the victim holds %q", name, path, info.Mode(), content)
			}
			return nil
		})
	}
}

// A link that an earlier download left must not lead a later one out.
func TestADownloadDoesNotFollowALinkInItsPlace(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	target := filepath.Join(dir, "copy")
	if err := unpack(archiveOf(t, tar.Header{Typeflag: tar.TypeSymlink, Name: "t", Linkname: outside}), target, false); err != nil {
		t.Fatal(err)
	}
	err := unpack(archiveOf(t, tar.Header{Typeflag: tar.TypeDir, Name: "t"}, tar.Header{Name: "t/new"}), target, false)
	if names, _ := os.ReadDir(outside); err == nil || len(names) > 0 {
		t.Errorf("wrote %v outside: %v", names, err)
	}
}
