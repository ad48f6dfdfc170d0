package qemu

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// Grow implements vm.VM.
func (m *machine) Grow(ctx context.Context, shape api.Shape) error {
	old := m.shape
	m.shape = shape
	if err := m.Limit(shape.VCPU, memoryLimit(shape)); err != nil {
		return err
	}
	if shape.DiskBytes > old.DiskBytes {
		if err := m.call(ctx, "block_resize", object{"node-name": "disk", "size": shape.DiskBytes}); err != nil {
			return err
		}
	}
	if shape.MemoryBytes == old.MemoryBytes {
		return nil
	}
	return m.plugMemory(ctx, shape.MemoryBytes-old.MemoryBytes)
}

// plugMemory gives the guest a new memory module. The module is anonymous memory for now, and is
// mapped from a file once a commit of this machine is loaded.
func (m *machine) plugMemory(ctx context.Context, size int64) error {
	n := len(m.ram.regions)
	backend := object{"qom-type": "memory-backend-ram", "id": backendID(n), "size": size, "reserve": false, "dump": false}
	if err := m.call(ctx, "object-add", backend); err != nil {
		return err
	}
	dimm := object{"driver": "pc-dimm", "id": dimmID(n), "memdev": backendID(n), "slot": n - 1}
	if err := m.call(ctx, "device_add", dimm); err != nil {
		return err
	}
	start, err := m.hostAddress(ctx, dimmID(n))
	if err != nil {
		return err
	}
	m.ram.track(m.ram.add(start, size))
	return nil
}

// hostAddress returns where a memory module is mapped in QEMU's address space.
func (m *machine) hostAddress(ctx context.Context, dimm string) (uint64, error) {
	var guestAddress uint64
	if err := m.qmp.query(ctx, "qom-get", object{"path": dimm, "property": "addr"}, &guestAddress); err != nil {
		return 0, m.explain(ctx, err)
	}
	var answer string
	translate := object{"command-line": fmt.Sprintf("gpa2hva %#x", guestAddress)}
	if err := m.qmp.query(ctx, "human-monitor-command", translate, &answer); err != nil {
		return 0, m.explain(ctx, err)
	}
	// The answer is a sentence that ends with " is " and the address.
	_, number, _ := strings.Cut(strings.TrimSpace(answer), " is ")
	address, err := strconv.ParseUint(number, 0, 64)
	if err != nil {
		return 0, fmt.Errorf("find the new memory: QEMU said %.200q", answer)
	}
	return address, nil
}
