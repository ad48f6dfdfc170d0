package survey

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheNamesAtAPathAreSurveyed(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"/a/b/f", "/a/b/mount/f", "/a/other", "/ab"} {
		write(t, root+name, nil)
	}
	table := mountTable{points: map[string]bool{root: true, root + "/a/b/mount": true}, inMemory: []string{root}}
	for within, want := range map[string]string{
		"/": "/a /a/b /a/b/f /a/other /ab", root + "/a/b": "/a /a/b /a/b/f", root + "/ab/x": "/ab", root + "/none": "", "/elsewhere": "",
	} {
		files, err := findMemoryFiles(table, within)
		var names []string
		for _, f := range files {
			names = append(names, strings.TrimPrefix(f.Path, root))
		}
		if got := strings.Join(names, " "); got != want || err != nil {
			t.Errorf("within %s: got %q, %v", within, got, err)
		}
	}
}

func TestADigestFollowsTheContentAndNotTheHoles(t *testing.T) {
	dense, sparse := t.TempDir()+"/dense", t.TempDir()+"/sparse"
	data := make([]byte, 5*digestBlock)
	copy(data, "first")
	write(t, dense, data)
	write(t, sparse, data[:digestBlock])
	if err := os.Truncate(sparse, int64(len(data))); err != nil {
		t.Fatal(err)
	}
	var inMemory digest
	inMemory.add(0, data)
	if digestOfFile(dense) != inMemory.value() || digestOfFile(sparse) != inMemory.value() {
		t.Errorf("one content has the digests %x, %x and %x", digestOfFile(dense), digestOfFile(sparse), inMemory.value())
	}
	write(t, dense, append(data[digestBlock:], data[:digestBlock]...))
	if digestOfFile(dense) == inMemory.value() {
		t.Error("content that moved has the same digest")
	}
}

func TestMountPointsAreUnescaped(t *testing.T) {
	if got := unescape("/a\\040b\\134\xff\\"); got != "/a b\\\xff\\" {
		t.Errorf("got %q", got)
	}
}
