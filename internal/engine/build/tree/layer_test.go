package tree

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"testing"
	"time"
)

func TestWhereACopyGoes(t *testing.T) {
	files := NewView(treeOf("f=1,600 g=2 d/,700 d/sub/,750 d/sub/x=3"))
	for _, c := range []struct{ query, to, image, want string }{
		{"f", "/a/b", "", "a/ a/b=1,600"},
		{"f", "/a/b/", "a/", "a/b/ a/b/f=1,600"},
		{"f", "/a", "a/", "a/f=1,600"},
		{"f", "/a", "a=old", "a=1,600"},
		{"[fg]", "/a", "", "a=1,600 a=2"},
		{"d", "/a", "", "a/ a/sub/,750 a/sub/x=3"},
		{"d", "/a", "a/,711,5:5 a/sub/old", "a/sub/,750 a/sub/x=3"},
		{"f", "/a/", "a=old", "error: /a is not a folder in the image"},
		{"f", "/a/", "a/f/", "error: /a/f is a folder in the image, and a file cannot replace it"},
		{"d", "/a/b", "a=old", "error: /a is not a folder"},

		// The symlinks in the destination's own path are followed, and stay inside the image.
		{"f", "/link", "link->real real=old", "real=1,600"},
		{"f", "/bin", "bin->usr/bin usr/bin/", "usr/bin/f=1,600"},
		{"f", "/link/a/", "link->/new", "new/ new/a/ new/a/f=1,600"},
		{"f", "/a/up/", "a/up->../../..", "f=1,600"},
		{"f", "/link/", "link->none/../etc etc/,700", "etc/f=1,600"},

		// Below the destination, a file of one type replaces a file of another.
		{"d", "/", "sub=old", "sub/,750 sub/x=3"},
		{"d", "/", "sub->real real/x/", "sub/,750 sub/x=3"},
		{"d", "/", "sub/x->/real real=old", "sub/,750 sub/x=3"},
		{"d", "/", "sub/x/old", "sub/,750 sub/x=3"},
	} {
		expect(t, c, copied(t, files, paths(c.query), NewView(treeOf(c.image)), Placement{To: c.to}), c.want)
	}
}

func TestACopyKeepsTheSymlinksThatLeadIntoUsr(t *testing.T) {
	image := NewView(treeOf("bin->usr/bin lib->/usr/lib usr/bin/sh usr/lib/"))
	got := copied(t, NewView(treeOf("bin/,700 bin/tool lib/x/y")), paths("."), image, Placement{To: "/"})
	expect(t, "the layer", got, "usr/lib/x/ usr/bin/tool usr/lib/x/y")
}

func TestChownAndChmod(t *testing.T) {
	files := NewView(treeOf("d/f,640,3:4 d/run,4750 d/sub/,700 d/link->f"))
	for _, c := range []struct {
		query, mode string
		owner       *Owner
		want        string
	}{
		{"d", "", nil, "a/b/ a/b/c/ a/b/c/link->f a/b/c/sub/,700 a/b/c/f,640,3:4 a/b/c/run,4750"},
		{"d", "", &Owner{1, 2}, "a/b/,1:2 a/b/c/,1:2 a/b/c/link->f,1:2 a/b/c/sub/,700,1:2 a/b/c/f,640,1:2 a/b/c/run,4750,1:2"},
		{"d", "2770", nil, "a/b/ a/b/c/,2770 a/b/c/link->f a/b/c/sub/,2770 a/b/c/f,2770,3:4 a/b/c/run,2770"},
		{"d", "go+rX", nil, "a/b/ a/b/c/ a/b/c/link->f a/b/c/sub/ a/b/c/f,3:4 a/b/c/run,4755"},
		{"d/f", "0400", &Owner{1, 2}, "a/b/,1:2 a/b/c/,1:2 a/b/c/f,400,1:2"},
	} {
		p := Placement{To: "/a/b/c/", Owner: c.owner, Mode: must(ParseMode(c.mode))}
		expect(t, c, copied(t, files, paths(c.query), NewView(treeOf("a/")), p), c.want)
	}
	for _, mode := range []string{"8", "17777", "rwx", "u+q"} {
		if _, err := ParseMode(mode); err == nil {
			t.Errorf("the mode %s was taken", mode)
		}
	}
}

func TestFindOwner(t *testing.T) {
	image := NewView(treeOf("").write("etc/passwd", "app:x:10:20::/:/bin/sh\n").write("etc/group", "staff:x:50:\n"))
	for text, want := range map[string]string{
		"": "<nil>", "app": "&{10 20}", "app:staff": "&{10 50}", "app:7": "&{10 7}", "10": "&{10 10}", "root": "&{0 0}", "3:root": "&{3 0}",
		"staff":   `the image's /etc/passwd has no user "staff"`,
		"app:app": `the image's /etc/group has no group "app"`,
	} {
		owner, err := image.FindOwner(t.Context(), text)
		got := fmt.Sprint(owner)
		if err != nil {
			got = err.Error()
		}
		expect(t, text, got, want)
	}
	expect(t, "without accounts", fmt.Sprint(must(Empty().FindOwner(t.Context(), "1:root"))), "&{1 0}")
}

