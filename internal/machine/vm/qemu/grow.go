package qemu

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// Grow implements vm.VM. New memory is anonymous, and is a file only from the next load on.
func (m *machine) Grow(ctx context.Context, shape api.Shape) error {
	was := m.shape
	m.shape = shape
	err := m.Limit(shape.VCPU, shape.MemoryBytes+overhead)
	if err == nil && shape.DiskBytes > was.DiskBytes {
		err = m.call(ctx, "block_resize", map[string]any{"node-name": "disk", "size": shape.DiskBytes})
	}
	if err != nil || shape.MemoryBytes == was.MemoryBytes {
		return err
	}
	size, slot := shape.MemoryBytes-was.MemoryBytes, len(m.ram.regions)-1
	backend := map[string]any{"qom-type": "memory-backend-ram", "id": backendID(slot + 1), "size": size, "reserve": false, "dump": false}
	if err := m.call(ctx, "object-add", backend); err != nil {
		return err
	}
	if err := m.call(ctx, "device_add", map[string]any{"driver": "pc-dimm", "id": dimmID(slot + 1), "memdev": backendID(slot + 1), "slot": slot}); err != nil {
		return err
	}
	var inGuest, inHost uint64
	var text string
	if err = m.qmp.ask(ctx, "qom-get", map[string]any{"path": dimmID(slot + 1), "property": "addr"}, &inGuest); err == nil {
		err = m.qmp.ask(ctx, "human-monitor-command", map[string]any{"command-line": fmt.Sprintf("gpa2hva %#x", inGuest)}, &text)
	}
	if err != nil {
		return m.failed(ctx, err)
	}
	_, address, _ := strings.Cut(strings.TrimSpace(text), " is ")
	if inHost, err = strconv.ParseUint(address, 0, 64); err != nil {
		return fmt.Errorf("find the new memory: QEMU said %.200q", text)
	}
	m.ram.track(m.ram.add(inHost, size))
	return nil
}
