package ext4

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// disks are image files as volumes, whose Root is an index.
type disks struct {
	files   []*os.File
	damage  map[int64][]byte // pages that the last has in place of its own
	touched []int64          // the pages that were read
}

func (d *disks) page(v store.Volume, page int64) []byte {
	if damaged := d.damage[page]; damaged != nil && int(v.Root) == len(d.files)-1 {
		return damaged
	}
	return must(io.ReadAll(io.NewSectionReader(d.files[v.Root], page*blockSize, blockSize)))[:blockSize:blockSize]
}

func (d *disks) Page(v store.Volume, page int64) ([]byte, error) {
	d.touched = append(d.touched, page)
	return d.page(v, page), nil
}

var seed = maphash.MakeSeed()

func (d *disks) Refs(v store.Volume, first, count int64) (refs []store.Ref, err error) {
	for i := range count {
		refs = append(refs, store.Ref(maphash.Bytes(seed, d.page(v, first+i))))
	}
	return refs, nil
}

func command(t testing.TB, stdin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env, cmd.Stdin = []string{"MKE2FS_CONFIG=../../machine/image/recipe/mke2fs.conf"}, strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", args, err, out)
	}
}

func (d *disks) add(t testing.TB, path string) store.Volume {
	f := must(os.Open(path))
	t.Cleanup(func() { _ = f.Close() })
	d.files = append(d.files, f)
	return store.Volume{Root: store.Ref(len(d.files) - 1), Size: must(f.Stat()).Size()}
}

// make stores the tree that a shell line writes.
func (d *disks) make(t testing.TB, line string) store.Volume {
	tree, image := t.TempDir(), filepath.Join(t.TempDir(), "image")
	command(t, "", "sh", "-ec", "cd "+tree+"; "+line)
	command(t, "", "/sbin/mke2fs", "-q", "-t", "ext4", "-T", "ramet", "-O", "^has_journal", "-d", tree, image, "256M")
	return d.add(t, image)
}

// edit stores a copy that debugfs has changed.
func (d *disks) edit(t testing.TB, v store.Volume, commands ...string) store.Volume {
	image := filepath.Join(t.TempDir(), "image")
	command(t, "", "cp", "--sparse=always", d.files[v.Root].Name(), image)
	command(t, strings.Join(commands, "\n"), "/sbin/debugfs", "-w", "-f", "-", image)
	return d.add(t, image)
}

// compare gives each change as -path, +path or the path alone.
func (d *disks) compare(ctx context.Context, a, b store.Volume, within string) (string, error) {
	var found []string
	c := Comparison{Within: within, Report: func(path string, before, after *Inode) (err error) {
		found = append(found, map[bool]string{true: "+"}[before == nil]+map[bool]string{true: "-"}[after == nil]+path)
		if after != nil {
			_, err = after.Read(1 << 16)
			_, otherErr := after.Target()
			err = errors.Join(err, otherErr)
		}
		return err
	}}
	var err, otherErr error
	c.Older, err = Open(ctx, d, a)
	c.Newer, otherErr = Open(ctx, d, b)
	if err = errors.Join(err, otherErr); err == nil {
		err = c.Run()
	}
	return strings.Join(found, " "), err
}

const smallTree = `mkdir -p d/e; echo 1 >same; echo 1 >d/e/f; ln -s same short; ln -s $(seq -s/ 40) long
	for at in 1 3 5 7 9 11; do echo $at | dd of=sparse bs=1M seek=$at status=none; done`

func TestUnrelatedFileSystemsAreComparedByContent(t *testing.T) {
	d := &disks{}
	a := d.make(t, smallTree)
	b := d.make(t, "echo first >a; "+smallTree+"; echo 2 >d/e/f; rm short; ln -sfn $(seq -s. 40) long; printf x | dd of=sparse bs=1M seek=2 conv=notrunc status=none")
	for within, want := range map[string]string{"/": "+/a /d/e/f /long -/short /sparse", "/d": "/d/e/f", "/s": "", "/short": "-/short"} {
		if got := must(d.compare(t.Context(), a, b, within)); got != want {
			t.Errorf("within %s: got %q, want %q", within, got, want)
		}
	}
	sparse := must(must(must(Open(t.Context(), d, b)).Root()).Child("sparse"))
	if got := strings.ReplaceAll(string(must(sparse.Read(1<<30))), "\x00", ""); got != "1\nx3\n5\n7\n9\n11\n" {
		t.Errorf("the sparse file holds %q", got)
	}
}

