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

// testMark is the character that the test guest prints.
const testMark = '~'

// runTestGuest proves that KVM works, by booting a kernel that prints testMark and reboots.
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
	calls := cpuAndMemory(api.Shape{MaxVCPU: 1, MemoryBytes: 32 * mib})
	calls = append(calls, put{"/boot-source", object{"kernel_image_path": vm.KernelFile}})
	if err := m.putAll(ctx, calls...); err != nil {
		return err
	}
	// Firecracker may exit before it has answered, so only a refusal counts as a failure.
	startErr := m.putAll(ctx, instanceStart)
	if vm.IsRefused(startErr) {
		return startErr
	}
	if err := m.Wait(ctx); err != nil {
		return err
	}
	if !strings.ContainsRune(m.Console(), testMark) {
		return errors.New("it printed nothing")
	}
	return nil
}

// checkHoles makes sure that a sparse file in the working folder tells a page that was written from
// the holes around it. Otherwise a diff would seem to zero the neighbours of its pages.
func (m *machine) checkHoles() error {
	const size, writtenPage = 8 * mib, 3
	sparse, err := m.Folder.NewFile("holes")
	if err != nil {
		return err
	}
	defer sparse.Close()
	if err := sparse.Truncate(size); err != nil {
		return err
	}
	if _, err := sparse.WriteAt([]byte{1}, writtenPage*vm.PageSize); err != nil {
		return err
	}
	found, err := dataExtents(sparse, size)
	if err != nil {
		return err
	}
	if !slices.Equal(found, []vm.Extent{{First: writtenPage, Count: 1}}) {
		return errors.New("tmpfs has huge pages, which hide the holes in a diff; " +
			"see shmem_enabled under /sys/kernel/mm/transparent_hugepage")
	}
	return nil
}

// testKernel returns an ELF kernel that prints testMark on the serial port and reboots.
func testKernel() []byte {
	const (
		loadAddress       = 16 * mib
		headerSize        = 64
		programHeaderSize = 56
	)
	code := []byte{
		0x66, 0xba, 0xf8, 0x03, // mov dx, 0x3f8 (the serial port)
		0xb0, testMark, // mov al, testMark
		0xee,       // out dx, al
		0xb0, 0xfe, // mov al, 0xfe (reset)
		0xe6, 0x64, // out 0x64 (the keyboard controller), al
		0xf4, // hlt
	}
	header := elf.Header64{
		Ident:     [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:      uint16(elf.ET_EXEC),
		Machine:   uint16(elf.EM_X86_64),
		Version:   uint32(elf.EV_CURRENT),
		Entry:     loadAddress,
		Phoff:     headerSize,
		Ehsize:    headerSize,
		Phentsize: programHeaderSize,
		Phnum:     1,
	}
	segment := elf.Prog64{
		Type:   uint32(elf.PT_LOAD),
		Off:    headerSize + programHeaderSize,
		Paddr:  loadAddress,
		Filesz: uint64(len(code)),
		Memsz:  uint64(len(code)),
	}
	// Append fails only for a type without a fixed size.
	file, _ := binary.Append(nil, binary.LittleEndian, header)
	file, _ = binary.Append(file, binary.LittleEndian, segment)
	return append(file, code...)
}
