package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

const (
	// devicesFile is where QEMU saves the state of the devices, in its working folder.
	devicesFile = "devices"
	// overhead bounds QEMU's own memory, of which translated code is 256 MiB.
	overhead = 768 << 20
)

// memoryLimit returns the limit for QEMU's cgroup.
func memoryLimit(shape api.Shape) int64 { return shape.MemoryBytes + overhead }

// machine is one QEMU process. It implements vm.VM and vm.Spare.
type machine struct {
	// Process is nil until QEMU has started.
	*jail.Process
	qmp   *monitor
	port  port
	card  *os.File
	shape api.Shape
	ram   *ram
	// uffd is a userfaultfd for QEMU's memory. It is nil if the host's kernel does not track writes.
	uffd *os.File

	// incoming is the socket from which QEMU loads a snapshot, and incomingFD is QEMU's descriptor
	// for the other end. A machine that boots has neither.
	incoming   *os.File
	incomingFD int

	// owned holds the files that Kill closes.
	owned     []*os.File
	closeOnce sync.Once
}

// connect makes a pair of sockets, and adds QEMU's end to inherited. It returns this program's end,
// which Kill closes, and the descriptor that the other end will have in QEMU.
func (m *machine) connect(
	pair func() (ours, theirs *os.File, err error), inherited *[]*os.File,
) (ours *os.File, theirFD int, err error) {
	ours, theirs, err := pair()
	if err != nil {
		return nil, 0, err
	}
	m.owned = append(m.owned, ours)
	*inherited = append(*inherited, theirs)
	return ours, unix.Stderr + len(*inherited), nil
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

// prepare starts QEMU and finds the guest's RAM in it. Unless spec boots a kernel, it leaves QEMU
// waiting for a snapshot. If it fails, the caller must call Kill.
func (m *machine) prepare(ctx context.Context, d *Driver, spec vm.Spec) error {
	booted, _ := vm.MemoryLayout(spec.Shape, spec.Added)
	if spec.Shape.GPU {
		m.ram = &ram{}
		return m.launch(ctx, d, d.jail, spec, backing{memory: pinnedRAM(booted), disk: jail.Disk})
	}
	err := m.launch(ctx, d, d.jail, spec, backing{memory: privateFile(0, jail.Memory, booted), disk: jail.Disk})
	if err != nil {
		return err
	}
	if m.ram, err = findRAM(m.Pid(), append([]int64{booted}, spec.Added...), m.uffd); err != nil {
		return m.explain(ctx, fmt.Errorf("find guest memory: %w", err))
	}
	m.owned = append(m.owned, m.ram.pagemap)
	if spec.Boot != nil {
		return nil
	}
	if err := m.call(ctx, "migrate-incoming", object{"uri": "fd:" + strconv.Itoa(m.incomingFD)}); err != nil {
		return err
	}
	// QEMU defers this command, and starts the vCPUs as soon as it has loaded the snapshot.
	return m.call(ctx, "cont", nil)
}

// run starts to track writes, loads the snapshot if spec has no kernel to boot, and starts the
// vCPUs.
func (m *machine) run(ctx context.Context, spec vm.Spec) error {
	for i := range m.ram.regions {
		m.ram.track(&m.ram.regions[i])
	}
	if spec.Boot == nil {
		if err := m.load(ctx, spec.Devices); err != nil {
			return err
		}
		if m.qmp.resumed {
			return nil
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
	if qmp, b.qmpFD, err = m.connect(jail.SocketPair, &inherited); err != nil {
		return err
	}
	if m.port.socket, b.linkFD, err = m.connect(jail.SocketPair, &inherited); err != nil {
		return err
	}
	if m.card, b.cardFD, err = m.connect(jail.PacketPair, &inherited); err != nil {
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

	run := m.jailSpec(d, spec, args)
	run.Inherit = inherited
	if m.Process, err = j.Start(ctx, run); err != nil {
		return err
	}
	// With these copies closed, a read of any of the sockets ends when QEMU does.
	closeInherited()
	m.qmp = newMonitor(qmp)
	if err := m.call(ctx, "qmp_capabilities", nil); err != nil {
		return err
	}
	events := object{"capability": "events", "state": true}
	return m.call(ctx, "migrate-set-capabilities", object{"capabilities": []object{events}})
}

// jailSpec returns the spec of the jail in which QEMU runs this machine.
func (m *machine) jailSpec(d *Driver, spec vm.Spec, args []string) jail.Spec {
	run := d.jailSpec(args...)
	run.Files = spec.Files
	run.MemoryOpensForWriting = true
	run.KVM = !d.emulated()
	run.VCPU = spec.Shape.VCPU
	run.MemoryBytes = memoryLimit(spec.Shape)
	run.FolderBytes = overhead
	if spec.Boot != nil {
		run.Prepare = func(f *jail.Folder) error { return spec.Boot.Install(f.Create) }
	}
	if spec.Shape.GPU {
		passThrough(&run, spec.GPU)
	} else if d.info.Tracking == vm.SinceSnapshot {
		run.AtExec = m.takeUserfaultfd
	}
	return run
}

// takeUserfaultfd sets m.uffd. If the host forbids that, m.uffd stays nil, and commits find the
// written pages in the slower way.
func (m *machine) takeUserfaultfd(pid int) {
	if fd, err := stealUserfaultfd(pid); err == nil {
		m.uffd = os.NewFile(uintptr(fd), "userfaultfd")
		m.owned = append(m.owned, m.uffd)
	}
}

// load sends QEMU the state of the devices, and waits until QEMU has loaded it.
func (m *machine) load(ctx context.Context, devices []byte) error {
	socket := m.incoming
	var writer sync.WaitGroup
	writer.Go(func() {
		// If the write fails, QEMU reports that the state is cut short.
		_, _ = socket.Write(devices)
		_ = socket.Close()
	})
	err := m.explain(ctx, m.qmp.awaitMigration(ctx))
	_ = socket.Close()
	writer.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return vm.LoadFailed("QEMU", err,
			"Set RAMET_QEMU to the version that `ramet show` gives for the commit, and run `ramet stop`.")
	}
	return err
}

// call runs a QMP command whose answer is not needed.
func (m *machine) call(ctx context.Context, command string, args object) error {
	return m.explain(ctx, m.qmp.call(ctx, command, args))
}

// explain returns the most useful reason for err, or nil if err is nil. Unless QEMU itself refused,
// that is usually why QEMU ended.
func (m *machine) explain(ctx context.Context, err error) error {
	if vm.IsRefused(err) {
		return err
	}
	return m.Blame(ctx, err)
}

// Pause implements vm.VM.
func (m *machine) Pause(ctx context.Context) error {
	m.port.gate.Pause()
	return m.call(ctx, "stop", nil)
}

// Resume implements vm.VM.
func (m *machine) Resume(ctx context.Context) error {
	defer m.port.gate.Resume()
	return m.call(ctx, "cont", nil)
}

// Snapshot implements vm.VM.
func (m *machine) Snapshot(ctx context.Context) (s vm.Snapshot, err error) {
	// Despite its name this needs no Xen. It is the one command that leaves out RAM.
	if err := m.call(ctx, "xen-save-devices-state", object{"filename": devicesFile, "live": false}); err != nil {
		return s, err
	}
	if s.Devices, err = m.Folder.Take(devicesFile); err != nil {
		return s, err
	}
	s.Dirty, err = m.ram.dirty()
	if err == nil && len(s.Dirty) == 0 {
		// The page table of a dying process reads as empty, so make sure that QEMU is alive.
		err = m.call(ctx, "query-status", nil)
	}
	return s, m.explain(ctx, err)
}

// Written implements vm.VM.
func (m *machine) Written() int64 { return m.ram.faults() - m.ram.faultsAtScan }

// TakeDirty implements vm.VM.
func (m *machine) TakeDirty() ([]vm.Extent, error) {
	dirty, err := m.ram.dirty()
	return dirty, m.explain(context.Background(), err)
}

// ReadMemory implements vm.VM.
func (m *machine) ReadMemory(buf []byte, extents []vm.Extent) error {
	return m.explain(context.Background(), m.ram.read(buf, extents))
}

// Card implements vm.VM.
func (m *machine) Card() *os.File { return m.card }

// Stored implements vm.VM. This driver keeps no copy of pages, so it has nothing to free.
func (m *machine) Stored() error { return nil }

// Kill implements vm.VM.
func (m *machine) Kill() {
	if m.Process != nil {
		m.Process.Kill()
	}
	m.closeOnce.Do(func() { closeAll(m.owned) })
}

func closeAll(files []*os.File) {
	for _, f := range files {
		// None of these files has anything to flush.
		_ = f.Close()
	}
}
