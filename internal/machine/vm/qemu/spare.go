package qemu

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/prometheus/procfs"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// StartAhead implements vm.Driver. With no memory files in its folder, QEMU makes
// empty ones, which Load replaces under it. It does not use RAM before a load.
func (d *Driver) StartAhead(ctx context.Context, spec vm.Spec) (vm.Spare, error) {
	m := &machine{shape: spec.Shape}
	err := m.prepare(ctx, d, spec)
	if err == nil { // a host may forbid tracing
		err = m.inject(func(*injector) error { return nil })
	}
	if err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

// Load implements vm.Spare.
func (m *machine) Load(ctx context.Context, spec vm.Spec) (vm.VM, error) {
	err := m.inject(func(in *injector) (err error) {
		for i, name := range append([]string{spec.Files.Memory}, spec.Files.Added...) {
			err = errors.Join(err, in.mapOver(m.ram.regions[i], path.Join(jail.Late, name)))
		}
		return err
	})
	if err == nil {
		err = m.run(ctx, spec)
	}
	if err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

func (m *machine) inject(use func(*injector) error) error {
	threads, err := procfs.AllThreads(m.Pid())
	if err == nil {
		err = errBusy
	}
	for i := 0; i < len(threads) && errors.Is(err, errBusy); i++ {
		if threads[i].PID != m.Pid() {
			err = inWaitingThread(threads[i].PID, use)
		}
	}
	if err != nil {
		return fmt.Errorf("map the guest's memory: %w", err)
	}
	return nil
}
