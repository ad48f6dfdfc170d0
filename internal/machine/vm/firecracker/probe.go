package firecracker

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// runTestGuest boots a kernel that prints one character and reboots.
func (d *Driver) runTestGuest(ctx context.Context) error {
	spec := d.jailSpec()
	spec.KVM = true
	m, err := d.launch(ctx, d.jail, spec)
	if err != nil {
		return err
	}
	defer m.Kill()
	if err := errors.Join(m.checkHoles(), m.Folder.Create(vm.KernelFile, bytes.NewReader(testKernel()))); err != nil {
		return err
	}
	calls := append(cpuAndMemory(api.Shape{MaxVCPU: 1, MemoryBytes: 32 * mib}), put{"/boot-source", object{"kernel_image_path": vm.KernelFile}})
	if err := m.putAll(ctx, calls...); err != nil {
		return err
	}
	startErr := m.putAll(ctx, instanceStart) // it may end before it has answered
	if refused(startErr) {
		return startErr
	}
	if err := m.Wait(ctx); err != nil || strings.Contains(m.Console(), "~") {
		return err
	}
	return errors.New("it printed nothing")
}

// checkHoles makes sure that the working folder tells a page that was written
// from one that was not. Otherwise a diff would zero its pages' neighbours.
func (m *machine) checkHoles() error {
	const name = "holes"
	sparse, err := m.Folder.NewFile(name)
	if err != nil {
		return err
	}
	defer sparse.Close()
	err = sparse.Truncate(8 * mib)
	if err == nil {
		_, err = sparse.WriteAt([]byte{1}, 3*vm.PageSize)
	}
	if err != nil {
		return err
	}
	if got, err := dataExtents(sparse, 8*mib); err != nil || slices.Equal(got, []vm.Extent{{First: 3, Count: 1}}) {
		return err
	}
	return errors.New("tmpfs has huge pages, which hide the holes in a diff; see shmem_enabled under /sys/kernel/mm/transparent_hugepage")
}

func testKernel() []byte {
	const address, headerSize, programSize = 16 * mib, 64, 56
	code := []byte{
		0x66, 0xba, 0xf8, 0x03, 0xb0, '~', 0xee, // mov dx, the serial port; mov al, '~'; out dx, al
		0xb0, 0xfe, 0xe6, 0x64, 0xf4, // mov al, reset; out the keyboard controller, al; hlt
	}
	file, _ := binary.Append(nil, binary.LittleEndian, struct { // fails only for a type with no fixed size
		elf.Header64
		elf.Prog64
	}{
		elf.Header64{
			Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
			Entry: address, Phoff: headerSize, Ehsize: headerSize, Phentsize: programSize, Phnum: 1,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Off: headerSize + programSize, Paddr: address, Filesz: uint64(len(code)), Memsz: uint64(len(code))},
	})
	return append(file, code...)
}
