package machine

import (
	"context"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// Shape returns the machine's shape, and how many times memory was added to it.
func (m *Machine) Shape() (api.Shape, int) { return m.last.Shape, len(m.last.Added) }

// Grow gives a running machine a larger shape, and waits until its guest has put the additions to
// use. If the guest fails to, Grow returns an error, and the machine lives on in the new shape.
func (m *Machine) Grow(ctx context.Context, shape api.Shape) error {
	if err := m.growVM(shape); err != nil {
		return err
	}
	tooSlow := api.Errorf(api.CodeVMFailed, "the guest did not take up its new shape in %v", vm.Timeout).
		WithHint("Look at `dmesg` in it, or reboot it.")
	ctx, cancel := context.WithTimeoutCause(ctx, vm.Timeout, tooSlow)
	defer cancel()
	bootBytes, _ := vm.MemoryLayout(shape, m.last.Added)
	return m.Link.Do(ctx, guestlink.Job{Request: guestproto.Request{
		Op:        guestproto.OpGrow,
		VCPU:      int64(shape.VCPU),
		Added:     shape.MemoryBytes - bootBytes,
		DiskBytes: shape.DiskBytes,
	}})
}

// growVM adds the virtual hardware for a larger shape. A failure ends the machine.
func (m *Machine) growVM(shape api.Shape) error {
	m.storing.Lock()
	defer m.storing.Unlock()
	if more := shape.MemoryBytes - m.last.Shape.MemoryBytes; more > 0 {
		// Earlier commits share the slice, so it is not appended to in place.
		m.last.Added = append(slices.Clone(m.last.Added), more)
	}
	m.last.Shape = shape
	// A disk that has slots already has room for the largest root file system.
	return m.growHardware(shape, max(shape.DiskBytes, m.disk.Size()))
}

// growHardware offers the guest a shape's vCPUs and memory, and a disk of diskBytes. The caller holds
// m.storing.
func (m *Machine) growHardware(shape api.Shape, diskBytes int64) error {
	shape.DiskBytes = diskBytes
	m.disk.Grow(diskBytes)
	return m.call(func(ctx context.Context) error { return m.vm.Grow(ctx, shape) })
}
