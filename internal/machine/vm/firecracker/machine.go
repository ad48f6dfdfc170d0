package firecracker

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

const (
	devicesFile = "devices"
	diffFile    = "diff"
	// overhead bounds Firecracker's own memory, and the kernel's for it.
	overhead = 256 << 20
)

// machine implements vm.VM and vm.Spare.
type machine struct {
	*jail.Process
	api        *http.Transport
	link       link
	shape      api.Shape
	booted     int64 // the memory that it booted with
	memorySize int64
	devices    []byte // as of this pause

	mu   sync.Mutex
	diff *os.File // every snapshot since Stored, merged; nil if there was none
}

// launch starts a Firecracker with no VM in it.
func (d *Driver) launch(ctx context.Context, j *jail.Jail, spec jail.Spec) (*machine, error) {
	p, err := j.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	m := &machine{Process: p}
	m.api = &http.Transport{DialContext: m.dialAPI, DisableCompression: true}
	return m, nil
}

// Start implements vm.Driver.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.VM, error) {
	m, err := d.StartAhead(ctx, spec)
	if err != nil {
		return nil, err
	}
	return m.Load(ctx, spec)
}

// StartAhead implements vm.Driver. It takes the files of a Start too.
func (d *Driver) StartAhead(ctx context.Context, spec vm.Spec) (vm.Spare, error) {
	run := d.jailSpec()
	run.Files, run.KVM, run.Tap = spec.Files, true, d.info.Fingerprint.Layout != offlineLayout
	run.Files.Added = nil
	run.VCPU, run.MemoryBytes, run.Room = spec.Shape.VCPU, memoryLimit(spec.Shape), d.MemorySize(spec.Shape, spec.Added...)+overhead
	m, err := d.launch(ctx, d.jail, run)
	if err != nil {
		return nil, err
	}
	m.shape, m.memorySize = spec.Shape, d.MemorySize(spec.Shape, spec.Added...)
	m.booted, _ = vm.Room(spec.Shape, spec.Added)
	return m, nil
}

// Load implements vm.Spare.
func (m *machine) Load(ctx context.Context, spec vm.Spec) (_ vm.VM, err error) {
	switch {
	case spec.Boot != nil:
		err = m.boot(ctx, spec.Boot, spec.Shape, jail.Disk)
	case spec.Files.Late != "":
		err = m.loadDevices(ctx, spec.Devices, path.Join(jail.Late, spec.Files.Memory))
	default:
		err = m.loadDevices(ctx, spec.Devices, jail.Memory)
	}
	if err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

// memoryLimit allows for a diff, which can be as large as the memory.
func memoryLimit(shape api.Shape) int64 { return 2*shape.MemoryBytes + overhead }

func (m *machine) Card() *os.File { return m.Process.Card }

func (m *machine) Grow(ctx context.Context, shape api.Shape) error {
	was := m.shape
	m.shape = shape
	err := m.Limit(shape.VCPU, memoryLimit(shape))
	if err == nil && shape.DiskBytes > was.DiskBytes {
		err = m.request(ctx, http.MethodPatch, "/drives/disk", object{"drive_id": "disk", "path_on_host": jail.Disk}, nil)
	}
	if err == nil && shape.MemoryBytes > was.MemoryBytes {
		err = m.request(ctx, http.MethodPatch, "/hotplug/memory", object{"requested_size_mib": (shape.MemoryBytes - m.booted) / mib}, nil)
	}
	return err
}

func (m *machine) boot(ctx context.Context, boot *vm.Boot, shape api.Shape, disk string) error {
	err := boot.Install(m.Folder.Create)
	if err == nil {
		err = m.putAll(ctx, bootCalls(shape, disk, m.Card() != nil)...)
	}
	if err != nil {
		return err
	}
	return m.Folder.Remove(vm.KernelFile, vm.InitramfsFile)
}

func (m *machine) loadDevices(ctx context.Context, devices []byte, memory string) error {
	err := m.Folder.Create(devicesFile, bytes.NewReader(devices))
	if err == nil {
		err = m.load(ctx, devicesFile, memory)
	}
	if refused(err) {
		return api.Errorf(api.CodeIncompatibleCommit, "this Firecracker cannot load the commit: %v", err).
			WithHint("Add the version that `ramet show` gives for the commit to RAMET_FIRECRACKER, and run `ramet stop`. %s", vm.ColdHint)
	}
	if err != nil {
		return err
	}
	return m.Folder.Remove(devicesFile)
}

func (m *machine) load(ctx context.Context, devices, memory string) error {
	return m.putAll(ctx, put{"/snapshot/load", object{
		"snapshot_path": devices, "mem_backend": object{"backend_type": "File", "backend_path": memory}, "resume_vm": true,
		// A snapshot does not remember this. Without it, a diff silently loses pages.
		"track_dirty_pages": true,
	}})
}

func (m *machine) save(ctx context.Context, kind, devices, memory string) error {
	return m.putAll(ctx, put{"/snapshot/create", object{"snapshot_type": kind, "snapshot_path": devices, "mem_file_path": memory}})
}

// Pause takes the pause's one snapshot at once. A second would change the
// guest's memory, and without any, the vsock of 1.16.1 hangs after the resume.
func (m *machine) Pause(ctx context.Context) error {
	m.link.cut()
	err := m.setState(ctx, "Paused")
	if err == nil {
		err = m.save(ctx, "Diff", devicesFile, diffFile)
	}
	if err == nil {
		m.devices, err = m.Folder.Take(devicesFile)
	}
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.diff == nil {
		m.diff, err = m.Folder.Open(diffFile)
	}
	return err
}

func (m *machine) Resume(ctx context.Context) error {
	defer m.link.allow()
	return m.setState(ctx, "Resumed")
}

func (m *machine) Snapshot(context.Context) (s vm.Snapshot, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.Devices = m.devices; m.diff != nil {
		s.Dirty, err = dataExtents(m.diff, m.memorySize)
	}
	return s, err
}

func (m *machine) ReadMemory(buf []byte, extents []vm.Extent) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return readExtents(m.diff, buf, extents)
}

func (m *machine) Stored() error {
	if !m.closeDiff() {
		return nil
	}
	return m.Folder.Remove(diffFile)
}

func (m *machine) closeDiff() (wasOpen bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	diff := m.diff
	m.diff = nil
	return !errors.Is(diff.Close(), os.ErrInvalid)
}

func (m *machine) Kill() {
	m.Process.Kill()
	m.api.CloseIdleConnections()
	m.closeDiff()
}

// Firecracker gives its dirty log only with a snapshot, in a pause.
func (m *machine) Written() int64                  { return 0 }
func (m *machine) TakeDirty() ([]vm.Extent, error) { return nil, errors.ErrUnsupported }