func TestHardLinksStayLinkedWithinAFolder(t *testing.T) {
	files := NewView(treeOf("d/b=1 d/a=>d/b d/c=1 outside=2 d/e=>outside"))
	expect(t, "the folder", copied(t, files, paths("d"), Empty(), Placement{To: "/x"}), "x/ x/a=1 x/c=1 x/e=2 x/b=>x/a")
	expect(t, "single files", selected(t, files, paths("d/a d/b")), "a=1 b=1")
}

func gzipped(content string) string {
	var compressed bytes.Buffer
	out := gzip.NewWriter(&compressed)
	must(io.WriteString(out, content))
	must(0, out.Close())
	return compressed.String()
}

func TestAnArchiveIsKnownByItsContentAndUnpackedOnlyIfItIsNamed(t *testing.T) {
	archive := tarOf("a=1")
	for _, c := range []struct {
		name, content, query string
		unpack               bool
		want                 string
	}{
		{"plain", archive, "plain", true, "a=1"},
		{"x.bin", gzipped(archive), "*.bin", true, "a=1"},
		{"x.tar", "text", "x.tar", true, "x.tar=text"},
		{"x.tar", "", "x.tar", true, "x.tar"},
		{"x.gz", gzipped("text"), "x.gz", true, "x.gz=" + gzipped("text")},
		{"x.tar", archive, ".", true, "x.tar=" + archive},
		{"x.tar", archive, "x.tar", false, "x.tar=" + archive},
		{"x.tar", tarOf("a=123")[:513], "x.tar", true, "error: cannot unpack x.tar: unexpected EOF"},
	} {
		files := NewView(treeOf("").write(c.name, c.content))
		expect(t, c.query, copied(t, files, paths(c.query), Empty(), Placement{To: "/", Unpack: c.unpack}), c.want)
	}
}

func TestWhereAnArchivesEntriesGo(t *testing.T) {
	for _, c := range []struct{ entries, image, want string }{
		{"./,700,3:4 ./a/,750,3:4 ./a/b/c=1,4755,3:4", "", "to/a/,750,3:4 to/a/b/ to/a/b/c=1,4755,3:4"},
		{"./a=1 ./b=>./a", "", "to/a=1 to/b=>to/a"},
		{"lib/x", "to/lib->usr/lib to/usr/lib/", "to/usr/lib/x"},

		// The destination is the root for the archive's names and symlinks.
		{"../a /b c=>../a", "", "to/a to/b to/c=>to/a"},
		{"up->.. up/etc/a b=>up/etc/a", "etc/", "to/up->.. to/etc/ to/etc/a to/b=>to/etc/a"},
		{"abs->/etc abs/a", "etc/", "to/abs->/etc to/etc/ to/etc/a"},
		{"up->none/../.. up/a", "", "to/up->none/../.. to/a"},

		{"a=1", "to/a/old", "to/a=1"},
		{"lib/ lib/x", "to/lib->usr/lib to/usr/lib/", "to/lib/ to/lib/x"},
		{"a/link->/b a=1 a/ a/link/x", "", "to/a/ to/a/link->/b to/a=1 to/a/ to/a/link/ to/a/link/x"},
		{"a=1 a/ a/link/x", "to/a/link->/b", "to/a=1 to/a/ to/a/link/ to/a/link/x"},
	} {
		files := NewView(treeOf("").write("x.tar", tarOf(c.entries)))
		expect(t, c, copied(t, files, paths("x.tar"), NewView(treeOf("to/ "+c.image)), Placement{To: "/to", Unpack: true}), c.want)
	}
}

func TestAnArchiveTakesAnOwnerButKeepsItsModes(t *testing.T) {
	files := NewView(treeOf("").write("x.tar", tarOf("a/b,600,3:4")))
	p := Placement{To: "/to", Unpack: true, Owner: &Owner{1, 2}, Mode: must(ParseMode("777"))}
	expect(t, "the layer", copied(t, files, paths("x.tar"), Empty(), p), "to/,1:2 to/a/,1:2 to/a/b,600,1:2")
}

func TestAFileKeepsItsTimeAndItsExtendedAttributes(t *testing.T) {
	const key = attributePrefix + "security.capability"
	h := tar.Header{
		Name: "f", Typeflag: tar.TypeReg, Format: tar.FormatPAX, ModTime: time.Unix(1, 2), PAXRecords: map[string]string{key: "\x00\x01"},
	}
	var archive bytes.Buffer
	must(0, tar.NewWriter(&archive).WriteHeader(&h))
	source := treeOf("f").write("x.tar", archive.String())
	h.Name = "/f"
	source.files[h.Name] = File{Header: h}

	for _, query := range []string{"f", "x.tar"} {
		var layer bytes.Buffer
		files := must(NewView(source).Select(t.Context(), paths(query)))
		must(0, WriteLayer(&layer, Empty(), func(l *Layer) error { return l.Add(t.Context(), files, Placement{To: "/", Unpack: true}) }))
		if got := must(tar.NewReader(&layer).Next()); !got.ModTime.Equal(h.ModTime) || got.PAXRecords[key] != h.PAXRecords[key] {
			t.Errorf("%s: got %+v", query, got)
		}
	}
}
