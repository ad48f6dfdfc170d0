package image

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ulikunitz/xz"
)

// testModulesDep lists dependents first, and dependencies as depmod does: the
// first to load comes last.
const testModulesDep = `kernel/fs/ext4.ko.xz: kernel/fs/jbd2.ko.xz kernel/lib/crc-16.ko.xz
kernel/fs/jbd2.ko.xz: kernel/lib/crc-16.ko.xz
kernel/virtio_blk.ko.xz: kernel/virtio_ring.ko.xz
kernel/virtio_console.ko.xz: kernel/virtio_ring.ko.xz
kernel/virtio_ring.ko.xz:
kernel/lib/crc-16.ko.xz:
kernel/unused.ko.xz:
`

func must[T any](value T, err error) T {
	check(err)
	return value
}

// check stops the tests at a failure to set one up.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// moduleTree has a module for each line of testModulesDep, which holds its own path.
func moduleTree() fstest.MapFS {
	tree := fstest.MapFS{
		"modules.builtin": {Data: []byte("kernel/virtio_pci.ko\nkernel/crypto/crc32c-generic.ko\n")},
		"modules.dep":     {Data: []byte(testModulesDep)},
	}
	for line := range strings.Lines(testModulesDep) {
		file, _, _ := strings.Cut(line, ":")
		var packed bytes.Buffer
		w := must(xz.WriterConfig{DictCap: 4096}.NewWriter(&packed))
		must(io.WriteString(w, file))
		check(w.Close())
		tree[file] = &fstest.MapFile{Data: packed.Bytes()}
	}
	return tree
}

func TestLoadOrder(t *testing.T) {
	for _, c := range []struct{ name, modules, want string }{
		{"dependencies come first", "ext4", "kernel/lib/crc-16.ko.xz kernel/fs/jbd2.ko.xz kernel/fs/ext4.ko.xz"},
		{"a shared one comes once", "virtio_blk virtio_console virtio_ring", "kernel/virtio_ring.ko.xz kernel/virtio_blk.ko.xz kernel/virtio_console.ko.xz"},
		{"a dash is an underscore", "crc_16", "kernel/lib/crc-16.ko.xz"},
		{"built-in ones are left out", "virtio_pci crc32c_generic", ""},
	} {
		got, err := loadOrder(moduleTree(), strings.Fields(c.modules))
		if err != nil || !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: got %v, %v; want %s", c.name, got, err, c.want)
		}
	}
}

func TestLoadOrderNamesAMissingModule(t *testing.T) {
	if _, err := loadOrder(moduleTree(), []string{"ext4", "btrfs"}); err == nil || !strings.Contains(err.Error(), "no module btrfs") {
		t.Errorf("got %v, want an error that names btrfs", err)
	}
}
