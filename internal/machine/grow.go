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

// Grow gives a running machine a larger shape, and waits until its guest uses it.
// If the guest fails at that, the machine lives on in the new shape.
func (m *Machine) Grow(ctx context.Context, shape api.Shape) error {
	m.storing.Lock()
	if more := shape.MemoryBytes - m.last.Shape.MemoryBytes; more > 0 {
		m.last.Added = append(slices.Clone(m.last.Added), more)
	}
	m.last.Shape = shape
	m.disk.Grow(shape.DiskBytes)
	err := m.call(func(ctx context.Context) error { return m.vm.Grow(ctx, shape) })
	if m.storing.Unlock(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, vm.Patience, api.Errorf(api.CodeVMFailed, "the guest did not take up its new shape in %v", vm.Patience).
		WithHint("Look at `dmesg` in it, or reboot it."))
	defer cancel()
	booted, _ := vm.Room(shape, m.last.Added)
	req := guestproto.Request{Op: guestproto.OpGrow, VCPU: int64(shape.VCPU), Added: shape.MemoryBytes - booted, DiskBytes: shape.DiskBytes}
	return m.Link.Do(ctx, guestlink.Job{Request: req})
}
