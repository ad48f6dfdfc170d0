package image

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cavaliergopher/cpio"
)

func imageAndAgent(t *testing.T) (*Image, string) {
	img, agent := &Image{modules: t.TempDir()}, filepath.Join(t.TempDir(), "agent")
	check(os.CopyFS(img.modules, moduleTree()))
	check(os.WriteFile(agent, []byte("the agent"), 0o600))
	return img, agent
}

func initramfs(img *Image, agent string) []byte {
	return must(img.Initramfs(agent, "virtio_pci", "virtio_console"))
}

func TestInitramfsContent(t *testing.T) {
	archive := initramfs(imageAndAgent(t))
	var got strings.Builder
	for r := cpio.NewReader(bytes.NewReader(archive)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		fmt.Fprintf(&got, "%06o %d:%d %s %q\n", uint32(h.Mode), h.Uid, h.Guid, h.Name, must(io.ReadAll(r)))
	}
	const want = `100755 0:0 init "the agent"
040755 0:0 dev ""
020600 0:0 dev/console ""
040755 0:0 modules ""
100644 0:0 modules/00-virtio_ring.ko "kernel/virtio_ring.ko.xz"
100644 0:0 modules/01-virtio_console.ko "kernel/virtio_console.ko.xz"
100644 0:0 modules/02-virtio_blk.ko "kernel/virtio_blk.ko.xz"
100644 0:0 modules/03-crc_16.ko "kernel/lib/crc-16.ko.xz"
100644 0:0 modules/04-jbd2.ko "kernel/fs/jbd2.ko.xz"
100644 0:0 modules/05-ext4.ko "kernel/fs/ext4.ko.xz"
`
	if got.String() != want {
		t.Errorf("got:\n%swant:\n%s", &got, want)
	}
	// The reader drops a device's numbers. The name's size and a checksum follow them.
	if !bytes.Contains(archive, []byte("00000005"+"00000001"+"0000000C"+"00000000"+"dev/console")) {
		t.Error("dev/console is not device 5:1")
	}
}

func TestInitramfsDependsOnlyOnContent(t *testing.T) {
	img, agent := imageAndAgent(t)
	check(os.Chtimes(agent, time.Unix(1, 0), time.Unix(1, 0)))
	check(os.Chmod(agent, 0o777))
	if !bytes.Equal(initramfs(img, agent), initramfs(imageAndAgent(t))) {
		t.Error("two copies of the same files gave different archives")
	}
}

func TestInitramfsFailures(t *testing.T) {
	img, agent := imageAndAgent(t)
	if _, err := img.Initramfs(agent + "-missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without an agent: got %v", err)
	}
	check(os.Truncate(filepath.Join(img.modules, "kernel/fs/jbd2.ko.xz"), 30))
	if _, err := img.Initramfs(agent); err == nil || !strings.Contains(err.Error(), "jbd2") {
		t.Errorf("with a module cut short: got %v", err)
	}
}
