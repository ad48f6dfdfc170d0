package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

const (
	devicesFile = "devices"
	// overhead bounds QEMU's own memory, of which translated code is 256 MiB.
	overhead = 768 << 20
)

// machine implements vm.VM and vm.Spare.
type machine struct {
	*jail.Process
	qmp   *monitor
	port  port
	card  *os.File
	shape api.Shape
	ram   *ram
	uffd  *os.File // nil if writes are not tracked

	incoming   *os.File // from which it loads a snapshot
	incomingFD int      // QEMU's end of that

	owned     []*os.File // closed by Kill
	closeOnce sync.Once
}

// connect makes a socket whose other end QEMU inherits.
func (m *machine) connect(pair func() (_, _ *os.File, _ error), inherited *[]*os.File) (ours *os.File, theirFD int, err error) {
	ours, theirs, err := pair()
	if err != nil {
		return nil, 0, err
	}
	m.owned, *inherited = append(m.owned, ours), append(*inherited, theirs)
	return ours, 2 + len(*inherited), nil
}

// Start implements vm.Driver.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.VM, error) {
	m := &machine{shape: spec.Shape}
	err := m.prepare(ctx, d, spec)
	if err == nil {
		err = m.run(ctx, spec)
	}
	if err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

// prepare starts QEMU, and finds its RAM.
func (m *machine) prepare(ctx context.Context, d *Driver, spec vm.Spec) error {
	booted, _ := vm.Room(spec.Shape, spec.Added)
	if spec.Shape.GPU {
		m.ram = &ram{}
		return m.launch(ctx, d, d.jail, spec, backing{memory: pinnedRAM(booted), disk: jail.Disk})
	}
	err := m.launch(ctx, d, d.jail, spec, backing{memory: privateFile(0, jail.Memory, booted), disk: jail.Disk})
	if err != nil {
		return err
	}
	if m.ram, err = findRAM(m.Pid(), append([]int64{booted}, spec.Added...), m.uffd); err != nil {
		return m.failed(ctx, fmt.Errorf("find guest memory: %w", err))
	}
	if m.owned = append(m.owned, m.ram.pagemap); spec.Boot != nil {
		return nil
	}
	if err := m.call(ctx, "migrate-incoming", map[string]any{"uri": "fd:" + strconv.Itoa(m.incomingFD)}); err != nil {
		return err
	}
	return m.call(ctx, "cont", nil) // which takes effect after the load
}

func (m *machine) run(ctx context.Context, spec vm.Spec) error {
	for i := range m.ram.regions {
		m.ram.track(&m.ram.regions[i])
	}
	if spec.Boot == nil {
		if err := m.load(ctx, spec.Devices); err != nil || m.qmp.resumed {
			return err
		}
	}
	return m.Resume(ctx)
}

