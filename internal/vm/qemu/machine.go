package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/vm"
)

// machine implements vm.VM.
type machine struct {
	*process
	qmp  *monitor
	port port
	ram  *ram
	uffd *os.File // nil if writes are not tracked

	devices     *os.File // where QEMU saves the devices
	devicesPath string   // the same, as QEMU names it

	owned     []*os.File // closed by Kill
	inherited []*os.File // QEMU's descriptors, from 3 on
	closeOnce sync.Once
}

// pass has QEMU inherit f, and returns its descriptor there.
func (m *machine) pass(f *os.File) int {
	m.inherited = append(m.inherited, f)
	return 2 + len(m.inherited)
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// connect makes a socket whose other end QEMU inherits.
func (m *machine) connect(handedOver *[]*os.File) (ours *os.File, theirFD int, err error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, 0, err
	}
	m.owned, *handedOver = append(m.owned, ours), append(*handedOver, theirs)
	return ours, m.pass(theirs), nil
}

// Start implements vm.Driver.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.VM, error) {
	m := &machine{}
	if err := m.start(ctx, d, spec); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

func (m *machine) start(ctx context.Context, d *Driver, spec vm.Spec) (err error) {
	if m.devices, err = vm.MemoryFile("devices", nil); err != nil {
		return err
	}
	m.owned = append(m.owned, m.devices)
	m.devicesPath = fdPath(m.pass(m.devices))
	files := fdPath(m.pass(spec.Files)) + "/"
	b := backing{memory: privateFile(files+spec.Memory, spec.Shape.MemoryBytes), disk: files + spec.Disk}

	incoming, incomingFD, err := m.launch(ctx, d, spec, b, d.info.ExactDirty)
	if err != nil {
		return err
	}
	if m.ram, err = findRAM(m.cmd.Process.Pid, spec.Memory, spec.Shape.MemoryBytes, m.uffd); err != nil {
		return m.failed(ctx, fmt.Errorf("find guest memory: %w", err))
	}
	m.owned = append(m.owned, m.ram.pagemap)
	if spec.Boot == nil {
		if err := m.load(ctx, incoming, incomingFD, spec.Devices); err != nil {
			return err
		}
	}
	return m.Resume(ctx)
}

// launch starts QEMU with its vCPUs stopped, and returns the socket from which
// it can load a snapshot.
func (m *machine) launch(ctx context.Context, d *Driver, spec vm.Spec, b backing, trackWrites bool) (incoming *os.File, incomingFD int, err error) {
	var handedOver []*os.File
	closeHandedOver := sync.OnceFunc(func() { closeAll(handedOver) })
	defer closeHandedOver()
	var qmp *os.File
	if qmp, b.qmp, err = m.connect(&handedOver); err != nil {
		return nil, 0, err
	}
	if m.port.socket, b.link, err = m.connect(&handedOver); err != nil {
		return nil, 0, err
	}
	args := d.machineArgs(spec.Shape, b)
	if spec.Boot != nil {
		args = append(args, d.bootArgs(spec.Shape, spec.Boot.Kernel, fdPath(m.pass(spec.Boot.Initramfs)))...)
	} else {
		if incoming, incomingFD, err = m.connect(&handedOver); err != nil {
			return nil, 0, err
		}
		args = append(args, "-incoming", "defer")
	}

	cmd := exec.CommandContext(context.WithoutCancel(ctx), d.binary, args...)
	cmd.ExtraFiles = m.inherited
	var atExec func(pid int)
	if trackWrites {
		atExec = func(pid int) {
			// Where a sandbox forbids this, commits take the slower way.
			if fd, err := stealUserfaultfd(pid); err == nil {
				m.uffd = os.NewFile(uintptr(fd), "userfaultfd")
				m.owned = append(m.owned, m.uffd)
			}
		}
	}
	if m.process, err = launch(cmd, atExec); err != nil {
		return nil, 0, err
	}
	closeHandedOver() // so that QEMU's end shows here as the end of its sockets
	m.qmp = newMonitor(qmp)
	return incoming, incomingFD, m.call(ctx, "qmp_capabilities", nil)
}

func (m *machine) load(ctx context.Context, socket *os.File, fd int, devices []byte) error {
	var writer sync.WaitGroup
	writer.Go(func() {
		_, _ = socket.Write(devices) // QEMU reports a state that is cut short
		_ = socket.Close()
	})
	err := m.failed(ctx, m.qmp.migrate(ctx, "migrate-incoming", "fd:"+strconv.Itoa(fd)))
	_ = socket.Close()
	writer.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return api.Errorf(api.CodeIncompatibleCommit, "this QEMU cannot load the commit: %v", err).
			WithHint("Set RAMET_QEMU to the version that `ramet show` gives for the commit, and run `ramet stop`. Its history and output stay readable.")
	}
	return err
}

func (m *machine) call(ctx context.Context, command string, args map[string]any) error {
	return m.failed(ctx, m.qmp.call(ctx, command, args))
}

// failed returns the best reason for err: a broken socket or a vanished page
// table usually means that QEMU is ending.
func (m *machine) failed(ctx context.Context, err error) error {
	if _, alive := errors.AsType[refusedError](err); err == nil || alive {
		return err
	}
	select {
	case <-m.done:
		return m.err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(5 * time.Second):
		return err
	}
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
	if err := m.call(ctx, "xen-save-devices-state", map[string]any{"filename": m.devicesPath, "live": false}); err != nil {
		return s, err
	}
	size, err := m.devices.Seek(0, io.SeekEnd)
	if err != nil {
		return s, err
	}
	s.Devices = make([]byte, size)
	if _, err := m.devices.ReadAt(s.Devices, 0); err != nil {
		return s, err
	}
	s.Dirty, err = m.ram.dirty()
	if err == nil && len(s.Dirty) == 0 {
		// The page table of a process that is dying reads as empty.
		err = m.call(ctx, "query-status", nil)
	}
	return s, m.failed(ctx, err)
}

func (m *machine) ReadMemory(buf []byte, extents []vm.Extent) error {
	return m.failed(context.Background(), m.ram.read(buf, extents))
}

func (m *machine) Done() <-chan struct{} { return m.done }

func (m *machine) Err() error {
	select {
	case <-m.done:
		return m.err
	default:
		return nil
	}
}

func (m *machine) Kill() {
	if m.process != nil {
		m.kill()
	}
	m.closeOnce.Do(func() { closeAll(m.owned) })
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // sockets and memory, with nothing to flush
	}
}
