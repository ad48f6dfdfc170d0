package ext4

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

func (d *disks) find(t *testing.T, v store.Volume, path string) *Inode {
	t.Helper()
	in := must(must(Open(t.Context(), d, v)).Find(path))
	if in == nil {
		t.Fatalf("there is no %s", path)
	}
	return in
}

func TestEachChildVisitsEveryNameOnce(t *testing.T) {
	d := &disks{}
	v := d.make(t, "mkdir d d/sub; echo 1 >d/a; ln d/a d/b; echo 1 >d/gone; seq 600 | split -l1 -a3 -d - d/part-")
	folder := d.find(t, d.edit(t, v, "rm /d/gone"), "/d")
	var names []string
	children := map[string]*Inode{}
	err := folder.EachChild(func(name string, child *Inode) error {
		names = append(names, name)
		children[name] = child
		return nil
	})
	slices.Sort(names)
	if err != nil || len(names) != 603 || len(children) != 603 || names[0] != "a" || names[602] != "sub" {
		t.Fatalf("got %q, %v", names, err)
	}
	if a, b := children["a"], children["b"]; a.Number != b.Number || a.Links() != 2 || children["part-000"].Links() != 1 {
		t.Errorf("the hard links are the inodes %d and %d, with %d names", a.Number, b.Number, a.Links())
	}

	enough, visits := errors.New("enough"), 0
	err = folder.EachChild(func(string, *Inode) error {
		visits++
		return enough
	})
	if !errors.Is(err, enough) || visits != 1 {
		t.Errorf("got %v after %d visits", err, visits)
	}
}

func TestOpenReadsAFileInPiecesOfAnySize(t *testing.T) {
	d := &disks{}
	v := d.make(t, "touch empty; echo 1 | dd of=holes bs=1 seek=8191 status=none; truncate -s 20001 holes")
	holes := make([]byte, 20001)
	copy(holes[8191:], "1\n")
	for path, want := range map[string][]byte{"/empty": nil, "/holes": holes} {
		if err := iotest.TestReader(must(d.find(t, v, path).Open()), want); err != nil {
			t.Errorf("%s: %.200v", path, err)
		}
		if got := must(io.ReadAll(must(d.find(t, v, path).Open()))); !bytes.Equal(got, want) {
			t.Errorf("%s has %d bytes that differ", path, len(got))
		}
	}
}

func TestDeviceKnowsSmallAndLargeNumbers(t *testing.T) {
	d := &disks{}
	v := d.edit(t, d.make(t, "echo 1 >file; ln -s file link"), "mknod null c 1 3", "mknod disk b 259 60000", "mknod pipe p")
	for path, want := range map[string][2]int64{"/null": {1, 3}, "/disk": {259, 60000}, "/pipe": {}, "/file": {}, "/link": {}} {
		if major, minor := d.find(t, v, path).Device(); [2]int64{major, minor} != want {
			t.Errorf("%s is %d,%d, want %d", path, major, minor, want)
		}
	}
}

func TestAttributesComeFromTheInodeAndFromItsBlock(t *testing.T) {
	d := &disks{}
	large := strings.Repeat("x", 1000)
	v := d.edit(t, d.make(t, "touch none some"),
		"ea_set /some user.a 1", "ea_set /some security.label 22", "ea_set /some trusted.hidden 3", "ea_set /some user.large "+large)
	for path, want := range map[string]map[string]string{
		"/none": {},
		"/some": {"user.a": "1", "security.label": "22", "user.large": large},
	} {
		if got := must(d.find(t, v, path).Attributes()); !maps.Equal(got, want) {
			t.Errorf("%s has %q", path, got)
		}
	}
}

func TestAnAttributeOutsideItsBlockIsUnreadable(t *testing.T) {
	const nameLengthAt, valueOffsetAt, valueSizeAt = 0, 2, 8
	for _, at := range []int{nameLengthAt, valueOffsetAt, valueSizeAt + 3} {
		entry := append([]byte{1, 1}, make([]byte, 30)...)
		entry[at] = 0xff
		if err := readAttributes(map[string]string{}, entry, entry); !errors.Is(err, ErrUnreadable) {
			t.Errorf("with byte %d damaged: got %v", at, err)
		}
	}
}