// launch starts QEMU with its vCPUs stopped.
func (m *machine) launch(ctx context.Context, d *Driver, j *jail.Jail, spec vm.Spec, b backing) (err error) {
	var inherited []*os.File
	closeInherited := sync.OnceFunc(func() { closeAll(inherited) })
	defer closeInherited()
	var qmp *os.File
	if qmp, b.qmp, err = m.connect(jail.SocketPair, &inherited); err != nil {
		return err
	}
	if m.port.socket, b.link, err = m.connect(jail.SocketPair, &inherited); err != nil {
		return err
	}
	if m.card, b.card, err = m.connect(jail.DatagramPair, &inherited); err != nil {
		return err
	}
	args := d.machineArgs(spec.Shape, spec.Added, b)
	if spec.Boot != nil {
		args = append(args, d.bootArgs(spec.Shape)...)
	} else {
		if m.incoming, m.incomingFD, err = m.connect(jail.SocketPair, &inherited); err != nil {
			return err
		}
		args = append(args, "-incoming", "defer")
	}

	run := d.jailSpec(args...)
	run.Files, run.MemoryOpensForWriting, run.Inherit = spec.Files, true, inherited
	run.KVM, run.VCPU, run.MemoryBytes = !d.emulated(), spec.Shape.VCPU, spec.Shape.MemoryBytes+overhead
	if run.Room = overhead; spec.Boot != nil {
		run.Prepare = func(f *jail.Folder) error { return spec.Boot.Install(f.Create) }
	}
	if spec.Shape.GPU {
		passThrough(&run, spec.GPU)
	} else if d.info.Tracking == vm.SinceSnapshot {
		run.AtExec = func(pid int) {
			// Where a sandbox forbids this, commits take the slower way.
			if fd, err := stealUserfaultfd(pid); err == nil {
				m.uffd = os.NewFile(uintptr(fd), "userfaultfd")
				m.owned = append(m.owned, m.uffd)
			}
		}
	}
	if m.Process, err = j.Start(ctx, run); err != nil {
		return err
	}
	closeInherited() // so that QEMU's end shows here as the end of its sockets
	m.qmp = newMonitor(qmp)
	if err := m.call(ctx, "qmp_capabilities", nil); err != nil {
		return err
	}
	return m.call(ctx, "migrate-set-capabilities", map[string]any{"capabilities": []any{map[string]any{"capability": "events", "state": true}}})
}

func (m *machine) load(ctx context.Context, devices []byte) error {
	socket := m.incoming
	var writer sync.WaitGroup
	writer.Go(func() {
		_, _ = socket.Write(devices) // QEMU reports a state that is cut short
		_ = socket.Close()
	})
	err := m.failed(ctx, m.qmp.awaitMigration(ctx))
	_ = socket.Close()
	writer.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return api.Errorf(api.CodeIncompatibleCommit, "this QEMU cannot load the commit: %v", err).
			WithHint("Set RAMET_QEMU to the version that `ramet show` gives for the commit, and run `ramet stop`. %s", vm.ColdHint)
	}
	return err
}

func (m *machine) call(ctx context.Context, command string, args map[string]any) error {
	return m.failed(ctx, m.qmp.call(ctx, command, args))
}

// failed returns the best reason for err.
func (m *machine) failed(ctx context.Context, err error) error {
	if _, alive := errors.AsType[refusedError](err); alive {
		return err
	}
	return m.Blame(ctx, err)
}

func (m *machine) Pause(ctx context.Context) error {
	m.port.freeze()
	return m.call(ctx, "stop", nil)
}

func (m *machine) Resume(ctx context.Context) error {
	defer m.port.thaw()
	return m.call(ctx, "cont", nil)
}

func (m *machine) Snapshot(ctx context.Context) (s vm.Snapshot, err error) {
	// Despite its name this needs no Xen. It is the one command that leaves out RAM.
	if err := m.call(ctx, "xen-save-devices-state", map[string]any{"filename": devicesFile, "live": false}); err != nil {
		return s, err
	}
	if s.Devices, err = m.Folder.Take(devicesFile); err != nil {
		return s, err
	}
	s.Dirty, err = m.ram.dirty()
	if err == nil && len(s.Dirty) == 0 {
		// The page table of a process that is dying reads as empty.
		err = m.call(ctx, "query-status", nil)
	}
	return s, m.failed(ctx, err)
}

func (m *machine) Written() int64 { return m.ram.faults() - m.ram.faultsAtScan }

func (m *machine) TakeDirty() ([]vm.Extent, error) {
	dirty, err := m.ram.dirty()
	return dirty, m.failed(context.Background(), err)
}

func (m *machine) ReadMemory(buf []byte, extents []vm.Extent) error {
	return m.failed(context.Background(), m.ram.read(buf, extents))
}

func (m *machine) Card() *os.File { return m.card }

func (m *machine) Stored() error { return nil }

func (m *machine) Kill() {
	if m.Process != nil {
		m.Process.Kill()
	}
	m.closeOnce.Do(func() { closeAll(m.owned) })
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // sockets and memory, with nothing to flush
	}
}
