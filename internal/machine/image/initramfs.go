package image

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// bootModules are what the agent needs for its disk under any VMM. ext4 asks for
// crc32c by name as it mounts, so modules.dep does not show that need.
var bootModules = []string{"virtio_blk", "crc32c_generic", "ext4"}

// Initramfs returns an uncompressed newc cpio archive. It holds /init,
// which is the static binary at the path agent; /dev/console; and
// /modules/NN-name.ko, to be loaded in the order of their names. drivers are the
// modules for the VMM's devices. The same input always gives the same bytes.
func (img *Image) Initramfs(agent string, drivers ...string) ([]byte, error) {
	program, err := os.ReadFile(agent)
	if err != nil {
		return nil, fmt.Errorf("read the agent: %w", err)
	}
	entries := []cpioEntry{
		{name: "init", mode: unix.S_IFREG | 0o755, data: program},
		{name: "dev", mode: unix.S_IFDIR | 0o755},
		{name: "dev/console", mode: unix.S_IFCHR | 0o600, major: 5, minor: 1},
		{name: "modules", mode: unix.S_IFDIR | 0o755},
	}
	tree := os.DirFS(img.modules)
	files, err := loadOrder(tree, slices.Concat(drivers, bootModules))
	if err != nil {
		return nil, fmt.Errorf("order the modules in %s: %w", img.modules, err)
	}
	for i, file := range files {
		data, err := readModule(tree, file)
		if err != nil {
			return nil, fmt.Errorf("read module %s: %w", file, err)
		}
		name := fmt.Sprintf("modules/%02d-%s.ko", i, moduleName(file))
		entries = append(entries, cpioEntry{name: name, mode: unix.S_IFREG | 0o644, data: data})
	}
	return encodeCPIO(entries), nil
}

// cpioEntry is a file that root owns. major and minor are set only for a device node.
type cpioEntry struct {
	name         string
	mode         int
	major, minor int
	data         []byte
}

// encodeCPIO writes the newc format itself because the cpio package cannot write
// a device's numbers.
func encodeCPIO(entries []cpioEntry) (out []byte) {
	const headerSize = 110
	pad := func(n int) []byte { return make([]byte, -n&3) }
	for i, e := range append(entries, cpioEntry{name: "TRAILER!!!"}) {
		name := e.name + "\x00"
		header := []byte("070701")
		// The fields are the inode, mode, uid, gid, number of links, mtime, size, the major and
		// minor of the holding device, the major and minor of this device, the size of the name,
		// and a checksum.
		for _, field := range []int{i + 1, e.mode, 0, 0, 1, 0, len(e.data), 0, 0, e.major, e.minor, len(name), 0} {
			header = fmt.Appendf(header, "%08X", field)
		}
		for _, part := range [][]byte{header, []byte(name), pad(headerSize + len(name)), e.data, pad(len(e.data))} {
			out = append(out, part...)
		}
	}
	return out
}
