package tree

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestWhatPathsAndWildcardsSelect(t *testing.T) {
	files := NewView(treeOf("a.go=1 b.go=2 .hidden c.txt [x] src/m.go src/deep/n.go lib/m.txt"))
	for query, want := range map[string]string{
		"a.go /c.txt":    "a.go=1 c.txt",
		"*.go":           "a.go=1 b.go=2",
		"[ac].* ?hidden": "a.go=1 c.txt .hidden",
		"[[]x]":          "[x]",
		"*/m.*":          "m.txt m.go",
		"**/*.go":        "m.go",
		"src":            "deep/ m.go deep/n.go",
		"s*/":            "deep/ m.go deep/n.go",
		"a.go none*":     "a.go=1",
		"none/*":         "",
		"a.go none":      "error: none does not exist",
		"a.go/b":         "error: /a.go is not a folder",
	} {
		expect(t, query, selected(t, files, paths(query)), want)
	}
	expect(t, "literal", selected(t, files, Query{Paths: []string{"[x]"}, Literal: true}), "[x]")
	expect(t, "literal", selected(t, files, Query{Paths: []string{"*"}, Literal: true}), "error: * does not exist")
}

func TestNoPathOrSymlinkLeavesTheTree(t *testing.T) {
	files := NewView(treeOf(`etc/passwd=ours d/up->../../../etc/passwd d/abs->/etc/passwd root->/ out->../..
		host->/etc/shadow loop->loop`))
	for query, want := range map[string]string{
		"../../etc/passwd":    "passwd=ours",
		"d/up d/abs":          "up=ours abs=ours",
		"root/out/etc/passwd": "passwd=ours",
		"out/e*/p*":           "passwd=ours",
		"d":                   "abs->/etc/passwd up->../../../etc/passwd",
		"host":                "error: host does not exist",
		"h*":                  "",
		"loop":                "error: /loop leads through too many symlinks",
	} {
		expect(t, query, selected(t, files, paths(query)), want)
	}
}

func TestWhatADockerignoreHides(t *testing.T) {
	const all = "a.md b.md link->docs/x.md docs/,700 docs/x.md docs/old/y.md docs/old/z.txt"
	for _, c := range []struct{ patterns, query, want string }{
		{"*.md link docs/old", ".", "docs/,700 docs/x.md"},
		{"**/*.md link", ".", "docs/,700 docs/old/ docs/old/z.txt"},
		{"*.md !b.md", "*.md", "b.md"},
		{"!b.md *.md", "*.md", ""},
		{"* !docs/old/y.md", ".", "docs/,700 docs/old/ docs/old/y.md"},
		{"* !*/x*", "docs", "x.md"},
		{"* !**/*.txt", ".", "docs/,700 docs/old/ docs/old/z.txt"},
		{"* !docs docs/old", ".", "docs/,700 docs/x.md"},
		{"* !docs/none", ".", ""},
		{"docs", "docs/x.md", "error: docs/x.md does not exist"},
		{"docs !docs/none", "docs", "error: docs does not exist"},
		{"docs", "link", "error: link does not exist"},
	} {
		files := must(NewView(treeOf(all)).Excluding("/", strings.Fields(c.patterns)))
		expect(t, c, selected(t, files, paths(c.query)), c.want)
	}
	if _, err := Empty().Excluding("/", []string{"["}); err == nil {
		t.Error("a malformed pattern was taken")
	}
}

func TestOnlyTheFoldersThatAreNeededAreListedAndEachOnce(t *testing.T) {
	for _, c := range []struct {
		patterns, query string
		want            [][]string
	}{
		{"modules", ". src", [][]string{{"/"}, {"/docs", "/src"}, {"/src/sub"}}},
		{"modules docs !src/keep !README*", ".", [][]string{{"/"}, {"/src"}, {"/src/sub"}}},
		{"modules docs src !*.md", ".", [][]string{{"/"}}},
		{"modules docs src !modules/a*/x", ".", [][]string{{"/"}, {"/modules"}, {"/modules/a"}}},
		{"", "src/sub/x", [][]string{{"/"}, {"/src"}, {"/src/sub"}}},
	} {
		source := treeOf("modules/a/x modules/b/x docs/x src/sub/x")
		must(must(NewView(source).Excluding("/", strings.Fields(c.patterns))).Select(t.Context(), paths(c.query)))
		if !slices.EqualFunc(source.listings, c.want, slices.Equal) {
			t.Errorf("%+v: listed %q", c, source.listings)
		}
	}
}