func TestTheReadsFollowTheChangeAndNotTheTree(t *testing.T) {
	var reads []int
	for _, folders := range []int{10, 100} {
		d := &disks{}
		a := d.make(t, fmt.Sprintf("for d in $(seq %d); do mkdir $d; seq 100 | split -l1 -d - $d/; done", folders))
		b := d.edit(t, a, "sif /7/50 mode 0100600", "sif /3/50 mtime 20010101", "sif /5/50 atime 20010101")
		if got := must(d.compare(t.Context(), a, b, "/")); got != "/7/50" {
			t.Errorf("got %q", got)
		}
		reads = append(reads, len(d.touched))
	}
	if reads[1] > 2*reads[0] {
		t.Errorf("a tree of 10 times the size takes %d reads, against %d", reads[1], reads[0])
	}
}

func TestWhatNoKernelWouldWriteIsRefused(t *testing.T) {
	d := &disks{}
	a := d.make(t, smallTree)
	for _, commands := range [][]string{
		{"ln /d /d/e/loop", "sif /d/e mtime 20010101"},
		{"sif /same block[0] 0", "sif /same mtime 20010101"},
		{"sif /same block[5] 0x7fffffff", "sif /same mtime 20010101"},
		{"zap_block -f /d -p 1 0", "sif /d mtime 20010101"},
		{"ssv log_block_size 3"},
		{"clri <2>"},
	} {
		if got, err := d.compare(t.Context(), a, d.edit(t, a, commands...), "/"); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%q: got %q, %v", commands, got, err)
		}
	}
}

// FuzzCompare changes bytes in the pages that a comparison reads.
func FuzzCompare(f *testing.F) {
	d := &disks{}
	a := d.make(f, smallTree)
	b := d.edit(f, a, "sif /sparse mtime 20010101", "sif /d/e/f mode 0100600", "sif /long uid 9", "mkdir /new")
	must(d.compare(f.Context(), a, b, "/"))
	pages := d.touched
	for i := range 200 {
		f.Add([]byte{byte(i), byte(i % 16), byte(i * 7), 0xff, byte(i * 3), byte(i % 5), byte(i), 1})
	}
	f.Fuzz(func(t *testing.T, changes []byte) {
		d := &disks{files: d.files, damage: map[int64][]byte{}}
		for ; len(changes) >= 4; changes = changes[4:] {
			page := pages[int(changes[0])*len(pages)/256]
			d.damage[page] = d.page(b, page)
			d.damage[page][int(changes[1]%16)<<8|int(changes[2])] = changes[3]
		}
		ctx, cancel := context.WithTimeoutCause(t.Context(), 5*time.Second, ErrUnreadable)
		defer cancel()
		if _, err := d.compare(ctx, a, b, "/"); err != nil && !errors.Is(err, ErrUnreadable) {
			t.Fatal(err)
		}
	})
}

// Files elsewhere changed in their thousands, or so that they cannot be read.
func TestAComparisonWithinAFolderIsNotLimitedByTheRest(t *testing.T) {
	d := &disks{}
	a := d.make(t, smallTree+"; mkdir many; seq 8000 | split -l1 -a4 -d - many/")
	change := []string{"sif /d/e/f mode 0100600"}
	damaged := d.edit(t, a, append(change, "sif /same block[0] 0", "sif /same mtime 20010101")...)
	if got, err := d.compare(t.Context(), a, damaged, "/d"); got != "/d/e/f" || err != nil {
		t.Errorf("beside a damaged file: got %q, %v", got, err)
	}

	for i := range 8000 {
		change = append(change, fmt.Sprintf("sif /many/%04d mtime 20010101", i))
	}
	busy := d.edit(t, a, change...)
	d.touched = nil
	if got, err := d.compare(t.Context(), a, busy, "/d"); got != "/d/e/f" || err != nil || len(d.touched) > 2*maxMarkReads {
		t.Errorf("beside many changes: got %q, %v, in %d reads", got, err, len(d.touched))
	}
}
