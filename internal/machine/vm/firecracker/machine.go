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
	// devicesFile and diffFile are the two files of a snapshot, in the working folder.
	devicesFile = "devices"
	diffFile    = "diff"
	// overhead bounds the memory that Firecracker itself uses, and that the host's kernel uses for it.
	overhead = 256 << 20
)

// machine is one Firecracker process. It implements vm.VM and vm.Spare.
type machine struct {
	*jail.Process
	api   *http.Transport
	link  link
	shape api.Shape
	// bootMemory is how much memory the guest booted with.
	bootMemory int64
	// memorySize is the size of the memory file, and so of the diff.
	memorySize int64
	// devices is the state of the devices at the latest pause.
	devices []byte

	// mu guards diff.
	mu sync.Mutex
	// diff holds the pages of every snapshot since the last call of Stored, which Firecracker
	// merges into one file. It is nil if there was no such snapshot.
	diff *os.File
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

// StartAhead implements vm.Driver. Start uses it too, so spec.Files may have Memory in place of
// Late.
func (d *Driver) StartAhead(ctx context.Context, spec vm.Spec) (vm.Spare, error) {
	memorySize := d.MemorySize(spec.Shape, spec.Added...)
	run := d.jailSpec()
	run.Files = spec.Files
	// Firecracker maps all memory from the one memory file.
	run.Files.Added = nil
	run.KVM = true
	run.Tap = d.info.Fingerprint.Layout != offlineLayout
	run.VCPU = spec.Shape.VCPU
	run.MemoryBytes = memoryLimit(spec.Shape)
	run.FolderBytes = memorySize + overhead
	m, err := d.launch(ctx, d.jail, run)
	if err != nil {
		return nil, err
	}
	m.shape = spec.Shape
	m.memorySize = memorySize
	m.bootMemory, _ = vm.MemoryLayout(spec.Shape, spec.Added)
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

// memoryLimit returns the limit for Firecracker's cgroup. It allows for the diff, which is in
// memory and can be as large as the guest's memory.
func memoryLimit(shape api.Shape) int64 { return 2*shape.MemoryBytes + overhead }

// Card implements vm.VM.
func (m *machine) Card() *os.File { return m.Process.Card }

// Grow implements vm.VM.
func (m *machine) Grow(ctx context.Context, shape api.Shape) error {
	old := m.shape
	m.shape = shape
	if err := m.Limit(shape.VCPU, memoryLimit(shape)); err != nil {
		return err
	}
	if shape.DiskBytes > old.DiskBytes {
		// Naming the same file again makes Firecracker read its new size.
		drive := object{"drive_id": "disk", "path_on_host": jail.Disk}
		if err := m.request(ctx, http.MethodPatch, "/drives/disk", drive, nil); err != nil {
			return err
		}
	}
	if shape.MemoryBytes > old.MemoryBytes {
		plugged := object{"requested_size_mib": (shape.MemoryBytes - m.bootMemory) / mib}
		return m.request(ctx, http.MethodPatch, "/hotplug/memory", plugged, nil)
	}
	return nil
}

// boot configures the machine and starts its kernel. disk is the path that Firecracker opens.
func (m *machine) boot(ctx context.Context, boot *vm.Boot, shape api.Shape, disk string) error {
	if err := boot.Install(m.Folder.Create); err != nil {
		return err
	}
	if err := m.putAll(ctx, bootCalls(shape, disk, m.Card() != nil)...); err != nil {
		return err
	}
	return m.Folder.Remove(vm.KernelFile, vm.InitramfsFile)
}

// loadDevices loads a commit's snapshot, given the state of its devices and the path of its memory
// file.
func (m *machine) loadDevices(ctx context.Context, devices []byte, memoryPath string) error {
	if err := m.Folder.Create(devicesFile, bytes.NewReader(devices)); err != nil {
		return err
	}
	err := m.loadSnapshot(ctx, devicesFile, memoryPath)
	if vm.IsRefused(err) {
		return vm.LoadFailed("Firecracker", err,
			"Add the version that `ramet show` gives for the commit to RAMET_FIRECRACKER, and run `ramet stop`.")
	}
	if err != nil {
		return err
	}
	return m.Folder.Remove(devicesFile)
}

// loadSnapshot loads a snapshot from two files, and starts the vCPUs.
func (m *machine) loadSnapshot(ctx context.Context, devicesPath, memoryPath string) error {
	return m.putAll(ctx, put{"/snapshot/load", object{
		"snapshot_path": devicesPath,
		"mem_backend":   object{"backend_type": "File", "backend_path": memoryPath},
		"resume_vm":     true,
		// A snapshot does not remember this setting. Without it, a diff silently loses pages.
		"track_dirty_pages": true,
	}})
}

// saveSnapshot writes a snapshot of the paused VM to two files. kind is "Diff" or "Full".
func (m *machine) saveSnapshot(ctx context.Context, kind, devicesPath, memoryPath string) error {
	return m.putAll(ctx, put{"/snapshot/create", object{
		"snapshot_type": kind,
		"snapshot_path": devicesPath,
		"mem_file_path": memoryPath,
	}})
}

// Pause implements vm.VM. It takes the snapshot at once, because every pause needs exactly one. A
// second snapshot would change the guest's memory, and without any, the vsock of Firecracker 1.16.1
// hangs after the resume.
func (m *machine) Pause(ctx context.Context) (err error) {
	m.link.pause()
	if err := m.setState(ctx, "Paused"); err != nil {
		return err
	}
	if err := m.saveSnapshot(ctx, "Diff", devicesFile, diffFile); err != nil {
		return err
	}
	if m.devices, err = m.Folder.Take(devicesFile); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.diff == nil {
		m.diff, err = m.Folder.Open(diffFile)
	}
	return err
}

// Resume implements vm.VM.
func (m *machine) Resume(ctx context.Context) error {
	defer m.link.resume()
	return m.setState(ctx, "Resumed")
}

// Snapshot implements vm.VM. It returns the snapshot that Pause took.
func (m *machine) Snapshot(context.Context) (s vm.Snapshot, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.Devices = m.devices
	if m.diff != nil {
		s.Dirty, err = dataExtents(m.diff, m.memorySize)
	}
	return s, err
}

// ReadMemory implements vm.VM.
func (m *machine) ReadMemory(buf []byte, extents []vm.Extent) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return readExtents(m.diff, buf, extents)
}

// Stored implements vm.VM. It removes the diff, so the next snapshot starts an empty file.
func (m *machine) Stored() error {
	if !m.closeDiff() {
		return nil
	}
	return m.Folder.Remove(diffFile)
}

func (m *machine) closeDiff() (wasOpen bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.diff == nil {
		return false
	}
	_ = m.diff.Close()
	m.diff = nil
	return true
}

// Kill implements vm.VM.
func (m *machine) Kill() {
	m.Process.Kill()
	m.api.CloseIdleConnections()
	m.closeDiff()
}

// Written implements vm.VM. It has no estimate, because Firecracker reports dirty pages only in a
// snapshot.
func (m *machine) Written() int64 { return 0 }

// TakeDirty implements vm.VM. It always fails, since this driver's Tracking is vm.Copied.
func (m *machine) TakeDirty() ([]vm.Extent, error) { return nil, errors.ErrUnsupported }
