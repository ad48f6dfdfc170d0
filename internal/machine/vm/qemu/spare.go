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

// StartAhead implements vm.Driver. QEMU finds no memory files in its folder, so it makes empty
// files and maps those. It does not touch the guest's RAM before it loads a snapshot, which lets
// Load map the real files in their place.
func (d *Driver) StartAhead(ctx context.Context, spec vm.Spec) (vm.Spare, error) {
	m := &machine{shape: spec.Shape}
	err := m.prepare(ctx, d, spec)
	if err == nil {
		// A host may forbid tracing. Find that out now, and not when the spare is needed.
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

// inject calls use with an injector for the first of QEMU's threads that is waiting in a system
// call.
func (m *machine) inject(use func(*injector) error) error {
	if err := inAnyWaitingThread(m.Pid(), use); err != nil {
		return fmt.Errorf("map the guest's memory: %w", err)
	}
	return nil
}

func inAnyWaitingThread(pid int, use func(*injector) error) error {
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return err
	}
	for _, thread := range threads {
		// jail.Interrupt cannot stop a process's first thread.
		if thread.PID == pid {
			continue
		}
		if err := inWaitingThread(thread.PID, use); !errors.Is(err, errBusy) {
			return err
		}
	}
	return errBusy
}
