package image

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
)

// copyKernel writes the ELF kernel and the module tree of a Debian tree to the
// folder out, and returns the kernel's release.
func copyKernel(tree, out string) (release string, err error) {
	modules := filepath.Join(tree, "usr", "lib", "modules")
	releases, err := os.ReadDir(modules)
	if err != nil {
		return "", err
	}
	if len(releases) != 1 {
		return "", fmt.Errorf("found %d kernels, want 1", len(releases))
	}
	release = releases[0].Name()
	bzImage, err := os.ReadFile(filepath.Join(tree, "boot", "vmlinuz-"+release))
	if err != nil {
		return "", err
	}
	kernel, err := unpackBzImage(bzImage)
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(out, kernelName), kernel, 0o644); err != nil {
		return "", err
	}
	return release, os.CopyFS(filepath.Join(out, modulesName), os.DirFS(modules))
}

// These offsets in a bzImage come from the kernel's x86 boot protocol.
const (
	bzSetupSectors  = 0x1f1
	bzMagic         = 0x202
	bzPayloadOffset = 0x248
	bzPayloadLength = 0x24c
	bzHeaderEnd     = 0x250
)

// unpackBzImage returns the ELF kernel inside a bzImage. The payload is a zstd
// stream, as in Debian's kernels, and then the unpacked size in four bytes.
func unpackBzImage(bz []byte) ([]byte, error) {
	if len(bz) < bzHeaderEnd || !bytes.HasPrefix(bz[bzMagic:], []byte("HdrS")) {
		return nil, errors.New("not a bzImage")
	}
	le := binary.LittleEndian
	// The payload's offset counts from the end of the boot and setup sectors.
	start := (1+int(bz[bzSetupSectors]))*512 + int(le.Uint32(bz[bzPayloadOffset:]))
	end := start + int(le.Uint32(bz[bzPayloadLength:]))
	if end > len(bz) || end-start < 4 {
		return nil, errors.New("the bzImage is cut short")
	}
	d, err := zstd.NewReader(nil)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	kernel, err := d.DecodeAll(bz[start:end-4], nil)
	if err != nil {
		return nil, fmt.Errorf("decompress the payload as zstd: %w", err)
	}
	if want := int(le.Uint32(bz[end-4:])); len(kernel) != want {
		return nil, fmt.Errorf("the payload has %d bytes, want %d", len(kernel), want)
	}
	if !bytes.HasPrefix(kernel, []byte(elf.ELFMAG)) {
		return nil, errors.New("the payload is not an ELF file")
	}
	return kernel, nil
}