func TestExcludeAndParents(t *testing.T) {
	files := NewView(treeOf("top.md app/,750,1:2 app/a.md app/a.go app/x/b.md app/x/b.go"))
	for _, c := range []struct {
		paths, exclude string
		parents        bool
		want           string
	}{
		{"app", "*.md", false, "x/ a.go x/b.go x/b.md"},
		{"app", "**/*.md !a.md", false, "x/ a.go a.md x/b.go"},
		{"app", "x", false, "a.go a.md"},
		{"app/a.*", "*.md", false, "a.go"},

		{"app/x/b.go top.md", "", true, "app/,750,1:2 app/x/ app/x/b.go top.md"},
		{"./app/x/", "", true, "app/,750,1:2 app/x/ app/x/b.go app/x/b.md"},
		{"app/./x/*.md", "", true, "x/ x/b.md"},
		{"app/x/./", "", true, "b.go b.md"},
		{"**/*.go", "", true, "app/,750,1:2 app/x/ app/a.go app/x/b.go"},
		{"app", "**/*.md app/x", true, "app/,750,1:2 app/a.go"},
		{"app/x", "**/*.md !top.md", true, "app/,750,1:2 app/x/ app/x/b.go"},
		{"app/*.none", "", true, ""},
		{"app/none", "", true, "error: app/none does not exist"},
	} {
		q := Query{Paths: strings.Fields(c.paths), Exclude: strings.Fields(c.exclude), Parents: c.parents}
		expect(t, c, selected(t, files, q), c.want)
	}
}

func TestADigestChangesWithAllThatACopyKeepsButTheTimes(t *testing.T) {
	digestAfter := func(change func(*mapTree)) Digest {
		source := treeOf("d/a=1 d/b=1 d/link->a d/ignored other")
		change(source)
		files := must(NewView(source).Excluding("/", []string{"d/ignored"}))
		return must(must(files.Select(t.Context(), paths("d"))).Digest(t.Context()))
	}
	digestWith := func(word string) Digest { return digestAfter(func(m *mapTree) { m.add(word) }) }
	digestOfEdit := func(edit func(*File)) Digest {
		return digestAfter(func(m *mapTree) {
			file := m.files["/d/a"]
			edit(&file)
			m.files["/d/a"] = file
		})
	}
	original := digestAfter(func(*mapTree) {})

	for word, changes := range map[string]bool{
		"d/a=2": true, "d/a=1,755": true, "d/a=1,1:0": true, "d/link->b": true, "d/new": true, "d/new/": true, "d/b=>d/a": true,
		"d/a=1": false, "other=2": false, "d/ignored=2": false, "elsewhere=>d/a": false,
	} {
		if got := digestWith(word) != original; got != changes {
			t.Errorf("%s changes the digest: %v", word, got)
		}
	}
	if digestOfEdit(func(f *File) { f.PAXRecords = map[string]string{attributePrefix + "user.a": "1"} }) == original {
		t.Error("an extended attribute leaves the digest as it is")
	}
	if digestOfEdit(func(f *File) { f.ModTime = time.Now() }) != original {
		t.Error("a time changes the digest")
	}
}

func TestAFileThatChangesWhileItIsReadFailsTheLayer(t *testing.T) {
	for _, c := range []struct{ query, before, after string }{
		{"d", "old", "new"},
		{"d", "old", "o"},
		{"d/f", "old", "newer"},
		{"d/f", "old", ""},
		{"d/f", tarOf("a=old"), tarOf("a=new")},
		{"d/f", tarOf("a=old"), tarOf("a=old")[:513]},
	} {
		source := treeOf("").write("d/f", c.before)
		files := must(NewView(source).Select(t.Context(), paths(c.query)))
		must(files.Digest(t.Context()))
		source.write("d/f", c.after)
		err := WriteLayer(io.Discard, Empty(), func(l *Layer) error { return l.Add(t.Context(), files, Placement{To: "/", Unpack: true}) })
		if !errors.Is(err, ChangedError("/d/f")) {
			t.Errorf("%s, from %.9q to %.9q: got %v", c.query, c.before, c.after, err)
		}
	}
}

func TestWriteArchiveGivesAFileAsItIsAndAFolderAsATar(t *testing.T) {
	files := NewView(treeOf("d/a=1 d/e/b=2"))
	var file, folder bytes.Buffer
	must(0, must(files.Select(t.Context(), paths("d/a"))).WriteArchive(t.Context(), &file))
	must(0, must(files.Select(t.Context(), paths("d"))).WriteArchive(t.Context(), &folder))
	expect(t, "the file", file.String(), "1")
	expect(t, "the folder", wordsOf(&folder), "e/ a=1 e/b=2")
}

func TestReadFileTakesOnlyASmallRegularFile(t *testing.T) {
	files := NewView(treeOf("d/a=1 link->d/a").write("large", strings.Repeat("x", MaxTextBytes+1)))
	expect(t, "link", string(must(files.ReadFile(t.Context(), "link"))), "1")
	for name, isMissing := range map[string]bool{"none": true, "d": false, "large": false} {
		if _, err := files.ReadFile(t.Context(), name); err == nil || errors.Is(err, fs.ErrNotExist) != isMissing {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
